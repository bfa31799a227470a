/* The formulas of cuDNN's three batch norm kernels. */
#include "backends/replay/channels.h"
#include "backends/replay/special_unit.h"

/* Computes fma(a, b, c * d). The kernels differ in which term of a running statistic they fuse. */
static Elements sum_of_products(Replay r, Elements a, Elements b, Elements c, Elements d) {
    return multiplied_and_added(r, a, b, multiplied(r, c, d));
}

typedef struct SharedTerms {
    Elements count, inverse_count, eps;
    Elements momentum, inertia, old_mean, old_var;
} SharedTerms;

static SharedTerms terms_of(Replay r, const BatchNorm *norm) {
    const Elements count = number((double)channel_length(norm)), momentum = number(norm->momentum);
    return (SharedTerms){count,
                         divided(r, number(1), count),
                         number(norm->eps),
                         momentum,
                         subtracted(r, number(1), momentum),
                         or_else(per_channel(norm, &norm->running_mean), 0),
                         or_else(per_channel(norm, &norm->running_var), 0)};
}

static Statistics two_pass_statistics(Replay r, const BatchNorm *norm) {
    const SharedTerms t = terms_of(r, norm);
    PlannedReduction sums = channel_reduction(r, sum_reducer, norm),
                     squares = channel_reduction(r, squares_reducer, norm);
    sums.order = batch_norm_plan(r)->mean_order;
    const Elements mean = squares.centres = multiplied(r, reduced(r, sums).first, t.inverse_count);
    const Elements variance = multiplied(r, reduced(r, squares).first, t.inverse_count);
    const Elements bessel = divided(r, t.count, subtracted(r, t.count, number(1)));
    return (Statistics){
        mean, inverse_root(r, added(r, variance, t.eps)),
        sum_of_products(r, t.old_mean, t.inertia, t.momentum, mean),
        sum_of_products(r, multiplied(r, variance, t.momentum), bessel, t.inertia, t.old_var)};
}

static bool has_thread_slots(const Order *order) {
    return order->kind == ORDER_TREE && !order->piece && !order->rows_apart &&
           order->tree.edges == EDGES_STRIDED;
}

/* The other two kernels never merge threads' moments. They add up the totals, and then each
 * thread's squares about the common mean. */
static Reduced thread_moments(Replay r, const BatchNorm *norm, Update update) {
    PlannedReduction planned =
        channel_reduction(r, (Reducer){update, update, COMBINE_CHAN, COMBINE_CHAN, 3}, norm);
    const Order *order = &planned.order;
    if (has_thread_slots(order))
        planned.survivors = order->tree.slots * order->tree.row_groups.count;
    return reduced(r, planned);
}

/* Sums each `length` values, by the merges of a block of `threads`. */
static Elements block_sums(Replay r, Elements values, int64_t length, int64_t threads) {
    PlannedReduction planned = row_reduction(r, sum_reducer, values, length);
    planned.order = strided_order(threads);
    for (int i = 0; length > 1 && i < r.sums->order.tree.stage_count; i++)
        planned.order.tree.stages[planned.order.tree.stage_count++] = r.sums->order.tree.stages[i];
    return reduced(r, planned).first;
}

static Elements recentred(Replay r, Elements squares, Elements count, Elements distance) {
    return multiplied_and_added(r, multiplied(r, distance, distance), count, squares);
}

static Statistics large_statistics(Replay r, const BatchNorm *norm) {
    const SharedTerms t = terms_of(r, norm);
    const bool is_double = r.dtype == TN_FLOAT64;
    const Reduced own =
        thread_moments(r, norm, is_double ? UPDATE_WELFORD : UPDATE_WELFORD_APPROXIMATE);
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
                        sum_of_products(r, t.old_mean, t.inertia, t.momentum, mean),
                        is_double ? sum_of_products(r, unbiased, t.momentum, t.inertia, t.old_var)
                                  : sum_of_products(r, t.old_var, t.inertia, t.momentum, unbiased)};
}

/* With channels last, the squares are recentred twice: within each block, and then among blocks. */
static Statistics column_statistics(Replay r, const BatchNorm *norm) {
    const SharedTerms t = terms_of(r, norm);
    const Reduced own = thread_moments(r, norm, UPDATE_WELFORD_HALF_FUSED);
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
        norm->channels % 4 ? sum_of_products(r, mean, t.momentum, t.inertia, t.old_mean)
                           : sum_of_products(r, t.old_mean, t.inertia, t.momentum, mean),
        sum_of_products(r, t.old_var, t.inertia, multiplied(r, squares, t.momentum),
                        inverse_freedom)};
}

/* Each thread keeps running means, and multiplies them by its count before any are merged.
 * One that runs out of elements still takes steps of weight zero, which turn an infinity into NaN.
 */
Reduced cudnn_column_gradient_sums(Replay r, PlannedReduction pairs) {
    if (!has_thread_slots(&pairs.order)) return reduced(r, pairs);
    const int64_t threads = pairs.order.tree.slots, blocks = pairs.order.tree.row_groups.count;
    pairs.reducer = (Reducer){UPDATE_PAIR_MEANS, UPDATE_PAIR_MEANS, COMBINE_PAIR, COMBINE_PAIR, 3};
    pairs.survivors = threads * blocks;
    Reduced sums = reduced(r, pairs);
    const RowGroups *rows = &pairs.order.tree.row_groups;
    const Elements all_steps = number(rows->turns == 1 ? rows->turn + rows->last_turn : 0);
    const Elements idle_steps = clamped(r, subtracted(r, all_steps, sums.count), 0, 1);
    Elements *parts[] = {&sums.first, &sums.second};
    for (int i = 0; i < COUNT_OF(parts); i++) {
        const Elements means = *parts[i], spoilt = multiplied_and_added(r, means, number(0), means);
        const Elements totals =
            multiplied(r, mapped(r, FUNCTION_where, INPUTS(idle_steps, spoilt, means)), sums.count);
        *parts[i] = block_sums(r, block_sums(r, totals, threads, threads), blocks, threads);
    }
    return sums;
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
