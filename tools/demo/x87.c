#include "tools/demo/demos.h"

#include <stdio.h>

enum { MOST_TERMS = 3 };

static const struct Example {
    const char *text;
    double terms[MOST_TERMS];
    int count;
    const char *cause; /* why the x87's result differs from float64's */
} examples[] = {
    {"1e16 + 1 - 1e16", {1e16, 1, -1e16}, 3, "its 64-bit significand holds the 1"},
    {"1e308 + 1e308 - 1e308", {1e308, 1e308, -1e308}, 3, "its 15-bit exponent does not overflow"},
    {"1 + (2^-53 + 2^-70)",
     {1, 0x1p-53 + 0x1p-70},
     2,
     "it rounds twice, to 80 bits and then to 64"},
};

static tn_tensor *terms_on(DemoEnv *env, const double *terms, int count, tn_device device) {
    tn_tensor **tensor = env_slot(env);
    check(tn_from_host(NULL, tensor, terms, TN_INTS(count), TN_FLOAT64, device));
    return *tensor;
}

/* Adds the terms one at a time, and stores each sum as a double. */
static double add_in_turn(DemoEnv *env, const struct Example *example, tn_device device) {
    tn_tensor *total = terms_on(env, example->terms, 1, device);
    for (int i = 1; i < example->count; i++)
        check(tn_add(NULL, &total, total, terms_on(env, &example->terms[i], 1, device), 1));
    return first_value(total);
}

static double sum_with(DemoEnv *env, const struct Example *example, const tn_context *context,
                       tn_device device) {
    tn_tensor **total = env_slot(env);
    check(tn_sum(context, total, terms_on(env, example->terms, example->count, device), TN_NO_INTS,
                 false, TN_NO_DTYPE));
    return first_value(*total);
}

static void show(DemoEnv *env, const struct Example *example, const tn_context *x87) {
    const double on_cpu = add_in_turn(env, example, tn_cpu()),
                 on_gpu = add_in_turn(env, example, env->gpu),
                 extended = sum_with(env, example, x87, tn_cpu()),
                 truth = sum_with(env, example, NULL, tn_exact());
    printf("\n  %s\n", example->text);
    printf("    %-9s float64  %.17g\n", "cpu", on_cpu);
    printf("    %-9s float64  %.17g\n", env->gpu_info->name, on_gpu);
    printf("    %-9s float80  %.17g\n", "cpu", extended);
    printf("    %-9s          %.17g\n", "exact", truth);
    if (extended != on_cpu)
        printf("    The x87 is %s: %s.\n", extended == truth ? "right" : "wrong", example->cause);
}

void demo_x87(DemoEnv *env) {
    print_paragraph("The x87 unit, which 32-bit x86 programs and long double use, keeps "
                    "intermediates in 80 bits and rounds them again when it stores a double. "
                    "x86-64 code and GPUs round every step to 64 bits.");
    tn_context *x87 = env_context(env, "accumulator=float80");
    env_plan(x87, "order=serial");
    for (int i = 0; i < COUNT_OF(examples); i++)
        show(env, &examples[i], x87);
    print_paragraph("So x87 results depend on when the compiler spills a register, and neither a "
                    "GPU nor x86-64 code need repeat them.");
}
