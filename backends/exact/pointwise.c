#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "backends/exact/work.h"
#include "ops/pointwise/problem.h"

static Real sigmoid(Real x) {
    return quotient(whole(1), add(whole(1), exponential(negative(x))));
}

/* 1 + erf(t) is erfc(-t), which does not cancel in the negative tail. */
static Real gelu(Real x) {
    Real t = mul(x, square_root(real(0.5)));
    return mul(mul(x, real(0.5)), evaluate(mpfr_erfc, negative(t)));
}

/* Likewise (1 + tanh u) / 2 is sigmoid(2u). */
static Real gelu_tanh(Real x) {
    Real cubic = mul(quotient(whole(44715), whole(1000000)), mul(x, square(x)));
    Real u = mul(square_root(quotient(whole(2), pi())), add(x, cubic));
    return mul(x, sigmoid(add(u, u)));
}

static Real input(const Pointwise *map, int which, int64_t position) {
    const Operand *operand = &map->loop.operands[1 + which];
    if (!operand->data) return real(map->constants[which].real);
    const char *at = loop_element(&map->loop, 1 + which, position);
    return operand->dtype == TN_INT64 ? whole(*(const int64_t *)at)
                                      : real(load(at, operand->dtype, 0));
}

static Real value_at(const Pointwise *map, int64_t at) {
    Real x = input(map, 0, at);
    switch (map->function) {
    case POINTWISE_ADD: return add(x, input(map, 1, at));
    case POINTWISE_ADD_SCALED: return add(x, mul(real(map->alpha.real), input(map, 1, at)));
    case POINTWISE_MUL: return mul(x, input(map, 1, at));
    case POINTWISE_DIV: return quotient(x, input(map, 1, at));
    case POINTWISE_POW: return power(x, input(map, 1, at));
    case POINTWISE_ADDCMUL:
        return add(x, mul(real(map->alpha.real), mul(input(map, 1, at), input(map, 2, at))));
    case POINTWISE_EXP: return exponential(x);
    case POINTWISE_LOG: return evaluate(mpfr_log, x);
    case POINTWISE_SQRT: return square_root(x);
    case POINTWISE_RSQRT: return quotient(whole(1), square_root(x));
    case POINTWISE_TANH: return evaluate(mpfr_tanh, x);
    case POINTWISE_SIGMOID: return sigmoid(x);
    case POINTWISE_ERF: return evaluate(mpfr_erf, x);
    case POINTWISE_GELU: return gelu(x);
    case POINTWISE_GELU_TANH: return gelu_tanh(x);
    case POINTWISE_SILU: return mul(x, sigmoid(x));
    default: return real((double)NAN);
    }
}

static void compute_element(const void *problem, int64_t position, int worker) {
    (void)worker;
    const Pointwise *map = problem;
    store(loop_element(&map->loop, 0, position), map->loop.operands[0].dtype, 0,
          value_at(map, position));
}

tn_status exact_pointwise(Launch *launch, const void *problem) {
    const Pointwise *map = problem;
    switch (map->function) {
    case POINTWISE_CONVERT:
    case POINTWISE_NEG:
    case POINTWISE_ABS:
    case POINTWISE_MAXIMUM:
    case POINTWISE_MINIMUM:
    case POINTWISE_CLAMP:
    case POINTWISE_WHERE: return borrow_cpu_kernel(launch, FAMILY_POINTWISE, TN_FLOAT64, map);
    /* What a comparison means is to compare in the promoted type. */
    case POINTWISE_EQ:
    case POINTWISE_NE:
    case POINTWISE_LT:
    case POINTWISE_LE:
    case POINTWISE_GT:
    case POINTWISE_GE: return borrow_cpu_kernel(launch, FAMILY_POINTWISE, launch->accumulator, map);
    default: return run_work(launch, (Work){"pointwise", map->loop.count, 1, compute_element, map});
    }
}
