/* Kernel lookup, scratch memory and the trace. */
#include "dispatch/op.h"
#include "runtime/device.h"
#include "runtime/module.h"
#include "runtime/parallel.h"

typedef struct LaunchState {
    Launch launch; /* first, so that a kernel's pointer to it leads back here */
    tn_device device;
    Queue queue;
    Block *scratch_blocks;
} LaunchState;

static tn_status provide_scratch(Launch *launch, void **memory, int64_t bytes) {
    LaunchState *state = (LaunchState *)launch;
    Block *block;
    TRY(block_acquire(&block, memory_of(state->device), state->queue, (size_t)bytes));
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
}

static tn_status find_backend(const Backend **backend, const Call *call) {
    if (call->device.type == TN_DEVICE_CUDA) {
        const Module *module;
        TRY(cuda_module(&module));
        *backend = module->backend;
        return TN_OK;
    }
    if (call->device.type == TN_DEVICE_EXACT) {
        *backend = &exact_backend;
        return TN_OK;
    }
    static const Backend *const by_isa[] = {[ISA_SCALAR] = &cpu_backend_scalar,
                                            [ISA_AVX2] = &cpu_backend_avx2,
                                            [ISA_AVX512] = &cpu_backend_avx512};
    const Isa best = host_best_isa();
    const Isa isa = call->settings->isa == ISA_AUTO ? best : (Isa)call->settings->isa;
    *backend = by_isa[isa];
    if (isa > best)
        return FAIL(TN_ERROR_UNSUPPORTED, "this CPU lacks %s; its best is %s", by_isa[isa]->target,
                    by_isa[best]->target);
    return TN_OK;
}

static tn_status find_kernel(Kernel **kernel, const Backend *backend, Family family,
                             tn_dtype value_dtype) {
    const KernelSet *set = value_dtype == TN_FLOAT32   ? backend->float32
                           : value_dtype == TN_FLOAT64 ? backend->float64
                                                       : backend->int64;
    *kernel = set->kernels[family];
    if (*kernel) return TN_OK;
    return FAIL(TN_ERROR_UNSUPPORTED, "no %s kernel computes this in %s", backend->target,
                tn_dtype_name(value_dtype));
}

tn_status call_kernel(const Call *call, Family family, tn_dtype value_dtype, const void *problem) {
    const Backend *backend;
    Kernel *kernel;
    TRY(find_backend(&backend, call));
    TRY(find_kernel(&kernel, backend, family, value_dtype));

    const Queue queue = context_queue(call->context, call->device);
    const int threads = call->settings->threads ? call->settings->threads
                                                : (int)min_i64(host_core_count(), MAX_THREADS);
    LaunchState state = {
        .launch = {.settings = call->settings,
                   .device_index = call->device.index,
                   .stream = queue.native,
                   .capturing = queue.cache != NULL,
                   .threads = threads,
                   .scratch = provide_scratch,
                   .math = "ieee",
                   .accumulator = family == FAMILY_COPY || family == FAMILY_GATHER ? TN_NO_DTYPE
                                                                                   : value_dtype},
        .device = call->device,
        .queue = queue,
    };
    DeviceScope scope;
    TRY(device_enter(&scope, call->device));
    tn_status status = scope.driver->describe(&state.launch.hardware, call->device.index);
    if (status == TN_OK) status = kernel(&state.launch, problem);
    release_scratch(&state);
    TRY(device_leave(&scope, status));

    if (call->context->tracer) {
        const tn_trace_event event = {
            .op = call->op->info.name,
            .kernel = state.launch.kernel,
            .target = backend->target,
            .math = state.launch.math,
            .device = call->device,
            .accumulator = state.launch.accumulator,
        };
        call->context->tracer(&event, call->context->tracer_user);
    }
    return TN_OK;
}
