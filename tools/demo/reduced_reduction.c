#include "tools/demo/demos.h"

enum { ROWS = 16, DEPTH = 8192, SLICES = 32 };

typedef struct Trial {
    Stage *stage;
    const tn_tensor *input, *weight;
} Trial;

static tn_tensor *multiply(const Trial *trial, tn_device device, const tn_context *context) {
    Stage *stage = trial->stage;
    tn_tensor **y = stage_slot(stage);
    check(tn_linear(context, y, stage_copy(stage, trial->input, device),
                    stage_copy(stage, trial->weight, device), NULL));
    return *y;
}

/* Only a simulated GPU can be told how to cut the depth. */
static tn_tensor *multiply_in_slices(const Trial *trial, const char *partial_sums) {
    Label plan = {""};
    label_append(&plan, "slices=%d partial_sums=%s", SLICES, partial_sums);
    tn_context *context = stage_context(trial->stage, "");
    stage_plan(context, plan.chars);
    return multiply(trial, tn_sim(TN_SIM_H100), context);
}

static void explain_switch(const Stage *stage, double percent_changed) {
    Label effect = {""};
    if (percent_changed > 0)
        label_append(&effect, "On this GPU that changed %.0f%% of the results.", percent_changed);
    else if (stage_is_real(stage))
        label_append(&effect, "On this GPU, for this shape, that changed nothing.");
    else
        label_append(&effect, "The first two rows agree because the simulator guesses that the "
                              "depth is not cut. Seeing cuBLAS's own choice needs a GPU.");
    print_paragraph("PyTorch allows it by default, and cuBLAS decides by the shape. To forbid it, "
                    "set torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction, or its "
                    "bf16 twin, to False. %s",
                    effect.chars);
}

void demo_reduced_reduction(Stage *stage) {
    Trial trial = {.stage = stage};
    trial.input = stage_uniform(stage, TN_INTS(ROWS, DEPTH), -1, 1, TN_FLOAT16);
    trial.weight = stage_uniform(stage, TN_INTS(ROWS, DEPTH), -1, 1, TN_FLOAT16);
    const tn_tensor *truth =
        multiply(&trial, tn_exact(), stage_context(stage, "exact_float64=true"));
    print_paragraph("A linear layer on %s has few results and long sums. To fill the GPU, cuBLAS "
                    "may cut such sums into slices, and store each slice's sum in 16 bits.",
                    tensor_label(trial.input).chars);
    print_error_heading();
    const tn_tensor *allowed = multiply(&trial, stage->gpu, stage_context(stage, "profile=torch"));
    print_error_row(stage, "by default", allowed, truth);
    const tn_tensor *forbidden =
        multiply(&trial, stage->gpu,
                 stage_context(stage, "profile=torch reduced_precision_reduction=false"));
    print_error_row(stage, "16-bit partial sums forbidden", forbidden, truth);
    const tn_tensor *wide = multiply_in_slices(&trial, "wide");
    const double wide_error = print_error_row(stage, "slices, kept in float32", wide, truth);
    const tn_tensor *rounded = multiply_in_slices(&trial, "rounded");
    const double rounded_error =
        print_error_row(stage, "slices, rounded to float16", rounded, truth);

    print_paragraph("With %d slices, rounding their sums changes %.0f%% of the results, and "
                    "multiplies the error by %.1f.",
                    SLICES, percent_unequal(wide, rounded), rounded_error / wide_error);
    explain_switch(stage, percent_unequal(allowed, forbidden));
}
