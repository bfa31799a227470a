#include "backends/replay/replay.h"

/* An executor may have a kernel that takes both passes while an output's elements are in cache. */
static bool reduce_at_once(Replay r, PlannedReduction planned, Reduced *moments) {
    const Backend *executor = r.launch->executor;
    if (planned.order.kind != ORDER_PAIRWISE || planned.accumulator != r.dtype ||
        !has_kernel(executor, r.launch, FAMILY_MOMENTS, r.dtype, &planned))
        return false;
    moments->first = temporary(r, element_count(&planned.starts));
    moments->second = temporary(r, element_count(&planned.starts));
    planned.result_dtype = r.dtype;
    planned.results[0] = moments->first.data;
    planned.results[1] = moments->second.data;
    if (*r.status == TN_OK)
        *r.status = launch_on(executor, r.launch, FAMILY_MOMENTS, r.dtype, &planned);
    return true;
}

Reduced two_pass_moments(Replay r, PlannedReduction sums) {
    Reduced moments = {.count = number((double)element_count(&sums.input))};
    if (reduce_at_once(r, sums, &moments)) return moments;
    PlannedReduction squares = sums;
    squares.reducer = squares_reducer;
    squares.centres = divided(r, reduced(r, sums).first, moments.count);
    return (Reduced){squares.centres, reduced(r, squares).first, moments.count};
}
