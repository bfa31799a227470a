/* Conversion between dtypes. Kernels do it as they read and write, so the formula has nothing left.
 */
#pragma once

#include "functions/function.h"

FORMULA Value convert_formula(Evaluation *e) {
    return e->x[0];
}

#if BUILDING(DEFINITIONS)
#include "dispatch/promotion.h"

/* Devices agree unless a value can be out of range, or PyTorch rounds it twice. */
static const FidelityRule *plan_convert(PointwisePlan *plan, const EmulationTarget *target,
                                        const Pointwise *problem) {
    (void)plan, (void)target;
    const tn_dtype to = result_dtype(problem), from = problem->loop.operands[1].dtype;
    const bool rounds_twice = from == TN_FLOAT64 && is_16_bit_float(to);
    const bool may_overflow = !is_floating(to) && to != TN_BOOL && !is_constant_input(problem, 0);
    return rounds_twice || may_overflow ? function_rules(problem) : &unrounded_rule;
}

/* Processors convert to 32 or 64 bits, and the narrower integers are the low bits of those. */
static void cast_to_integer(Replay r, Elements y, Elements x) {
    const bool is_wide = y.dtype == TN_INT64 || y.dtype == TN_UINT8;
    const double limit = is_wide ? 0x1p63 : 0x1p31,
                 highest = y.dtype == TN_INT8 || y.dtype == TN_INT16 ? -1 : limit;
    const bool nan_is_zero =
        pointwise_plan(r)->cast == CAST_CUDA && !is_wide && x.dtype != TN_FLOAT64;
    if (pointwise_plan(r)->cast == CAST_SATURATING)
        store(r, y, x);
    else
        map_into(r, y, FUNCTION_replace_outliers,
                 INPUTS(x, number(limit), number(-limit),
                        number(pointwise_plan(r)->cast == CAST_X86 ? -limit : highest),
                        number(nan_is_zero ? 0 : -limit)));
}

/* c10::convert reaches the 16-bit types by way of float32, which they compute in. */
static void replay_convert(Replay r, Elements y, const Elements *x) {
    if (is_floating(y.dtype))
        store(in_dtype(r, y.dtype), y, x[0]);
    else
        cast_to_integer(in_dtype(r, value_type(x[0].dtype)), y, x[0]);
}

/* It rounds once at most, as every kernel does when it writes. */
const FunctionTraits convert_traits = {
    .never_rounds = true,
    .rules = {{"conversions to integers, and from float64 to 16 bits", TN_VERIFIED, TN_VERIFIED,
               TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_convert,
    .replay = replay_convert,
};
#endif
