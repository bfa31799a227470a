/* tenon bench */
#include "tools/bench/ceilings.h"
#include "tools/bench/workloads.h"
#include "tools/options.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Bench {
    const Options *options;
    tn_device device;
    Stopwatch stopwatch;
    double copy_bandwidth;
} Bench;

typedef struct Result {
    double seconds;
    double rate; /* bytes or flops per second */
    tn_trace_event kernel;
} Result;

typedef struct Run {
    const tn_context *context;
    const tn_call *call;
} Run;

static void run_once(const void *job) {
    const Run *run = job;
    const int count = tn_call_op(run->call)->result_count;
    tn_tensor **results = allocate(count, sizeof(void *));
    check(tn_call_run(run->context, results, run->call));
    for (int i = 0; i < count; i++)
        tn_tensor_release(results[i]);
    free(results);
}

static void keep_last_event(const tn_trace_event *event, void *kept) {
    *(tn_trace_event *)kept = *event;
}

/* `format` is a dtype, or TF32 for float32 with TF32 permitted. */
static tn_context *context_for(const Bench *bench, tn_dtype format) {
    tn_context *context;
    check(tn_context_create(&context));
    if (format == TN_TF32) check(tn_context_set(context, "matmul_tf32", "true"));
    apply_settings(context, bench->options);
    return context;
}

static Result measure(const Bench *bench, tn_context *context, const Workload *workload,
                      const Dims *shape, tn_dtype format) {
    Result result = {.kernel = {.kernel = "none", .target = "none", .math = "none"}};
    const Prepared prepared =
        prepare_workload(workload, shape, format == TN_TF32 ? TN_FLOAT32 : format, bench->device);
    check(tn_context_set_tracer(context, keep_last_event, &result.kernel));
    result.seconds = median_seconds(&bench->stopwatch, run_once, &(Run){context, prepared.call});
    check(tn_context_set_tracer(context, NULL, NULL));
    result.rate = (prepared.bytes + prepared.flops) / result.seconds;
    tn_call_release(prepared.call);
    return result;
}

/* A GPU's tensor cores are limited by power more than by their clock, so its ceiling is what cuBLAS
 * makes of a large product in the same format. */
static double product_ceiling(const Bench *bench, tn_context *context, const Result *result,
                              tn_dtype format) {
    const tn_dtype accumulator = result->kernel.accumulator; /* the exact device has none */
    if (bench->device.type != TN_DEVICE_CUDA)
        return cpu_peak_flops(&bench->stopwatch, context, result->kernel.target,
                              accumulator == TN_FLOAT32 ? accumulator : TN_FLOAT64);
    check(tn_context_set(context, "gemm", "cublas"));
    check(tn_context_set(context, "matmul_tf32",
                         strcmp(result->kernel.math, "tf32") == 0 ? "true" : "false"));
    return measure(bench, context, &(Workload){.op = "matmul", .pattern = PRODUCT},
                   &(Dims){3, {8192, 8192, 8192}}, format)
        .rate;
}

static void print_header(const Bench *bench) {
    const tn_device_info *info;
    check(tn_device_describe(&info, bench->device));
    if (bench->options->csv) {
        puts("op,argument,dtype,shape,layout,kernel,accumulator,math,seconds,rate,unit,ceiling");
        return;
    }
    printf("%s: %s\n", info->name, info->model);
    printf("Ceilings: a copy, at %.1f GB/s; for products, %s.\n\n", bench->copy_bandwidth / 1e9,
           bench->device.type != TN_DEVICE_CUDA ? "multiply-adds on registers"
                                                : "cuBLAS at 8192^3");
    printf("%-38s %-8s %-20s %-20s %-7s %9s %15s %7s\n", "op", "dtype", "shape", "kernel", "acc",
           "ms", "rate", "ceiling");
}

static void print_row(const Bench *bench, const Workload *workload, const Dims *dims,
                      tn_dtype format, const Result *result, double ceiling) {
    const bool is_product = counts_flops(workload),
               channels_last = workload->format == TN_CHANNELS_LAST;
    const char *argument = workload->argument ? workload->argument : "",
               *unit = is_product ? "TFLOP/s" : "GB/s";
    const char *accumulator = tn_dtype_name(result->kernel.accumulator);
    const double scale = is_product ? 1e12 : 1e9;
    Label shape = {""}, call = {""};
    for (int d = 0; d < dims->rank; d++)
        label_append(&shape, "%s%" PRId64, d ? "x" : "", dims->sizes[d]);
    if (bench->options->csv) {
        printf("%s,%s,%s,%s,%s,%s,%s,%s,%.6g,%.6g,%s,%.6g\n", workload->op, argument,
               tn_dtype_name(format), shape.chars, channels_last ? "channels_last" : "contiguous",
               result->kernel.kernel, accumulator, result->kernel.math, result->seconds,
               result->rate / scale, unit, ceiling / scale);
    } else {
        label_append(&call, "%s %s", workload->op, argument);
        if (channels_last) label_append(&shape, " nhwc");
        printf("%-38s %-8s %-20s %-20s %-7s %9.3f %7.4g %-7s %6.0f%%\n", call.chars,
               tn_dtype_name(format), shape.chars, result->kernel.kernel, accumulator,
               result->seconds * 1e3, result->rate / scale, unit, 100 * result->rate / ceiling);
    }
    fflush(stdout);
}

static void bench_one(const Bench *bench, const Workload *workload, const Dims *shape,
                      tn_dtype format) {
    tn_context *context = context_for(bench, format);
    const Result result = measure(bench, context, workload, shape, format);
    print_row(bench, workload, shape, format, &result,
              counts_flops(workload) ? product_ceiling(bench, context, &result, format)
                                     : bench->copy_bandwidth);
    tn_context_release(context);
}

static bool is_default_format(const Bench *bench, const Workload *workload, tn_dtype format) {
    if (format == TN_FLOAT16 || (format == TN_FLOAT32 && strcmp(workload->op, "mma") != 0))
        return true;
    if (strcmp(workload->op, "matmul") != 0) return false;
    const tn_device_info *info;
    check(tn_device_describe(&info, bench->device));
    return format == TN_FLOAT64 || strstr(info->features, tn_dtype_name(format));
}

static Dims parse_shape(const char *text) {
    Dims dims = {0};
    for (const char *at = text;; at++) {
        char *end;
        const int64_t size = strtoll(at, &end, 10);
        if (size <= 0 || dims.rank == MAX_RANK || !strchr(",x", *end))
            die("expected a shape such as 8,64,56,56, not '%s'", text);
        dims.sizes[dims.rank++] = size;
        if (!*end) return dims;
        at = end;
    }
}

/* With one shape for all, workloads that differ only in theirs would repeat each other. */
static bool repeats_earlier(int index) {
    const Workload *own = workload_at(index);
    for (int i = 0; i < index; i++) {
        const Workload *other = workload_at(i);
        if (strcmp(own->op, other->op) == 0 && own->format == other->format &&
            strcmp(own->argument ? own->argument : "", other->argument ? other->argument : "") == 0)
            return true;
    }
    return false;
}

static bool is_chosen(const Options *options, int index) {
    bool named = options->word_count == 0;
    for (int i = 0; i < options->word_count; i++)
        named |= strcmp(options->words[i], workload_at(index)->op) == 0;
    return named && !(options->shape && repeats_earlier(index));
}

static void check_request(const Options *options, tn_dtype *only_format) {
    for (int i = 0; i < options->word_count; i++) {
        tn_call *call;
        check(tn_call_create(&call, options->words[i]));
        tn_call_release(call);
        int index = 0;
        while (workload_at(index) && strcmp(workload_at(index)->op, options->words[i]) != 0)
            index++;
        if (!workload_at(index)) die("bench has no workload for %s", options->words[i]);
    }
    if (options->shape && options->word_count == 0) die("--shape needs an op to apply to");
    if (options->shape) parse_shape(options->shape);
    if (options->dtype) check(tn_dtype_parse(only_format, options->dtype));
}

int command_bench(const Options *options) {
    tn_dtype only_format = TN_NO_DTYPE;
    check_request(options, &only_format);
    Bench bench = {options, .device = chosen_device(options)};
    tn_context *context = context_for(&bench, TN_FLOAT32);
    bench.stopwatch = stopwatch_create(bench.device);
    bench.copy_bandwidth = copy_bandwidth(&bench.stopwatch, context, bench.device);
    tn_context_release(context);

    print_header(&bench);
    const Workload *workload;
    for (int i = 0; (workload = workload_at(i)); i++) {
        if (!is_chosen(options, i)) continue;
        const Dims shape = options->shape ? parse_shape(options->shape)
                                          : workload->shapes[bench.device.type == TN_DEVICE_CUDA];
        for (tn_dtype format = TN_FLOAT64; tn_dtype_describe(format); format++)
            if (only_format ? format == only_format
                            : is_floating(format) && is_default_format(&bench, workload, format))
                bench_one(&bench, workload, &shape, format);
    }
    stopwatch_release(&bench.stopwatch);
    return EXIT_SUCCESS;
}
