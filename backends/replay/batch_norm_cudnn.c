/* The formulas of cuDNN's three batch norm kernels. */
#include "backends/replay/channels.h"
#include "backends/replay/special_unit.h"

/* fma(a, b, c * d): which of a running statistic's two terms is fused differs by kernel. */
static Elements blended(Replay r, Elements a, Elements b, Elements c, Elements d) {
    return multiplied_and_added(r, a, b, multiplied(r, c, d));
}

typedef struct Terms {
    Elements count, inverse_count, eps;
    Elements momentum, inertia, old_mean, old_var;
} Terms;

static Terms terms_of(Replay r, const BatchNorm *norm) {
    const Elements count = number((double)channel_length(norm)), momentum = number(norm->momentum);
    return (Terms){count,
                   divided(r, number(1), count),
                   number(norm->eps),
                   momentum,
                   subtracted(r, number(1), momentum),
                   or_else(per_channel(norm, &norm->running_mean), 0),
                   or_else(per_channel(norm, &norm->running_var), 0)};
}

static Statistics two_pass_statistics(Replay r, const BatchNorm *norm) {
    const Terms t = terms_of(r, norm);
    Folding sums = channel_folding(r, sum_rule, norm),
            squares = channel_folding(r, squares_rule, norm);
    sums.order = batch_norm_plan(r)->mean_order;
    const Elements mean = squares.centres = multiplied(r, folded(r, sums).first, t.inverse_count);
    const Elements variance = multiplied(r, folded(r, squares).first, t.inverse_count);
    const Elements bessel = divided(r, t.count, subtracted(r, t.count, number(1)));
    return (Statistics){
        mean, inverse_root(r, added(r, variance, t.eps)),
        blended(r, t.old_mean, t.inertia, t.momentum, mean),
        blended(r, multiplied(r, variance, t.momentum), bessel, t.inertia, t.old_var)};
}

/* The other two kernels never merge threads' moments. They add up the totals, and then each
 * thread's squares about the common mean. */
static Folded thread_moments(Replay r, const BatchNorm *norm, Step step) {
    Folding folding = channel_folding(r, (Rule){step, step, BLEND_CHAN, BLEND_CHAN, 3}, norm);
    const Order *order = &folding.order;
    if (order->kind == ORDER_TREE && !order->piece && !order->rows_apart &&
        order->tree.edges == EDGES_DEALT)
        folding.survivors = order->tree.slots * order->tree.hands.count;
    return folded(r, folding);
}

/* Sums each `length` values, by the merges of a block of `threads`. */
static Elements block_sums(Replay r, Elements values, int64_t length, int64_t threads) {
    Folding folding = folding_of_rows(r, sum_rule, values, length);
    folding.order = dealt_order(threads);
    for (int i = 0; length > 1 && i < r.sums->order.tree.stage_count; i++)
        folding.order.tree.stages[folding.order.tree.stage_count++] = r.sums->order.tree.stages[i];
    return folded(r, folding).first;
}

static Elements recentred(Replay r, Elements squares, Elements count, Elements distance) {
    return multiplied_and_added(r, multiplied(r, distance, distance), count, squares);
}

static Statistics large_statistics(Replay r, const BatchNorm *norm) {
    const Terms t = terms_of(r, norm);
    const bool is_double = r.dtype == TN_FLOAT64;
    const Folded own = thread_moments(r, norm, is_double ? STEP_WELFORD : STEP_WELFORD_APPROXIMATE);
    const int64_t threads = element_count(&own.first) / norm->channels;
    const Elements mean = multiplied(
        r, block_sums(r, multiplied(r, own.first, own.count), threads, threads), t.inverse_count);
    const Elements distance = subtracted(r, own.first, repeated(mean, threads));
    const Elements squares =
        block_sums(r, recentred(r, own.second, own.count, distance), threads, threads);

    const double freedom = (double)(channel_length(norm) - 1);
    const Elements unbiased =
        is_double ? divided(r, squares, number(freedom))
                  : multiplied(r, squares, number((double)special_reciprocal((float)freedom)));
    return (Statistics){mean,
                        inverse_root(r, multiplied_and_added(r, squares, t.inverse_count, t.eps)),
                        blended(r, t.old_mean, t.inertia, t.momentum, mean),
                        is_double ? blended(r, unbiased, t.momentum, t.inertia, t.old_var)
                                  : blended(r, t.old_var, t.inertia, t.momentum, unbiased)};
}

/* With channels last that happens twice: within blocks, and then among them. */
static Statistics column_statistics(Replay r, const BatchNorm *norm) {
    const Terms t = terms_of(r, norm);
    const Folded own = thread_moments(r, norm, STEP_WELFORD_HALF_FUSED);
    const int64_t all = element_count(&own.first) / norm->channels;
    const int64_t threads = all > 1 ? r.sums->order.tree.slots : 1, blocks = all / threads;

    const Elements totals = block_sums(r, multiplied(r, own.first, own.count), threads, threads);
    const Elements counts = block_sums(r, own.count, threads, threads);
    const Elements inverses =
        divided(r, number(1), mapped(r, FUNCTION_clamp, INPUTS(counts, number(1), t.count)));
    const Elements near = multiplied_and_added(r, repeated(totals, threads),
                                               repeated(inverses, threads), negated(r, own.first));
    const Elements block_squares =
        block_sums(r, recentred(r, own.second, own.count, near), threads, threads);

    const Elements mean = multiplied(r, block_sums(r, totals, blocks, threads), t.inverse_count);
    const Elements far =
        multiplied_and_added(r, negated(r, totals), inverses, repeated(mean, blocks));
    const Elements squares =
        block_sums(r, recentred(r, block_squares, counts, far), blocks, threads);
    const Elements inverse_freedom = divided(r, number(1), subtracted(r, t.count, number(1)));
    return (Statistics){
        mean, inverse_root(r, multiplied_and_added(r, squares, t.inverse_count, t.eps)),
        norm->channels % 4 ? blended(r, mean, t.momentum, t.inertia, t.old_mean)
                           : blended(r, t.old_mean, t.inertia, t.momentum, mean),
        blended(r, t.old_var, t.inertia, multiplied(r, squares, t.momentum), inverse_freedom)};
}

Transform cudnn_batch_norm_formulas(Replay r, Statistics *statistics, const BatchNorm *norm) {
    const BatchNormVariant variant = batch_norm_plan(r)->variant;
    *statistics = !norm->training             ? running_statistics(r, norm)
                  : variant == BN_CUDNN       ? two_pass_statistics(r, norm)
                  : variant == BN_CUDNN_LARGE ? large_statistics(r, norm)
                                              : column_statistics(r, norm);
    const Elements mean = statistics->mean, invstd = statistics->invstd, weight = weight_of(norm),
                   bias = bias_of(norm);
    if (variant == BN_CUDNN_LARGE)
        return (Transform){FUNCTION_normalise, .coefficients = {mean, weight, invstd, bias}};
    const Elements scale = multiplied(r, weight, invstd);
    if (variant == BN_CUDNN_COLUMNS && norm->training)
        return (Transform){FUNCTION_normalise, .coefficients = {mean, number(1), scale, bias}};
    const Elements shift =
        variant == BN_CUDNN
            ? subtracted(r, bias, multiplied(r, mean, scale))
            : multiplied_and_added(r, negated(r, multiplied(r, mean, weight)), invstd, bias);
    return (Transform){FUNCTION_multiply_add, .coefficients = {scale, shift}};
}
