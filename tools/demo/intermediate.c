#include "tools/demo/chain.h"
#include "tools/demo/demos.h"

#include <math.h>
#include <stdio.h>

typedef struct Results {
    double with_float, with_double;
} Results;

static Results print_row(DemoEnv *env, tn_device device, const char *name) {
    const float a = 13.42433332F, b = 3.1487223258F;
    const ChainStep steps[] = {
        {'*', NULL, (double)3.4543522434343F},
        {'*', NULL, (double)-1.244445135F},
        {'*', NULL, (double)b},
        {'*', NULL, (double)a},
        {'/', NULL, (double)0.7434333332F},
        {'+', NULL, (double)0.453535433338F},
    };
    tn_tensor **x = env_slot(env);
    check(tn_from_host(NULL, x, &a, TN_INTS(1), TN_FLOAT32, tn_cpu()));
    const Results results = {
        first_value(run_chain(env, *x, steps, COUNT_OF(steps), TN_FLOAT32, device)),
        first_value(run_chain(env, *x, steps, COUNT_OF(steps), TN_FLOAT64, device))};
    printf("  %-9s %16.8f %16.8f %12.8f\n", name, results.with_float, results.with_double,
           fabs(results.with_float - results.with_double));
    return results;
}

void demo_intermediate(DemoEnv *env) {
    print_paragraph("Every constant is first rounded to float, and so is the result:");
    puts("\n  a = 13.42433332; b = 3.1487223258;\n"
         "  x = a; x *= 3.4543522434343; x *= -1.244445135; x *= b; x *= a;\n"
         "  x /= 0.7434333332; x += 0.453535433338;");
    printf("\n  %-9s %16s %16s %12s\n", "device", "float x", "double x", "difference");
    const Results cpu = print_row(env, tn_cpu(), "cpu"),
                  gpu = print_row(env, env->gpu, env->gpu_info->name);

    const float magnitude = fabsf((float)cpu.with_double);
    const double ulp = (double)(nextafterf(magnitude, INFINITY) - magnitude);
    print_paragraph("A float x is rounded after every step, and a double x is rounded to float "
                    "only at the end. Here that makes a difference of %.0f ULP.",
                    fabs(cpu.with_float - cpu.with_double) / ulp);
    if (cpu.with_float == gpu.with_float && cpu.with_double == gpu.with_double)
        print_paragraph("The results are the same on CPU and GPU: both round every +, * and / as "
                        "IEEE 754 says. Plain float32 arithmetic is not less accurate on a GPU. "
                        "Where the two disagree, their code chose other types or another order.");
    else
        print_paragraph("The devices disagree here, which IEEE 754 does not allow for these "
                        "operations. One of them does not round as it should.");
}
