#include "backends/replay/replay.h"
#include "dispatch/promotion.h"
#include "ops/reduce/plan.h"

/* Each output's elements, one output after the other. */
static Elements all_inputs(const Reduction *reduction) {
    Elements all = operand_elements(&reduction->reduced, 0);
    const Elements starts = operand_elements(&reduction->kept, 1);
    if (reduction->reduced.count == 1) all.rank = 0;
    for (int d = 0; d < starts.rank && (reduction->kept.count > 1 || all.rank == 0); d++) {
        all.sizes[all.rank] = starts.sizes[d];
        all.strides[all.rank++] = starts.strides[d];
    }
    return all;
}

/* A reduction's own powers come from the C library, so portable ones are mapped beforehand. */
static PlannedReduction portable_powers(Replay r, const Reduction *reduction) {
    const Elements exponent = rounded(r, r.dtype, number(reduction->formula.power));
    const Elements terms = mapped(r, FUNCTION_abs, INPUTS(all_inputs(reduction)));
    map_into(r, terms, FUNCTION_pow, INPUTS(terms, exponent));
    return row_reduction(r, sum_reducer, terms, reduction->reduced.count);
}

static Elements total_of(Replay r, const ReducePlan *plan, const Reduction *reduction) {
    const Formula *formula = &reduction->formula;
    const bool is_portable = plan->variant == REDUCE_PORTABLE;
    if (is_portable && formula->term == TERM_POWER)
        return reduced(r, portable_powers(r, reduction)).first;
    /* The portable profile rounds each square, where PyTorch may fuse it with the addition. */
    if (!is_portable && formula->term == TERM_SQUARE)
        return reduced(r, planned_reduction(r, squares_reducer, reduction)).first;
    PlannedReduction planned = planned_reduction(
        r, formula->reduce_op == REDUCE_PRODUCT ? product_reducer : sum_reducer, reduction);
    planned.term = formula->term;
    planned.power = formula->power;
    return reduced(r, planned).first;
}

/* PyTorch takes the mean with the op `mean`, and so in the elements' own precision. */
static Elements two_pass_squares(Replay r, const ReducePlan *plan, const Reduction *reduction) {
    const Replay narrow = in_dtype(r, value_type(reduction->reduced.operands[0].dtype));
    PlannedReduction sums = planned_reduction(r, sum_reducer, reduction),
                     squares = planned_reduction(r, squares_reducer, reduction);
    sums.order = plan->mean_order;
    sums.accumulator = narrow.dtype;
    squares.centres =
        divided(narrow, reduced(r, sums).first, number((double)reduction->reduced.count));
    return reduced(r, squares).first;
}

static Elements squared_deviations(Replay r, const ReducePlan *plan, const Reduction *reduction) {
    switch (plan->variant) {
    case REDUCE_CPU_TWO_PASS: return two_pass_squares(r, plan, reduction);
    case REDUCE_PORTABLE:
        return two_pass_moments(r, planned_reduction(r, sum_reducer, reduction)).second;
    case REDUCE_CPU:
    case REDUCE_GPU: break;
    }
    return reduced(r, planned_reduction(r, welford_reducer, reduction)).second;
}

/* Divides the total, and takes its root. */
static Elements finished(Replay r, const Reduction *reduction, Elements total, bool reciprocal) {
    const double divisor = reduction->formula.divisor, root = reduction->formula.root,
                 outputs = (double)reduction->kept.count;
    const Elements quotient =
        divisor == 1 ? total
        : reciprocal ? multiplied(r, total, divided(r, number(outputs), number(outputs * divisor)))
                     : divided(r, total, number(divisor));
    if (root == 1) return quotient;
    if (root == 2) return mapped(r, FUNCTION_sqrt, &quotient);
    return mapped(r, FUNCTION_pow, INPUTS(quotient, divided(r, number(1), number(root))));
}

tn_status replay_reduction(Launch *launch, const void *problem) {
    const Reduction *reduction = problem;
    const ReducePlan *plan = launch->plan;
    const ReduceOp reduce_op = reduction->formula.reduce_op;
    const bool is_portable = plan->variant == REDUCE_PORTABLE;
    const Elements output = operand_elements(&reduction->kept, 0);
    /* A GPU's executor finishes a portable sum in the kernel that adds it up. */
    if (is_portable && launch->accumulator == value_type(output.dtype) &&
        has_kernel(launch->executor, launch, FAMILY_REDUCE, launch->accumulator, reduction))
        return launch_on(launch->executor, launch, FAMILY_REDUCE, launch->accumulator, reduction);
    tn_status status;
    Replay r =
        with_sums(replay_start(launch, &status, output.dtype, plan->sums.fma, plan->math_function),
                  &plan->sums);
    if (plan->variant == REDUCE_GPU) r = as_wide_as_accumulator(r);
    /* Extremes and empty reductions have a plan only under the portable profile. */
    if (reduce_op == REDUCE_MAX || reduce_op == REDUCE_MIN) {
        reduce_natively(r, value_dtype_of(launch), reduction);
        canonicalise_nans(r, output);
        return status;
    }
    const Elements total = reduction->reduced.count == 0 ? number(reduce_op == REDUCE_PRODUCT)
                           : reduce_op == REDUCE_MOMENTS ? squared_deviations(r, plan, reduction)
                                                         : total_of(r, plan, reduction);
    if (!is_portable && total.dtype == TN_FLOAT64) r.dtype = TN_FLOAT64;
    const Elements result = finished(r, reduction, total, plan->reciprocal && !is_portable);
    /* PyTorch narrows a double to 16 bits by way of float. */
    store(in_dtype(r, value_type(output.dtype)), output, result);
    launch->kernel = is_portable ? "portable_reduction" : "replay_reduction";
    return status;
}
