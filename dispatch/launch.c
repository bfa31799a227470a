/* What surrounds a kernel's run: its plan, its scratch memory and the trace. */
#include "dispatch/planning.h"
#include "dispatch/registry.h"
#include "runtime/device.h"
#include "runtime/interrupt.h"
#include "runtime/parallel.h"

#include <stdlib.h>

/* Scratch memory from the caller's allocator. */
typedef struct Loan {
    void *owner;
    struct Loan *next;
} Loan;

typedef struct LaunchState {
    Launch launch; /* first, so that a kernel's pointer to it leads back here */
    const Call *call;
    Block *scratch_blocks;
    Loan *loans;
} LaunchState;

static tn_status borrow_scratch(LaunchState *state, const CallersAllocator *allocator,
                                void **memory, int64_t bytes) {
    Loan *loan = malloc(sizeof *loan);
    if (!loan) return OUT_OF_MEMORY();
    *loan = (Loan){.next = state->loans};
    const tn_status status = allocator->allocate(memory, &loan->owner, TN_INTS(max_i64(bytes, 1)),
                                                 TN_INTS(1), TN_UINT8, allocator->user);
    if (status == TN_OK)
        state->loans = loan;
    else
        free(loan);
    return status;
}

/* On the host the library's cache serves best, since its pages have been touched already. */
static tn_status provide_scratch(Launch *launch, void **memory, int64_t bytes) {
    LaunchState *state = (LaunchState *)launch;
    const Call *call = state->call;
    if (call->device.type == TN_DEVICE_CUDA) {
        const CallersAllocator *allocator = context_allocator(call->context, call->device);
        if (allocator) return borrow_scratch(state, allocator, memory, bytes);
    }
    Block *block;
    TRY(block_acquire(&block, memory_of(call->device), call->queue, (size_t)bytes));
    block->next = state->scratch_blocks;
    state->scratch_blocks = block;
    *memory = block->data;
    return TN_OK;
}

static void release_scratch(LaunchState *state) {
    while (state->scratch_blocks) {
        Block *block = state->scratch_blocks;
        state->scratch_blocks = block->next;
        block_release(block);
    }
    while (state->loans) {
        Loan *loan = state->loans;
        state->loans = loan->next;
        state->call->context->allocator.release(loan->owner);
        free(loan);
    }
}

static int thread_count(const Call *call) {
    const int cores = (int)min_i64(host_core_count(), MAX_THREADS),
              wanted = call->settings->threads;
    return wanted == 0 || (imitates_cpu(call) && wanted > cores) ? cores : wanted;
}

static tn_status run_kernel(Launch *launch, Planning *planning, const Call *call, Family family,
                            const void *problem) {
    const tn_dtype value_dtype = launch->accumulator;
    TRY(plan_launch(planning, call, launch->hardware, family, value_dtype, problem));
    if (!planning->layout) return launch_on(launch->native, launch, family, value_dtype, problem);
    const tn_dtype accumulator = plan_accumulator(planning->layout, &planning->plan);
    if (accumulator != TN_NO_DTYPE) launch->accumulator = accumulator;
    launch->plan = &planning->plan;
    if (call->settings->skip_library_calls && planning->library.call.library) {
        launch->kernel = "skipped";
        planning->label = (Labelling){TN_IMITATES_NOTHING, NULL, NULL};
        return TN_OK;
    }
    TRY(replay_procedure(family)(launch, problem));
    if (launch->is_uncontended) planning->label = planning->uncontended_label;
    if (call->device.type == TN_DEVICE_CUDA)
        label_library(&planning->label, launch->library_version);
    return TN_OK;
}

static __attribute__((noinline)) void trace(const Call *call, const Launch *launch,
                                            const Planning *planning, Family family) {
    const bool computes = family != FAMILY_COPY && family != FAMILY_GATHER &&
                          family != FAMILY_LOOKUP && family != FAMILY_TRIANGLE &&
                          family != FAMILY_SORT && family != FAMILY_PICK;
    tn_plan plan = {0};
    if (planning->layout) export_plan(&plan, planning->layout, &planning->plan);
    const bool calls_library = planning->library.call.library;
    Text summary;
    tn_library_call library_call;
    if (calls_library)
        library_call =
            report_library_call(&summary, &planning->library, call->device, launch->hardware);
    const tn_trace_event event = {
        .op = call->op->info.name,
        .kernel = launch->ran_requested ? call->settings->kernel : launch->kernel,
        .target = launch->native->target,
        .math = launch->math,
        .device = call->device,
        .accumulator = computes ? launch->accumulator : TN_NO_DTYPE,
        .fidelity = planning->label.fidelity,
        .claim = planning->label.rule,
        .plan = planning->layout ? &plan : NULL,
        .caveat = planning->label.caveat,
        .library_call = calls_library ? &library_call : NULL,
    };
    call->context->tracer(&event, call->context->tracer_user);
}

/* A small call would feel each of the short functions here, so they are inlined. */
__attribute__((flatten, noinline)) tn_status
call_kernel(const Call *call, Family family, tn_dtype value_dtype, const void *problem) {
    const Queue queue = call->queue;
    /* Every field is named, since clearing the struct first would be much of a small op's time. */
    LaunchState state = {
        .launch = {.settings = call->settings,
                   .hardware = NULL,
                   .device_index = call->device.index,
                   .stream = queue.native,
                   .capturing = queue.capture != NULL,
                   .threads = thread_count(call),
                   .native = NULL,
                   .executor = NULL,
                   .plan = NULL,
                   .scratch = provide_scratch,
                   .kernel = NULL,
                   .ran_requested = false,
                   .math = "ieee",
                   .accumulator = value_dtype,
                   .library_version = 0,
                   .is_uncontended = false,
                   .has_canonical_nans = false},
        .call = call,
        .scratch_blocks = NULL,
        .loans = NULL,
    };
    Planning planning; /* not initialised whole: small ops would pay for that */
    planning.layout = NULL;
    planning.library.call.library = NULL;
    planning.label = (Labelling){TN_IMITATES_NOTHING, NULL, NULL};
    DeviceScope scope;
    TRY(find_backends(&state.launch.native, &state.launch.executor, call->device, call->settings));
    const Backend *backend = state.launch.native;
    TRY(device_enter(&scope, call->device));
    tn_status status = scope.driver->describe(&state.launch.hardware, call->device.index);
    if (backend->push_range) backend->push_range(call->op->info.name);
    if (status == TN_OK) status = run_kernel(&state.launch, &planning, call, family, problem);
    if (backend->pop_range) backend->pop_range();
    release_scratch(&state);
    status = device_leave(&scope, status);
    TRY(interrupt_status());
    TRY(status);
    if (call->context->tracer) trace(call, &state.launch, &planning, family);
    return TN_OK;
}
