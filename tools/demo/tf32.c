#include "tools/demo/demos.h"

#include <math.h>
#include <stdio.h>

enum { OUTPUTS = 64, CHANNELS = 128, SIDE = 16 };

/* An error this many times float32's shows that TF32 was used. TF32 has 13 fewer fraction bits, and
 * no order of additions costs this much. */
static const double TF32_TELLTALE = 30;

typedef struct Tf32Demo {
    DemoEnv *env;
    const tn_tensor *weight, *pixels;
} Tf32Demo;

static tn_tensor *multiply(const Tf32Demo *demo, tn_device device, const char *settings) {
    DemoEnv *env = demo->env;
    tn_tensor **y = env_slot(env);
    check(tn_matmul(env_context(env, settings), y, env_copy(env, demo->weight, device),
                    env_copy(env, demo->pixels, device)));
    return *y;
}

/* Returns the error, or NaN where a GPU has no cuDNN. */
static double print_convolution(const Tf32Demo *demo, const char *what, const char *settings,
                                const tn_tensor *truth) {
    DemoEnv *env = demo->env;
    tn_tensor **image = env_slot(env), **filters = env_slot(env), **y = env_slot(env);
    check(tn_view(image, env_copy(env, demo->pixels, env->gpu), TN_INTS(1, CHANNELS, SIDE, SIDE)));
    check(
        tn_view(filters, env_copy(env, demo->weight, env->gpu), TN_INTS(OUTPUTS, CHANNELS, 1, 1)));
    const tn_status status = tn_conv2d(env_context(env, settings), y, *image, *filters, NULL,
                                       TN_NO_INTS, TN_NO_INTS, TN_NO_INTS, 1);
    if (status == TN_ERROR_UNSUPPORTED) {
        printf("  %-9s %s\n", env->gpu_info->name, tn_last_error());
        return (double)NAN;
    }
    check(status);
    return print_error_row(env, what, *y, truth);
}

void demo_tf32(DemoEnv *env) {
    Tf32Demo demo = {.env = env};
    demo.weight = env_uniform(env, TN_INTS(OUTPUTS, CHANNELS), -1, 1, TN_FLOAT32);
    demo.pixels = env_uniform(env, TN_INTS(CHANNELS, (int64_t)SIDE * SIDE), -1, 1, TN_FLOAT32);
    const tn_tensor *truth = multiply(&demo, tn_exact(), "exact_float64=true");
    print_paragraph("%s times %s is also a 1x1 convolution. TF32 rounds each input from %d "
                    "fraction bits to %d, so that tensor cores can take it.",
                    tensor_label(demo.weight).chars, tensor_label(demo.pixels).chars,
                    tn_dtype_describe(TN_FLOAT32)->mantissa_bits,
                    tn_dtype_describe(TN_TF32)->mantissa_bits);
    print_error_heading();
    print_error_row(env, "matmul", multiply(&demo, tn_cpu(), "profile=torch"), truth);
    const double matmul = print_error_row(env, "matmul, by default",
                                          multiply(&demo, env->gpu, "profile=torch"), truth);
    print_error_row(env, "matmul, TF32 allowed",
                    multiply(&demo, env->gpu, "profile=torch matmul_tf32=true"), truth);
    const double conv = print_convolution(&demo, "conv2d, by default", "profile=torch", truth);
    print_convolution(&demo, "conv2d, TF32 forbidden", "profile=torch conv_tf32=false", truth);

    if (conv > TF32_TELLTALE * matmul)
        print_paragraph("With PyTorch's defaults the convolution has %.0f times the matmul's "
                        "error: it may use TF32, and the matmul may not.",
                        conv / matmul);
    else
        print_paragraph(
            "PyTorch's defaults let a convolution use TF32, and not a matmul. Here it "
            "did not: TF32 needs compute capability 8.0 and cuDNN, which may decline it.");
    print_paragraph("The switches are torch.backends.cudnn.allow_tf32 and "
                    "torch.backends.cuda.matmul.allow_tf32.");
}
