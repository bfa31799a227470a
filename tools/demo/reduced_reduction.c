#include "tools/demo/demos.h"

enum { ROWS = 16, K = 8192, SLICES = 32 };

typedef struct SplitKDemo {
    DemoEnv *env;
    const tn_tensor *input, *weight;
} SplitKDemo;

static tn_tensor *multiply(const SplitKDemo *demo, tn_device device, const tn_context *context) {
    DemoEnv *env = demo->env;
    tn_tensor **y = env_slot(env);
    check(tn_linear(context, y, env_copy(env, demo->input, device),
                    env_copy(env, demo->weight, device), NULL));
    return *y;
}

/* This runs on the simulator, because a real GPU cannot be told how to split K. */
static tn_tensor *multiply_split_k(const SplitKDemo *demo, const char *partial_sums) {
    Label plan = {""};
    label_append(&plan, "slices=%d partial_sums=%s", SLICES, partial_sums);
    tn_context *context = env_context(demo->env, "");
    env_plan(context, plan.chars);
    return multiply(demo, tn_sim(TN_SIM_H100), context);
}

static void explain_switch(const DemoEnv *env, double percent_changed) {
    Label effect = {""};
    if (percent_changed > 0)
        label_append(&effect, "On this GPU that changed %.0f%% of the results.", percent_changed);
    else if (env_has_real_gpu(env))
        label_append(&effect, "On this GPU, for this shape, that changed nothing.");
    else
        label_append(&effect, "The first two rows agree because the simulator guesses that "
                              "there is no split-K. Seeing cuBLAS's own choice needs a GPU.");
    print_paragraph("PyTorch allows it by default, and cuBLAS decides by the shape. To forbid it, "
                    "set torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction, or its "
                    "bf16 twin, to False. %s",
                    effect.chars);
}

void demo_reduced_reduction(DemoEnv *env) {
    SplitKDemo demo = {.env = env};
    demo.input = env_uniform(env, TN_INTS(ROWS, K), -1, 1, TN_FLOAT16);
    demo.weight = env_uniform(env, TN_INTS(ROWS, K), -1, 1, TN_FLOAT16);
    const tn_tensor *truth = multiply(&demo, tn_exact(), env_context(env, "exact_float64=true"));
    print_paragraph("A linear layer on %s has few results and long sums. To fill the GPU, cuBLAS "
                    "may cut such sums into slices, and store each slice's sum in 16 bits.",
                    tensor_label(demo.input).chars);
    print_error_heading();
    const tn_tensor *allowed = multiply(&demo, env->gpu, env_context(env, "profile=torch"));
    print_error_row(env, "by default", allowed, truth);
    const tn_tensor *forbidden = multiply(
        &demo, env->gpu, env_context(env, "profile=torch reduced_precision_reduction=false"));
    print_error_row(env, "16-bit partial sums forbidden", forbidden, truth);
    const tn_tensor *wide = multiply_split_k(&demo, "wide");
    const double wide_error = print_error_row(env, "slices, kept in float32", wide, truth);
    const tn_tensor *rounded = multiply_split_k(&demo, "rounded");
    const double rounded_error = print_error_row(env, "slices, rounded to float16", rounded, truth);

    print_paragraph("With %d slices, rounding their sums changes %.0f%% of the results, and "
                    "multiplies the error by %.1f.",
                    SLICES, percent_unequal(wide, rounded), rounded_error / wide_error);
    explain_switch(env, percent_unequal(allowed, forbidden));
}
