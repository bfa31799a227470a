#include "tools/demo/chain.h"
#include "tools/demo/demos.h"
#include "tools/demo/gpu_code.h"
#include "tools/demo/host_loop.h"

#include <stdio.h>

typedef struct LiteralArrays {
    float a[HOST_LOOP_LENGTH], b[HOST_LOOP_LENGTH], y[HOST_LOOP_LENGTH];
} LiteralArrays;

/* The casts spell out C's implicit conversions. */
static void with_double_literals(void *data) {
    LiteralArrays *arrays = data;
    for (int i = 0; i < HOST_LOOP_LENGTH; i++) {
        const double a = (double)arrays->a[i], b = (double)arrays->b[i];
        arrays->y[i] = (float)(((a * 3.4) * b * 1.2) * a * b / 0.7);
    }
}

static void with_float_literals(void *data) {
    LiteralArrays *arrays = data;
    for (int i = 0; i < HOST_LOOP_LENGTH; i++) {
        const float a = arrays->a[i], b = arrays->b[i];
        arrays->y[i] = ((a * 3.4F) * b * 1.2F) * a * b / 0.7F;
    }
}

static const char kernels[] = "extern \"C\" __global__ void doubles(float *y, float a, float b) {\n"
                              "    *y = ((a * 3.4) * b * 1.2) * a * b / 0.7;\n"
                              "}\n"
                              "extern \"C\" __global__ void floats(float *y, float a, float b) {\n"
                              "    *y = ((a * 3.4f) * b * 1.2f) * a * b / 0.7f;\n"
                              "}\n";

typedef struct LiteralVariant {
    const tn_tensor *on_cpu, *on_gpu;
    double nanoseconds;
} LiteralVariant;

static LiteralVariant run_variant(DemoEnv *env, const tn_tensor *a, const tn_tensor *b,
                                  tn_dtype dtype) {
    LiteralArrays arrays;
    check(tn_to_host(NULL, arrays.a, sizeof arrays.a, a, TN_FLOAT32));
    check(tn_to_host(NULL, arrays.b, sizeof arrays.b, b, TN_FLOAT32));
    const double nanoseconds = nanoseconds_per_element(
        dtype == TN_FLOAT64 ? with_double_literals : with_float_literals, &arrays);
    tn_tensor **y = env_slot(env);
    check(tn_from_host(NULL, y, arrays.y, tn_tensor_shape(a), TN_FLOAT32, tn_cpu()));

    const ChainStep steps[] = {{'*', NULL, 3.4}, {'*', b, 0}, {'*', NULL, 1.2},
                               {'*', a, 0},      {'*', b, 0}, {'/', NULL, 0.7}};
    return (LiteralVariant){*y, run_chain(env, a, steps, COUNT_OF(steps), dtype, env->gpu),
                            nanoseconds};
}

static void print_row(const char *literals, const LiteralVariant *variant) {
    printf("  %-16s %14.9g %17.1f%% %18.2f\n", literals, first_value(variant->on_cpu),
           percent_unequal(variant->on_cpu, variant->on_gpu), variant->nanoseconds);
}

static void print_gpu_cost(const DemoEnv *env) {
    Compilation ptx;
    if (!compile_for_gpu(&ptx, env, "-ptx", kernels, "Counts of the GPU's instructions")) return;
    print_paragraph("nvcc makes %d float64 multiplications and divisions of the first form, and %d "
                    "of the second. This GPU's peak float64 rate is 1/%d of its float32 rate; "
                    "these kernels are not timed on it.",
                    count_in_kernel(&ptx, "doubles", "mul.f64") +
                        count_in_kernel(&ptx, "doubles", "div.rn.f64"),
                    count_in_kernel(&ptx, "floats", "mul.f64") +
                        count_in_kernel(&ptx, "floats", "div.rn.f64"),
                    env->gpu_info->fp32_per_fp64);
    compilation_release(&ptx);
}

void demo_literal(DemoEnv *env) {
    const tn_tensor *a = env_uniform(env, TN_INTS(HOST_LOOP_LENGTH), 1, 16, TN_FLOAT32),
                    *b = env_uniform(env, TN_INTS(HOST_LOOP_LENGTH), 1, 4, TN_FLOAT32);
    const LiteralVariant doubles = run_variant(env, a, b, TN_FLOAT64),
                         floats = run_variant(env, a, b, TN_FLOAT32);
    print_paragraph("y = ((a * 3.4) * b * 1.2) * a * b / 0.7, for %d pairs of floats. In C and "
                    "CUDA, 3.4 is a double, and whatever it touches is computed in double.",
                    HOST_LOOP_LENGTH);
    printf("\n  %-16s %14s %18s %18s\n", "literals", "the first y", "GPU unlike CPU",
           "CPU, ns for each");
    print_row("3.4, 1.2, 0.7", &doubles);
    print_row("3.4f, 1.2f, 0.7f", &floats);
    print_paragraph("The two forms give other bits for %.0f%% of the pairs, and on this CPU the "
                    "double literals take %.1f times as long. `tenon audit` finds such lines.",
                    percent_unequal(doubles.on_cpu, floats.on_cpu),
                    doubles.nanoseconds / floats.nanoseconds);
    print_gpu_cost(env);
}
