#include "backends/replay/replay.h"

/* An executor may have a kernel that takes both passes while an output's elements are in cache. */
static bool fold_at_once(Replay r, Folding folding, Folded *moments) {
    const Backend *executor = r.launch->executor;
    if (folding.order.kind != ORDER_PAIRWISE || folding.accumulator != r.dtype ||
        !has_kernel(executor, r.launch, FAMILY_MOMENTS, r.dtype, &folding))
        return false;
    moments->first = temporary(r, element_count(&folding.starts));
    moments->second = temporary(r, element_count(&folding.starts));
    folding.result_dtype = r.dtype;
    folding.results[0] = moments->first.data;
    folding.results[1] = moments->second.data;
    if (*r.status == TN_OK)
        *r.status = launch_on(executor, r.launch, FAMILY_MOMENTS, r.dtype, &folding);
    return true;
}

Folded two_pass_moments(Replay r, Folding sums) {
    Folded moments = {.count = number((double)element_count(&sums.input))};
    if (fold_at_once(r, sums, &moments)) return moments;
    Folding squares = sums;
    squares.rule = squares_rule;
    squares.centres = divided(r, folded(r, sums).first, moments.count);
    return (Folded){squares.centres, folded(r, squares).first, moments.count};
}
