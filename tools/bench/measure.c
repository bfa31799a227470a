#include "tools/bench/measure.h"

#include "tools/bench/accuracy.h"
#include "tools/harness/ceilings.h"

#include <math.h>
#include <stdlib.h>

/* Of a call's kernels: the last that computes, with any tensor cores and the weakest label. */
typedef struct Kernels {
    const char *name, *target, *math;
    tn_dtype accumulator;
    tn_fidelity fidelity;
} Kernels;

static void watch_kernel(const tn_trace_event *event, void *user) {
    Kernels *kernels = user;
    if (event->accumulator || !kernels->accumulator) {
        kernels->name = event->kernel;
        kernels->target = event->target;
        kernels->accumulator = event->accumulator;
    }
    if (strcmp(event->math, "ieee") != 0) kernels->math = event->math;
    if (event->claim && (!kernels->fidelity || event->fidelity < kernels->fidelity))
        kernels->fidelity = event->fidelity;
}

/* What products multiply in: the tensors' dtype, unless TF32 or autocast narrows it. */
static tn_dtype matmul_format(const PreparedCall *prepared, const Kernels *kernels,
                              const Outputs *outputs) {
    if (strcmp(kernels->math, "tf32") == 0) return TN_TF32;
    const tn_dtype result =
        outputs->tensors[0] ? tn_tensor_dtype(outputs->tensors[0]) : TN_NO_DTYPE;
    return epsilon_of(result) > epsilon_of(prepared->dtype) ? result : prepared->dtype;
}

static Hardware hardware_of(Harness *harness, const Benchmark *benchmark,
                            const tn_context *context) {
    Label threads;
    Hardware hardware;
    check(tn_context_get(context, threads.chars, sizeof threads.chars, "threads"));
    insist(harness, find_hardware(harness, &hardware, benchmark->device,
                                  (int)strtol(threads.chars, NULL, 10)));
    return hardware;
}

static Row describe_call(const Benchmark *benchmark, const PreparedCall *prepared,
                         const Kernels *kernels) {
    const tn_device_info *device;
    check(tn_device_describe(&device, benchmark->device));
    const tn_tensor *tensor = main_tensor(prepared->call);
    Row row = blank_row();
    row.subject = printable(benchmark->subject->name);
    row.arguments = printable(prepared->arguments.chars);
    row.shape = prepared->shape;
    row.layout = printable(layout_names[tensor ? layout_of(tensor) : CONTIGUOUS]);
    row.dtype = printable(tn_dtype_name(benchmark->format ? benchmark->format : prepared->dtype));
    row.device = printable(benchmark->peer ? benchmark->peer : device->name);
    row.peer = printable(benchmark->peer ? benchmark->peer : "");
    row.settings = prepared->settings;
    row.kernel = printable(kernels->name);
    row.accumulator = printable(kernels->accumulator ? tn_dtype_name(kernels->accumulator) : "");
    row.math = printable(kernels->math);
    row.fidelity = printable(kernels->fidelity ? tn_fidelity_name(kernels->fidelity) : "");
    return row;
}

static bool run_prepared(Harness *harness, const void *job) {
    const PreparedCall *prepared = job;
    Outputs results = {.count = tn_call_op(prepared->call)->result_count};
    const tn_status status = tn_call_run(prepared->context, results.tensors, prepared->call);
    release_outputs(&results);
    return went_well(harness, status);
}

/* A peer's call has the cost of Tenon's, so that one runs in either case. */
static bool run_in_tenon(Outputs *outputs, Kernels *kernels, tn_cost *cost, Label *refusal,
                         const PreparedCall *prepared) {
    check(tn_context_set_tracer(prepared->context, watch_kernel, kernels));
    if (run_for_outputs(outputs, prepared->context, prepared->call) != TN_OK) {
        label_append(refusal, "%s", tn_last_error());
        return false;
    }
    check(tn_context_set_tracer(prepared->context, NULL, NULL));
    check(tn_call_cost(cost, prepared->call, outputs->tensors));
    return true;
}

/* The call is made anew, since Tenon's run may have updated its arguments. */
static bool run_in_peer(Outputs *outputs, Kernels *kernels, Label *refusal, Entrant *entrant,
                        const Benchmark *benchmark, const Peer *peer) {
    release_outputs(outputs);
    release_prepared(&entrant->prepared);
    PeerCall *call = &entrant->peer_call;
    if (!prepare_benchmark(&entrant->prepared, refusal, benchmark, benchmark->device) ||
        !peer->prepare(peer, call, refusal, benchmark, &entrant->prepared,
                       entrant->contender.hardware))
        return false;
    *outputs = call->outputs;
    *kernels = (Kernels){call->function.chars, .math = call->may_use_tf32 ? "tf32" : "ieee"};
    entrant->prepared.settings = call->settings;
    entrant->contender.task = call->task;
    return true;
}

bool enter(Harness *harness, Entrant *entrant, Row *row, Label *refusal, const Benchmark *benchmark,
           const Peer *peer) {
    const PreparedCall *prepared = &entrant->prepared;
    *entrant = (Entrant){0};
    if (!prepare_benchmark(&entrant->prepared, refusal, benchmark, benchmark->device)) return false;
    const Hardware hardware = hardware_of(harness, benchmark, prepared->context);
    entrant->contender = (Contender){row, hardware, .task = {run_prepared, prepared}};

    Kernels kernels = {.name = "", .math = "ieee"};
    Outputs outputs;
    tn_cost cost;
    if (!run_in_tenon(&outputs, &kernels, &cost, refusal, prepared)) return false;
    if (benchmark->peer && !run_in_peer(&outputs, &kernels, refusal, entrant, benchmark, peer))
        return false;
    if (benchmark->peer && cost.flops == 0) kernels.math = "ieee";
    *row = describe_call(benchmark, prepared, &kernels);
    const tn_dtype format = matmul_format(prepared, &kernels, &outputs);
    check_outputs(harness, row, benchmark, &outputs, &cost,
                  fmax(epsilon_of(format), epsilon_of(kernels.accumulator)));
    release_outputs(&outputs);

    /* PyTorch has no trace, but its matmuls accumulate in the dtype's opmath type. */
    const Arithmetic arithmetic = {
        format, benchmark->peer ? tn_dtype_describe(prepared->dtype)->opmath : kernels.accumulator,
        kernels.target};
    row->bytes = cost.bytes;
    row->flops = cost.flops > 0 ? cost.flops : cost.elements;
    insist(harness, copy_rate(harness, &row->copy_rate, hardware));
    if (cost.flops > 0) insist(harness, peak_rate(harness, &row->peak_rate, hardware, arithmetic));
    return true;
}

void withdraw(Entrant *entrant, const Peer *peer) {
    if (entrant->peer_call.task.job) peer->release(&entrant->peer_call);
    release_prepared(&entrant->prepared);
}
