#include "tools/demo/demos.h"
#include "tools/demo/gpu_code.h"
#include "tools/harness/stopwatch.h"

#include <stdio.h>

typedef struct Operands {
    const tn_context *context;
    tn_tensor *x, *y;
} Operands;

static bool run_matmul(Harness *harness, const void *job) {
    Operands operands = *(const Operands *)job;
    return went_well(harness, tn_matmul(operands.context, &operands.y, operands.x, operands.x));
}

static bool run_negation(Harness *harness, const void *job) {
    Operands operands = *(const Operands *)job;
    return went_well(harness, tn_neg(operands.context, &operands.y, operands.x));
}

/* Times `work` with `dtype` as its own accumulator, as on a GPU. */
static double seconds_of(DemoEnv *env, bool (*work)(Harness *, const void *), int64_t side,
                         tn_dtype dtype, tn_device device) {
    Label settings = {"accumulator="};
    label_append(&settings, "%s", tn_dtype_name(dtype));
    Operands operands = {.context = env_context(env, settings.chars)};
    check(tn_full(NULL, &operands.x, TN_INTS(side, side), 0.3, dtype, device));
    check(tn_empty(NULL, &operands.y, TN_INTS(side, side), dtype, device));
    const Sampling sampling = {device, .cold = device.type == TN_DEVICE_CUDA, .seconds = 0.01};
    Harness harness = {0};
    double seconds;
    insist(&harness, time_alone(&harness, &seconds, sampling, (Task){work, &operands}));
    release_harness(&harness);
    tn_tensor_release(operands.x);
    tn_tensor_release(operands.y);
    return seconds;
}

static void print_speed_row(DemoEnv *env, tn_dtype dtype, tn_device device) {
    const bool on_gpu = device.type == TN_DEVICE_CUDA;
    const int64_t matmul_side = on_gpu ? 2048 : 128, stream_side = on_gpu ? 4096 : 1024;
    const double flops = 2 * (double)(matmul_side * matmul_side * matmul_side) /
                         seconds_of(env, run_matmul, matmul_side, dtype, device),
                 elements = (double)(stream_side * stream_side) /
                            seconds_of(env, run_negation, stream_side, dtype, device);
    printf("  %-17s %16.5g %20.4g %12.1f\n", tn_dtype_name(dtype), flops / 1e9, elements / 1e9,
           2 * elements * tn_dtype_describe(dtype)->size / 1e9);
}

/* Without a real GPU this times the CPU, since a simulator's speed says nothing about a GPU's. */
static void print_speeds(DemoEnv *env) {
    const tn_device device = env_has_real_gpu(env) ? env->gpu : tn_cpu();
    if (env_has_real_gpu(env))
        print_paragraph("A float64 matmul can pass that ratio on GPUs whose tensor cores take "
                        "float64. Measured on this GPU:");
    else
        print_paragraph("Timing these needs a real GPU. In its place, measured on this CPU:");
    printf("\n  %-17s %16s %20s %12s\n", "dtype", "matmul, GFLOP/s", "neg, G elements/s",
           "neg, GB/s");
    print_speed_row(env, TN_FLOAT32, device);
    print_speed_row(env, TN_FLOAT64, device);
}

/* The inner loop of a GEMM: each thread keeps a tile of accumulators in registers. */
static const char kernels[] =
    "template <typename T> __device__ void tile(T *c, const T *a, const T *b, int k) {\n"
    "    T sums[6][6] = {};\n"
    "#pragma unroll 1\n"
    "    for (a += 6 * threadIdx.x; k > 0; k--, a += 6 * blockDim.x, b += 6)\n"
    "        for (int i = 0; i < 6; i++)\n"
    "            for (int j = 0; j < 6; j++) sums[i][j] += a[i] * b[j];\n"
    "    for (int i = 0; i < 36; i++) c[36 * threadIdx.x + i] = sums[i / 6][i % 6];\n"
    "}\n"
    "extern \"C\" __global__ void float32(float *c, float *a, float *b, int k) {\n"
    "    tile(c, a, b, k);\n"
    "}\n"
    "extern \"C\" __global__ void float64(double *c, double *a, double *b, int k) {\n"
    "    tile(c, a, b, k);\n"
    "}\n";

static int most_warps(int compute_capability) {
    switch (compute_capability) {
    case 75: return 32;
    case 80:
    case 90:
    case 100:
    case 103: return 64;
    default: return 48;
    }
}

/* An SM has four partitions, each with its own register file. A thread's registers are allocated in
 * multiples of eight. */
static int warps_that_fit(int registers, int most) {
    enum { QUARTERS = 4, QUARTER_REGISTERS = 16384, WARP = 32, GRANT = 8 };
    const int granted = (registers + GRANT - 1) / GRANT * GRANT;
    const int warps = QUARTERS * (QUARTER_REGISTERS / (WARP * granted));
    return warps < most ? warps : most;
}

static void print_register_row(const DemoEnv *env, const Compilation *cubin, const char *kernel) {
    const int registers = registers_of_kernel(cubin, kernel),
              most = most_warps(env->gpu_info->compute_capability);
    if (registers <= 0) {
        printf("  %-17s not in ptxas's report\n", kernel);
        return;
    }
    const int warps = warps_that_fit(registers, most);
    printf("  %s %-9s %16d %20d %11.0f%%\n", kernel, "tile", registers, warps,
           100.0 * warps / most);
}

static void print_registers(const DemoEnv *env) {
    print_paragraph("Registers: a double fills two. An SM then holds fewer warps, and has less "
                    "other work to turn to while one waits for memory.");
    Compilation cubin;
    if (!compile_for_gpu(&cubin, env, "-cubin", kernels, "Registers and occupancy")) return;
    printf("\n  %-17s %16s %20s %12s\n", "6x6 sums a thread", "registers", "warps that fit",
           "occupancy");
    print_register_row(env, &cubin, "float32");
    print_register_row(env, &cubin, "float64");
    print_paragraph("The registers are ptxas's count for this GPU, and the rest follows from it.");
    compilation_release(&cubin);
}

void demo_fp64(DemoEnv *env) {
    const tn_device_info *ada;
    check(tn_device_describe(&ada, tn_sim(TN_SIM_ADA)));
    print_paragraph("Rate: by its specification, this GPU computes float64 at 1/%d of its float32 "
                    "rate. An %s, like most GPUs made for graphics, has 1/%d. Bandwidth: a double "
                    "has twice the bytes, so the same memory moves half as many.",
                    env->gpu_info->fp32_per_fp64, ada->model, ada->fp32_per_fp64);
    print_speeds(env);
    print_registers(env);
}
