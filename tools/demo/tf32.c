#include "tools/demo/demos.h"

#include <math.h>
#include <stdio.h>

enum { OUTPUTS = 64, CHANNELS = 128, SIDE = 16 };

/* TF32 has 13 fraction bits fewer than float32. No order of additions costs this much. */
static const double TF32_TELLTALE = 30;

typedef struct Trial {
    Stage *stage;
    const tn_tensor *weight, *pixels;
} Trial;

static tn_tensor *multiply(const Trial *trial, tn_device device, const char *settings) {
    Stage *stage = trial->stage;
    tn_tensor **y = stage_slot(stage);
    check(tn_matmul(stage_context(stage, settings), y, stage_copy(stage, trial->weight, device),
                    stage_copy(stage, trial->pixels, device)));
    return *y;
}

/* Returns the error, or NaN where a GPU has no cuDNN. */
static double print_convolution(const Trial *trial, const char *what, const char *settings,
                                const tn_tensor *truth) {
    Stage *stage = trial->stage;
    tn_tensor **image = stage_slot(stage), **filters = stage_slot(stage), **y = stage_slot(stage);
    check(tn_view(image, stage_copy(stage, trial->pixels, stage->gpu),
                  TN_INTS(1, CHANNELS, SIDE, SIDE)));
    check(tn_view(filters, stage_copy(stage, trial->weight, stage->gpu),
                  TN_INTS(OUTPUTS, CHANNELS, 1, 1)));
    const tn_status status = tn_conv2d(stage_context(stage, settings), y, *image, *filters, NULL,
                                       TN_NO_INTS, TN_NO_INTS, TN_NO_INTS, 1);
    if (status == TN_ERROR_UNSUPPORTED) {
        printf("  %-9s %s\n", stage->gpu_info->name, tn_last_error());
        return (double)NAN;
    }
    check(status);
    return print_error_row(stage, what, *y, truth);
}

void demo_tf32(Stage *stage) {
    Trial trial = {.stage = stage};
    trial.weight = stage_uniform(stage, TN_INTS(OUTPUTS, CHANNELS), -1, 1, TN_FLOAT32);
    trial.pixels = stage_uniform(stage, TN_INTS(CHANNELS, (int64_t)SIDE * SIDE), -1, 1, TN_FLOAT32);
    const tn_tensor *truth = multiply(&trial, tn_exact(), "exact_float64=true");
    print_paragraph("%s times %s is also a 1x1 convolution. TF32 rounds each input from %d "
                    "fraction bits to %d, so that tensor cores can take it.",
                    tensor_label(trial.weight).chars, tensor_label(trial.pixels).chars,
                    tn_dtype_describe(TN_FLOAT32)->mantissa_bits,
                    tn_dtype_describe(TN_TF32)->mantissa_bits);
    print_error_heading();
    print_error_row(stage, "matmul", multiply(&trial, tn_cpu(), "profile=torch"), truth);
    const double matmul = print_error_row(stage, "matmul, by default",
                                          multiply(&trial, stage->gpu, "profile=torch"), truth);
    print_error_row(stage, "matmul, TF32 allowed",
                    multiply(&trial, stage->gpu, "profile=torch matmul_tf32=true"), truth);
    const double conv = print_convolution(&trial, "conv2d, by default", "profile=torch", truth);
    print_convolution(&trial, "conv2d, TF32 forbidden", "profile=torch conv_tf32=false", truth);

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
