#include "tools/demo/demos.h"

#include <math.h>
#include <stdio.h>

enum { ROWS = 64, COLUMNS = 256 };

typedef tn_status Op(const tn_context *context, tn_tensor **out, const tn_tensor *x);

static tn_status softmax(const tn_context *context, tn_tensor **out, const tn_tensor *x) {
    return tn_softmax(context, out, x, 1, TN_NO_DTYPE);
}

static tn_status layer_norm(const tn_context *context, tn_tensor **out, const tn_tensor *x) {
    return tn_layer_norm(context, out, x, TN_INTS(ROWS), NULL, NULL, 1e-5);
}

static tn_status sum(const tn_context *context, tn_tensor **out, const tn_tensor *x) {
    return tn_sum(context, out, x, TN_NO_INTS, false, TN_NO_DTYPE);
}

static const struct {
    const char *name;
    Op *run; /* NULL for the linear layer alone */
} ops[] = {
    {"y = linear(x, w)", NULL},
    {"softmax(y)", softmax},
    {"layer_norm(y)", layer_norm},
    {"sum(y)", sum},
};

typedef struct LinearOutput {
    const tn_context *context;
    const tn_tensor *y;
} LinearOutput;

static LinearOutput run_linear(DemoEnv *env, const tn_tensor *x, const tn_tensor *w,
                               tn_device device, const char *settings) {
    const tn_context *context = env_context(env, settings);
    tn_tensor **y = env_slot(env);
    check(tn_linear(context, y, env_copy(env, x, device), env_copy(env, w, device), NULL));
    return (LinearOutput){context, *y};
}

static const tn_tensor *apply(DemoEnv *env, Op *op, LinearOutput side) {
    if (!op) return side.y;
    tn_tensor **out = env_slot(env);
    check(op(side.context, out, side.y));
    return *out;
}

static void print_cell(const tn_tensor *result, const tn_tensor *truth) {
    const double error = error_norm(result, truth);
    printf("   %-9s ", tn_dtype_name(tn_tensor_dtype(result)));
    if (isfinite(error))
        printf("%9.2e", error);
    else
        printf("%9s", "overflow");
}

void demo_autocast(DemoEnv *env) {
    static const char settings[] = "profile=torch autocast=float16";
    const tn_tensor *x = env_uniform(env, TN_INTS(ROWS, COLUMNS), 0, 1, TN_FLOAT32),
                    *w = env_uniform(env, TN_INTS(ROWS, COLUMNS), 0, 1, TN_FLOAT32);
    const LinearOutput cpu = run_linear(env, x, w, tn_cpu(), settings),
                       gpu = run_linear(env, x, w, env->gpu, settings),
                       exact = run_linear(env, x, w, tn_exact(), "exact_float64=true");
    print_paragraph("Autocast picks each op's dtype from lists. Under autocast to float16, with x "
                    "and w of %s, these are the results' dtypes and relative errors:",
                    tensor_label(x).chars);
    printf("\n  %-18s   %-19s   %s\n", "", "cpu", env->gpu_info->name);
    int unlike = 0;
    for (int i = 0; i < COUNT_OF(ops); i++) {
        const tn_tensor *on_cpu = apply(env, ops[i].run, cpu),
                        *on_gpu = apply(env, ops[i].run, gpu),
                        *truth = apply(env, ops[i].run, exact);
        printf("  %-18s", ops[i].name);
        print_cell(on_cpu, truth);
        print_cell(on_gpu, truth);
        putchar('\n');
        unlike += tn_tensor_dtype(on_cpu) != tn_tensor_dtype(on_gpu);
    }
    print_paragraph("The dtype differs for %d of these %d ops, because the GPU has the longer list "
                    "of ops that go back to float32. That cannot restore the digits that y has "
                    "lost, but it restores range: the sum is %.0f, and float16 ends at %.0f.",
                    unlike, COUNT_OF(ops), first_value(apply(env, sum, exact)),
                    tn_dtype_describe(TN_FLOAT16)->highest);
}
