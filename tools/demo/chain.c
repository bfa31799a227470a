#include "tools/demo/chain.h"

/* A constant becomes a tensor too, because PyTorch's GPU kernel divides by a scalar by multiplying
 * with its reciprocal. */
static void take_step(tn_tensor *x, const ChainStep *step) {
    const tn_dtype dtype = tn_tensor_dtype(x);
    tn_tensor *operand = NULL;
    check(tn_full(NULL, &operand, tn_tensor_shape(x), step->constant, dtype, tn_tensor_device(x)));
    if (step->operand) check(tn_copy(NULL, operand, step->operand));
    check(step->operation == '*'   ? tn_mul(NULL, &x, x, operand)
          : step->operation == '/' ? tn_div(NULL, &x, x, operand)
                                   : tn_add(NULL, &x, x, operand, 1));
    tn_tensor_release(operand);
}

tn_tensor *run_chain(DemoEnv *env, const tn_tensor *x, const ChainStep *steps, int count,
                     tn_dtype dtype, tn_device device) {
    tn_tensor *running = env_cast(env, env_copy(env, x, device), dtype);
    for (int i = 0; i < count; i++)
        take_step(running, &steps[i]);
    return env_cast(env, running, TN_FLOAT32);
}
