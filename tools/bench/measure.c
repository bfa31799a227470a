#include "tools/bench/measure.h"

#include "tools/bench/accuracy.h"
#include "tools/bench/stopwatch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The device that does the work: simulated GPUs and `exact` run on the CPU. */
static tn_device hardware_of(const Benchmark *benchmark) {
    return benchmark->device.type == TN_DEVICE_CUDA ? benchmark->device : tn_cpu();
}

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

static double epsilon_of(tn_dtype dtype) {
    return dtype ? tn_dtype_describe(dtype)->epsilon : 0;
}

/* What products multiply in: the tensors' dtype, unless TF32 or autocast narrows it. */
static tn_dtype matmul_format(const PreparedCall *prepared, const Kernels *kernels,
                              const Outputs *outputs) {
    if (strcmp(kernels->math, "tf32") == 0) return TN_TF32;
    const tn_dtype result =
        outputs->tensors[0] ? tn_tensor_dtype(outputs->tensors[0]) : TN_NO_DTYPE;
    return epsilon_of(result) > epsilon_of(prepared->dtype) ? result : prepared->dtype;
}

/* More threads than cores raise no ceiling. */
static int host_threads(const tn_context *context) {
    Label setting;
    const tn_device_info *host;
    check(tn_context_get(context, setting.chars, sizeof setting.chars, "threads"));
    check(tn_device_describe(&host, tn_cpu()));
    const int threads = (int)strtol(setting.chars, NULL, 10);
    return threads > 0 && threads < host->processors ? threads : host->processors;
}

static Row describe_benchmark(const Benchmark *benchmark, const PreparedCall *prepared,
                              const Kernels *kernels) {
    const tn_device_info *device, *hardware;
    check(tn_device_describe(&device, benchmark->device));
    check(tn_device_describe(&hardware, hardware_of(benchmark)));
    const tn_tensor *tensor = main_tensor(prepared->call);
    Row row = {
        .subject = printable(benchmark->subject),
        .arguments = printable(prepared->arguments.chars),
        .shape = prepared->shape,
        .layout = printable(layout_names[tensor ? layout_of(tensor) : CONTIGUOUS]),
        .dtype = printable(tn_dtype_name(benchmark->format ? benchmark->format : prepared->dtype)),
        .device = printable(device->name),
        .settings = prepared->settings,
        .cache = printable(benchmark->request->cold ? "cold" : "warm"),
        .hardware = printable(hardware->model),
        .kernel = printable(kernels->name),
        .accumulator = printable(kernels->accumulator ? tn_dtype_name(kernels->accumulator) : ""),
        .math = printable(kernels->math),
        .fidelity = printable(kernels->fidelity ? tn_fidelity_name(kernels->fidelity) : ""),
    };
    if (benchmark->device.type != TN_DEVICE_CUDA) {
        const int threads = host_threads(prepared->context);
        label_append(&row.hardware, ", %d thread%s", threads, threads == 1 ? "" : "s");
    }
    return row;
}

static bool measure_prepared(Row *row, Label *refusal, Ceilings *ceilings,
                             const Benchmark *benchmark, const PreparedCall *prepared) {
    Kernels kernels = {.name = "", .target = "", .math = "ieee"};
    Outputs outputs;
    check(tn_context_set_tracer(prepared->context, watch_kernel, &kernels));
    if (run_for_outputs(&outputs, prepared->context, prepared->call) != TN_OK) {
        label_append(refusal, "%s", tn_last_error());
        return false;
    }
    check(tn_context_set_tracer(prepared->context, NULL, NULL));
    tn_cost cost;
    check(tn_call_cost(&cost, prepared->call, outputs.tensors));
    const tn_dtype format = matmul_format(prepared, &kernels, &outputs);
    const Accuracy accuracy = check_outputs(
        benchmark, &outputs, &cost, fmax(epsilon_of(format), epsilon_of(kernels.accumulator)));
    release_outputs(&outputs);

    const tn_device hardware = hardware_of(benchmark);
    const Sampling sampling = {hardware, benchmark->request->cold, benchmark->request->seconds};
    const Timing timing = time_task(sampling, run_prepared, prepared);
    const bool on_gpu = benchmark->device.type == TN_DEVICE_CUDA;
    const int threads = on_gpu ? 0 : host_threads(prepared->context);

    *row = describe_benchmark(benchmark, prepared, &kernels);
    row->seconds = timing.median;
    row->spread = timing.spread;
    row->samples = timing.samples;
    row->bytes = cost.bytes;
    row->flops = cost.flops > 0 ? cost.flops : cost.elements;
    row->copy_rate = copy_rate(ceilings, hardware, threads);
    row->peak_rate = (double)NAN;
    if (cost.flops > 0)
        row->peak_rate =
            on_gpu ? cublas_rate(ceilings, hardware, format)
                   : register_rate(ceilings, threads, kernels.target, kernels.accumulator);
    row->reference = printable(reference_names[accuracy.reference]);
    row->error = accuracy.error;
    row->wrong = accuracy.wrong;
    return true;
}

bool measure(Row *row, Label *refusal, Ceilings *ceilings, const Benchmark *benchmark) {
    PreparedCall prepared;
    const bool measured = prepare_benchmark(&prepared, refusal, benchmark, benchmark->device) &&
                          measure_prepared(row, refusal, ceilings, benchmark, &prepared);
    release_prepared(&prepared);
    return measured;
}
