/* xlogy, and the terms of the losses in ops/loss/binary_cross_entropy.c. Those start with the
 * input, the target and the weight. */
#pragma once

#include "functions/exp.h"
#include "functions/log.h"
#include "functions/log1p.h"

/* PyTorch's bounds, which keep the loss and its gradient finite at probabilities of 0 and 1. */
#define LOWEST_LOG (-100)
#define LEAST_VARIANCE 1e-12F

FORMULA Value xlogy_formula(Evaluation *e) {
    const Value product = e->x[0] * math_log(e, e->x[1]);
    return ((e->x[0] == 0) & !is_nan(e->x[1])) ? 0 : product;
}

/* It is NaN unless the input and the target are both from 0 to 1. */
FORMULA Value bce_formula(Evaluation *e) {
    const Value p = e->x[0], target = e->x[1];
    const Value log_p = maximum(math_log(e, p), LOWEST_LOG);
    const Value log_rest = maximum(math_log1p(e, -p), LOWEST_LOG);
    const Value loss = times_plus(target - 1, log_rest, -(target * log_p));
    return ((target >= 0) & (target <= 1)) ? loss * e->x[2] : (Value)NAN;
}

FORMULA Value bce_backward_formula(Evaluation *e) {
    const Value p = e->x[0], target = e->x[1], weight = e->x[2], dy = e->x[3], count = e->x[4];
    return dy * (p - target) / maximum((1 - p) * p, (Value)LEAST_VARIANCE) * weight / count;
}

/* Each class has a softplus of its own, so that nothing cancels. */
FORMULA Value bce_with_logits_formula(Evaluation *e) {
    const Value x = e->x[0], target = e->x[1], weight = e->x[2], pos_weight = e->x[3];
    const Value tail = math_log1p(e, math_exp(e, -fabs(x)));
    const Value if_false = maximum(x, 0) + tail, if_true = maximum(-x, 0) + tail;
    return ((1 - target) * if_false + pos_weight * target * if_true) * weight;
}

#if BUILDING(DEFINITIONS)
#include <tenon/loss.h>

static Real at_least(Real x, double least) {
    return mpfr_less_p(x, real(least)) ? real(least) : x;
}

static Real exact_xlogy(const Real *x) {
    return mpfr_zero_p(x[0]) && !mpfr_nan_p(x[1]) ? whole(0) : mul(x[0], evaluate(mpfr_log, x[1]));
}

static Real exact_bce(const Real *x) {
    const Real p = x[0], target = x[1];
    if (mpfr_less_p(target, whole(0)) || mpfr_greater_p(target, whole(1))) return real((double)NAN);
    const Real log_p = at_least(evaluate(mpfr_log, p), LOWEST_LOG);
    const Real log_rest = at_least(evaluate(mpfr_log1p, negative(p)), LOWEST_LOG);
    return mul(sub(mul(sub(target, whole(1)), log_rest), mul(target, log_p)), x[2]);
}

static Real exact_bce_backward(const Real *x) {
    const Real variance = at_least(mul(sub(whole(1), x[0]), x[0]), (double)LEAST_VARIANCE);
    return quotient(mul(mul(x[3], sub(x[0], x[1])), x[2]), mul(variance, x[4]));
}

static Real exact_softplus_of(Real x) {
    const Real tail = evaluate(mpfr_log1p, exponential(negative(evaluate(mpfr_abs, x))));
    return add(at_least(x, 0), tail);
}

static Real exact_bce_with_logits(const Real *x) {
    const Real if_false = mul(sub(whole(1), x[1]), exact_softplus_of(x[0]));
    const Real if_true = mul(mul(x[3], x[1]), exact_softplus_of(negative(x[0])));
    return mul(add(if_false, if_true), x[2]);
}

/* xlogy_kernel, in ATen's cpu/BinaryOpsKernel.cpp, and binary_cross_entropy_out_cpu, in Loss.cpp,
 * are scalar code. */
static const FidelityRule *plan_scalar_code(PointwisePlan *plan, const EmulationTarget *target,
                                            const Pointwise *problem) {
    if (target->kind == TARGET_CPU) {
        plan->math_function = MATH_LIBM;
        plan->fma = FUSES_NOTHING;
    }
    return function_rules(problem);
}

/* Logarithms are maps of their own, since only then has CUDA's double one PyTorch's bits. A CPU
 * rounds this one to the tensors' dtype. */
static void replay_xlogy(Replay r, Elements y, const Elements *x) {
    const Replay of_log = pointwise_plan(r)->variant == POINTWISE_CPU ? in_dtype(r, y.dtype) : r;
    const Elements product = multiplied(r, x[0], mapped(of_log, FUNCTION_log, &x[1]));
    map_into(r, y, FUNCTION_where, INPUTS(x[0], product, mapped(r, FUNCTION_xlogy, x)));
}

const FunctionTraits xlogy_traits = {
    .exact = exact_xlogy,
    .rules = {{"xlogy", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_NONE,
    .plan = plan_scalar_code,
    .replay = replay_xlogy,
};

/* In 16 bits, PyTorch's kernels round every step. The GPU's are in ATen's cuda/Loss.cu. */
static void replay_bce(Replay r, Elements y, const Elements *x) {
    r = in_dtype(r, y.dtype);
    const Elements p = x[0], target = x[1], lowest = number(LOWEST_LOG), nan = number((double)NAN);
    const Elements log_p = mapped(r, FUNCTION_maximum, INPUTS(mapped(r, FUNCTION_log, &p), lowest));
    const Elements log_rest = mapped(
        r, FUNCTION_maximum, INPUTS(mapped(r, FUNCTION_log1p, INPUTS(negated(r, p))), lowest));
    const Elements shortfall = subtracted(r, target, number(1)),
                   if_true = multiplied(r, target, log_p);
    const Elements loss = is_16_bit_float(y.dtype)
                              ? subtracted(r, multiplied(r, shortfall, log_rest), if_true)
                              : multiplied_and_added(r, shortfall, log_rest, negated(r, if_true));
    const Elements excess = subtracted(r, target, clamped(r, target, 0, 1));
    map_into(r, y, FUNCTION_where, INPUTS(excess, nan, multiplied(r, loss, x[2])));
}

const FunctionTraits bce_traits = {
    .exact = exact_bce,
    .rules = {{"binary_cross_entropy", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_scalar_code,
    .replay = replay_bce,
};

static const FidelityRule *plan_bce_backward(PointwisePlan *plan, const EmulationTarget *target,
                                             const Pointwise *problem) {
    plan->reciprocal = target->kind == TARGET_GPU;
    return function_rules(problem);
}

/* The weight and the count are applied by the ops mul and div. */
static void replay_bce_backward(Replay r, Elements y, const Elements *x) {
    r = in_dtype(r, y.dtype);
    const Elements p = x[0], least = rounded(r, y.dtype, number((double)LEAST_VARIANCE));
    const Elements variance =
        mapped(r, FUNCTION_maximum, INPUTS(multiplied(r, subtracted(r, number(1), p), p), least));
    const Elements slope = divided(r, multiplied(r, x[3], subtracted(r, p, x[1])), variance);
    const Elements weighted = multiplied(r, slope, x[2]);
    if (pointwise_plan(r)->reciprocal)
        map_into(r, y, FUNCTION_mul, INPUTS(weighted, number(1 / x[4].constant)));
    else
        map_into(r, y, FUNCTION_div, INPUTS(weighted, x[4]));
}

const FunctionTraits bce_backward_traits = {
    .exact = exact_bce_backward,
    .rules = {{"binary_cross_entropy's backward op", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED,
               TN_RESTS_ON_PYTORCH}},
    .plan = plan_bce_backward,
    .replay = replay_bce_backward,
};

static const FidelityRule *plan_bce_with_logits(PointwisePlan *plan, const EmulationTarget *target,
                                                const Pointwise *problem) {
    (void)plan, (void)target;
    bool is_mixed = false;
    for (int i = 1; i < problem->loop.operand_count; i++) {
        const Operand *input = &problem->loop.operands[i];
        is_mixed |= input->data && input->dtype != result_dtype(problem);
    }
    return &function_rules(problem)[is_mixed];
}

/* binary_cross_entropy_with_logits, in ATen's Loss.cpp, calls an op for each step. */
static void replay_bce_with_logits(Replay r, Elements y, const Elements *x) {
    const Elements logit = x[0], target = x[1], pos_weight = x[3], one = number(1);
    const Replay narrow = in_dtype(r, y.dtype), as_input = in_dtype(r, logit.dtype);
    const Elements decay =
        mapped(r, FUNCTION_exp, INPUTS(negated(r, mapped(r, FUNCTION_abs, &logit))));
    Elements log_sigmoid =
        subtracted(as_input, mapped(r, FUNCTION_minimum, INPUTS(logit, number(0))),
                   mapped(r, FUNCTION_log1p, &decay));
    if (pos_weight.data) {
        const Elements extra = multiplied(narrow, subtracted(narrow, pos_weight, one), target);
        log_sigmoid = multiplied(as_input, log_sigmoid, added(narrow, extra, one));
    }
    const Elements linear = multiplied(narrow, subtracted(narrow, one, target), logit);
    map_into(r, y, FUNCTION_mul, INPUTS(subtracted(narrow, linear, log_sigmoid), x[2]));
}

const FunctionTraits bce_with_logits_traits = {
    .exact = exact_bce_with_logits,
    .rules = {{"binary_cross_entropy_with_logits", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED,
               TN_RESTS_ON_PYTORCH},
              {"binary_cross_entropy_with_logits of several dtypes", TN_ASSUMED, TN_ASSUMED,
               TN_ASSUMED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_bce_with_logits,
    .replay = replay_bce_with_logits,
};

static tn_status define_xlogy(Call *call, const void *arguments) {
    const BinaryArgs *args = arguments;
    Elementwise work = {FUNCTION_xlogy, .inputs = TENSOR_LIST(args->input, args->other)};
    TRY(promote_inputs(&work));
    if (!is_floating(work.dtype)) work.dtype = TN_FLOAT32;
    return run_elementwise(call, &work);
}

static const tn_workload_info xlogy_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("other", "*", POSITIVE))};

const Op op_xlogy = {
    .info = {"xlogy", "input * log(other), or 0 where input is 0", 1, .aten = "xlogy",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &xlogy_workload},
    .define = define_xlogy,
    PARAMS(binary_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_xlogy(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                   const tn_tensor *other) {
    return dispatch(&op_xlogy, context, &out, &(BinaryArgs){.input = input, .other = other});
}
#endif
