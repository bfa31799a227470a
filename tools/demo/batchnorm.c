#include "tools/demo/demos.h"

enum { BATCH = 16, CHANNELS = 2, SIDE = 64, MEAN = 100 };

typedef struct BatchNormDemo {
    DemoEnv *env;
    const tn_tensor *input, *truth;
} BatchNormDemo;

static tn_tensor *normalise(const BatchNormDemo *demo, tn_device device, tn_memory_format format,
                            const char *settings) {
    DemoEnv *env = demo->env;
    tn_tensor **x = env_slot(env), **y = env_slot(env);
    check(tn_contiguous(NULL, x, env_copy(env, demo->input, device), format));
    check(
        tn_batch_norm(env_context(env, settings), y, *x, NULL, NULL, NULL, NULL, true, 0.1, 1e-5));
    return *y;
}

/* cuDNN is off because this demo is about PyTorch's own kernels. */
static double print_row(const BatchNormDemo *demo, const char *what, tn_device device,
                        tn_memory_format format, const char *settings) {
    Label all = {"profile=torch cudnn=false "};
    if (device.type == TN_DEVICE_CPU) label_append(&all, "isa=avx2 ");
    label_append(&all, "%s", settings);
    return print_error_row(demo->env, what, normalise(demo, device, format, all.chars),
                           demo->truth);
}

void demo_batchnorm(DemoEnv *env) {
    BatchNormDemo demo = {env, .input = env_uniform(env, TN_INTS(BATCH, CHANNELS, SIDE, SIDE),
                                                    MEAN - 1, MEAN + 1, TN_FLOAT32)};
    demo.truth = normalise(&demo, tn_exact(), TN_CONTIGUOUS, "exact_float64=true");
    print_paragraph("PyTorch's own kernels normalise %s with values of %d +- 1. Each channel's "
                    "mean is a sum of %d terms. Errors are against the exact result.",
                    tensor_label(demo.input).chars, MEAN, BATCH * SIDE * SIDE);
    print_error_heading();
    const double in_double =
        print_row(&demo, "a serial sum in double", tn_cpu(), TN_CONTIGUOUS, "threads=1");
    const double in_float = print_row(&demo, "the same sum, were it in float", tn_cpu(),
                                      TN_CONTIGUOUS, "threads=1 accumulator=float32");
    const double tree = print_row(&demo, "a tree in float", env->gpu, TN_CONTIGUOUS, "");
    const double last = print_row(&demo, "channels last: a serial sum in float", tn_cpu(),
                                  TN_CHANNELS_LAST, "threads=1");
    print_row(&demo, "channels last, 8 threads: 8 such sums", tn_cpu(), TN_CHANNELS_LAST,
              "threads=8");
    print_row(&demo, "channels last: a tree in float", env->gpu, TN_CHANNELS_LAST, "");

    print_paragraph("A serial float sum rounds each term to the spacing of a total that keeps "
                    "growing: its error here is %.0f times that with a double. So the CPU's kernel "
                    "accumulates in double. The GPU's tree merges parts of like size, and in "
                    "float has %.1f times the double's error.",
                    in_float / in_double, tree / in_double);
    print_paragraph("With channels last, the CPU's kernel gives each thread a float sum. On one "
                    "thread that has %.0f times the error of the contiguous layout, and the "
                    "result depends on the number of threads. x.contiguous() brings the double "
                    "back.",
                    last / in_double);
}
