#include "backends/replay/portable/portable.h"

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

/* A fold's own power is the C library's, so the terms are mapped first. */
static Folding powers_of(Replay r, const Reduction *reduction) {
    const Elements exponent = rounded(r, r.dtype, number(reduction->formula.power));
    const Elements terms = mapped(r, FUNCTION_abs, INPUTS(all_inputs(reduction)));
    map_into(r, terms, FUNCTION_pow, INPUTS(terms, exponent));
    return folding_of_rows(r, sum_rule, terms, reduction->reduced.count);
}

static Elements total_of(Replay r, const Reduction *reduction) {
    const Formula *formula = &reduction->formula;
    if (reduction->reduced.count == 0) return number(formula->fold == FOLD_PRODUCT);
    if (formula->term == TERM_POWER) return folded(r, powers_of(r, reduction)).first;
    Folding folding =
        folding_of(r, formula->fold == FOLD_PRODUCT ? product_rule : sum_rule, reduction);
    folding.term = formula->term;
    return formula->fold == FOLD_MOMENTS ? moments_of(r, folding).second : folded(r, folding).first;
}

tn_status portable_reduction(Launch *launch, const void *problem) {
    const Reduction *reduction = problem;
    const Formula *formula = &reduction->formula;
    const Elements output = operand_elements(&reduction->kept, 0);
    tn_status status;
    const Replay r = replay_start(launch, &status, output.dtype);
    if (formula->fold == FOLD_MAX || formula->fold == FOLD_MIN) {
        reduce_natively(r, value_dtype_of(launch), reduction);
        settle(r, output);
        return status;
    }
    Elements result = total_of(r, reduction);
    if (formula->divisor != 1) result = divided(r, result, number(formula->divisor));
    if (formula->root == 2) result = mapped(r, FUNCTION_sqrt, &result);
    if (formula->root != 1 && formula->root != 2)
        result =
            mapped(r, FUNCTION_pow, INPUTS(result, divided(r, number(1), number(formula->root))));
    store(r, output, result);
    launch->kernel = "portable_reduction";
    return status;
}
