/* sqrt, which is correctly rounded, and rsqrt. The portable rsqrt errs by at most 1.50 ULP. */
#pragma once

#include "functions/function.h"

FORMULA Value sqrt_formula(Evaluation *e) {
    return sqrt(e->x[0]);
}

FORMULA Value portable_rsqrt(Value x) {
    return 1 / sqrt(x);
}

MATH_FUNCTION(rsqrt)

/* A GPU's rsqrt is an approximation of its own, which only a plan asks for. */
FORMULA Value rsqrt_formula(Evaluation *e) {
    return e->is_native ? portable_rsqrt(e->x[0]) : math_rsqrt(e, e->x[0]);
}

#if BUILDING(HOST_KERNELS)
#include "functions/support/cuda_math.h"
#include "functions/support/host_math.h"

#ifdef VALUE_FLOAT32
SPECIALISED float simulated_rsqrt(float x) {
    const bool subnormal = x < FLT_MIN;
    float result = special_rsqrt(subnormal ? x * 0x1p24F : x) * (subnormal ? 0x1p12F : 1);
    result = x == INFINITY ? 0 : result;
    result = x >= 0 ? result : NAN;
    return x == 0 ? copysignf(INFINITY, x) : result;
}
#else
SPECIALISED double simulated_rsqrt(double x) {
    const bool subnormal = x < DBL_MIN;
    const double normal = subnormal ? x * 0x1p54 : x;
    const double estimate = special_rsqrt_double(normal);
    const double error = fma(normal, -(estimate * estimate), 1.0);
    const double refined = fma(fma(error, 0.375, 0.5), estimate * error, estimate);
    double result = subnormal ? refined * 0x1p27 : refined;
    result = x == HUGE_VAL ? 0 : result;
    result = x < 0 ? gpu_invalid : result;
    return unless_nan(x, x == 0 ? copysign(HUGE_VAL, x) : result);
}
#endif

void MATH_ROUTINE(rsqrt)(MathLibrary library, MathBatch batch) {
    if (library == MATH_CUDA)
        run_scalars(simulated_rsqrt, batch);
    else
        run_scalars(portable_rsqrt, batch);
}
#endif

#if BUILDING(DEFINITIONS)
static Real exact_sqrt(const Real *x) {
    return square_root(x[0]);
}

/* On a CPU, PyTorch takes it from MKL's VML, which does not always round correctly. */
const FunctionTraits sqrt_traits = {
    .exact = exact_sqrt,
    .rules = {{"sqrt", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}}};

const Op op_sqrt = {
    .info = {"sqrt", "the square root", 1, .aten = "sqrt", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS_ONCE, .workload = &positive_unary_workload},
    .define = define_real_unary,
    PARAMS(unary_params),
    .function = FUNCTION_sqrt,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_sqrt(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_sqrt, context, &out, &(UnaryArgs){.input = input});
}

static Real exact_rsqrt(const Real *x) {
    return quotient(whole(1), square_root(x[0]));
}

/* rsqrt_kernel in ATen's cpu/UnaryOpsKernel.cpp: in 16 bits, its scalar tail rounds the root. */
static const FidelityRule *plan_rsqrt(PointwisePlan *plan, const EmulationTarget *target,
                                      const Pointwise *problem) {
    const bool has_tails = target->kind == TARGET_CPU && is_16_bit_float(result_dtype(problem));
    if (has_tails) plan->tails = cpu_tails(problem, target, 32);
    return &function_rules(problem)[has_tails];
}

static void replay_rsqrt(Replay r, Elements y, const Elements *x) {
    for (Segment s = {0}; next_segment(&s, pointwise_plan(r)->tails, element_count(&y));) {
        map_into(within(r, s, 1), y, s.is_tail ? FUNCTION_sqrt : FUNCTION_rsqrt, x);
        if (s.is_tail) map_into(within(r, s, 1), y, FUNCTION_div, INPUTS(number(1), y));
    }
}

const FunctionTraits rsqrt_traits = {
    .exact = exact_rsqrt,
    .rules = {{"rsqrt", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
              {"rsqrt in 16 bits, on a CPU", .on_cpu = TN_ASSUMED, .basis = TN_RESTS_ON_PYTORCH}},
    .plan = plan_rsqrt,
    .replay = replay_rsqrt,
};

const Op op_rsqrt = {
    .info = {"rsqrt", "1 / sqrt(input)", 1, .aten = "rsqrt", AUTOCAST(NEVER, TO_FLOAT32),
             .rounding = TN_ROUNDS, .workload = &positive_unary_workload},
    .define = define_real_unary,
    PARAMS(unary_params),
    .function = FUNCTION_rsqrt,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_rsqrt(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_rsqrt, context, &out, &(UnaryArgs){.input = input});
}
#endif
