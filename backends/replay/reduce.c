#include "backends/replay/replay.h"
#include "dispatch/promotion.h"

static Elements total_of(Replay r, const Reduction *reduction) {
    const Formula *formula = &reduction->formula;
    if (formula->term == TERM_SQUARE)
        return folded(r, folding_of(r, squares_rule, reduction)).first;
    Folding folding =
        folding_of(r, formula->fold == FOLD_PRODUCT ? product_rule : sum_rule, reduction);
    folding.term = formula->term;
    folding.power = formula->power;
    return folded(r, folding).first;
}

/* The mean is the op's, in the elements' own precision. */
static Elements two_pass_squares(Replay r, const Reduction *reduction) {
    const Replay narrow = in_dtype(r, value_type(reduction->reduced.operands[0].dtype));
    Folding sums = folding_of(r, sum_rule, reduction),
            squares = folding_of(r, squares_rule, reduction);
    sums.order = r.plan->mean_order;
    sums.accumulator = narrow.dtype;
    squares.centres =
        divided(narrow, folded(r, sums).first, number((double)reduction->reduced.count));
    return folded(r, squares).first;
}

static Elements quotient_of(Replay r, const Reduction *reduction, Elements total) {
    const double divisor = reduction->formula.divisor, outputs = (double)reduction->kept.count;
    if (divisor == 1) return total;
    if (!r.plan->reciprocal) return divided(r, total, number(divisor));
    return multiplied(r, total, divided(r, number(outputs), number(outputs * divisor)));
}

tn_status replay_reduction(Launch *launch, const void *problem) {
    const Reduction *reduction = problem;
    const Elements output = operand_elements(&reduction->kept, 0);
    const double root = reduction->formula.root;
    tn_status status;
    Replay r = replay_start(launch, &status, output.dtype);
    const Elements total = reduction->formula.fold != FOLD_MOMENTS ? total_of(r, reduction)
                           : r.plan->formula == RECIPE_CPU_TWO_PASS
                               ? two_pass_squares(r, reduction)
                               : folded(r, folding_of(r, welford_rule, reduction)).second;
    if (total.dtype == TN_FLOAT64) r.dtype = TN_FLOAT64;
    Elements result = quotient_of(r, reduction, total);
    if (root == 2) result = mapped(r, FUNCTION_sqrt, &result);
    if (root != 1 && root != 2)
        result = mapped(r, FUNCTION_pow, INPUTS(result, divided(r, number(1), number(root))));
    /* PyTorch narrows a double to 16 bits by way of float. */
    store(in_dtype(r, value_type(output.dtype)), output, result);
    launch->kernel = "replay_reduction";
    return status;
}
