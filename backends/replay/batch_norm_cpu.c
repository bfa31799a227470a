/* The formulas of PyTorch's CPU batch norm, which computes only some of its steps in double. */
#include "backends/replay/channels.h"
#include "dispatch/promotion.h"

#include <math.h>

static tn_dtype parameter_dtype(const BatchNorm *norm) {
    return norm->weight.data         ? norm->weight.dtype
           : norm->running_mean.data ? norm->running_mean.dtype
                                     : norm->dtype;
}

static Elements inverse_deviation(Replay r, const BatchNorm *norm, Elements variance) {
    const Replay wide = in_dtype(r, TN_FLOAT64);
    const Elements invstd = inverse_root(wide, added(wide, variance, number(norm->eps)));
    /* If both the variance and eps are 0, PyTorch gives 0 in place of infinity. */
    return mapped(
        wide, FUNCTION_replace_outliers,
        INPUTS(invstd, number((double)INFINITY), number(0), number(0), number((double)NAN)));
}

static Elements old_share(Replay r, const BatchNorm *norm, const PerChannel *running,
                          Elements momentum) {
    return multiplied(r, subtracted(r, number(1), momentum),
                      or_else(per_channel(norm, running), 0));
}

static Statistics dense_statistics(Replay r, const BatchNorm *norm) {
    const tn_dtype parameters = parameter_dtype(norm);
    const Replay wide = in_dtype(r, tn_acc_type(norm->dtype, TN_DEVICE_CPU));
    const Replay stored = in_dtype(r, parameters == TN_BFLOAT16 ? parameters : r.dtype);
    const double count = (double)channel_length(norm);

    PlannedReduction sums = channel_reduction(r, sum_reducer, norm),
                     deviations = channel_reduction(r, squares_reducer, norm);
    sums.order = batch_norm_plan(r)->mean_order;
    deviations.centres = rounded(r, r.dtype, divided(wide, reduced(r, sums).first, number(count)));
    if (norm->dtype == TN_FLOAT32) deviations.narrowing = TN_FLOAT32;
    const Elements mean = rounded(r, stored.dtype, deviations.centres);
    if (batch_norm_plan(r)->variant == BN_CPU_COLUMNS) deviations.centres = mean;
    const Elements squares = rounded(r, stored.dtype, reduced(r, deviations).first);

    const Elements momentum = rounded(r, stored.dtype, number(norm->momentum));
    const Elements variance = divided(stored, squares, rounded(r, stored.dtype, number(count)));
    const Elements unbiased = divided(stored, squares, rounded(r, stored.dtype, number(count - 1)));
    return (Statistics){rounded(r, parameters, mean),
                        rounded(r, parameters, inverse_deviation(r, norm, variance)),
                        added(stored, multiplied(stored, momentum, mean),
                              old_share(stored, norm, &norm->running_mean, momentum)),
                        added(wide, multiplied(wide, momentum, unbiased),
                              old_share(stored, norm, &norm->running_var, momentum))};
}

/* PyTorch takes the mean with the op `mean`, and computes the rest in double. */
static Statistics strided_statistics(Replay r, const BatchNorm *norm) {
    const tn_dtype parameters = parameter_dtype(norm);
    const Replay wide = in_dtype(r, tn_acc_type(norm->dtype, TN_DEVICE_CPU)),
                 doubles = in_dtype(r, TN_FLOAT64);
    const Reduction reduction =
        norm->scattered ? *norm->scattered : column_reduction(norm, REDUCE_SUM, norm->inner);
    const double count = (double)channel_length(norm);

    PlannedReduction sums = planned_reduction(r, sum_reducer, &reduction),
                     deviations = planned_reduction(r, squares_reducer, &reduction);
    sums.order = batch_norm_plan(r)->mean_order;
    sums.accumulator = r.dtype;
    const Elements mean = deviations.centres =
        rounded(r, parameters, divided(r, reduced(r, sums).first, number(count)));
    const Elements squares = reduced(r, deviations).first, momentum = number(norm->momentum);
    const Elements unbiased = divided(wide, squares, number(count - 1));
    return (Statistics){
        mean,
        rounded(r, parameters, inverse_deviation(r, norm, divided(wide, squares, number(count)))),
        added(doubles, multiplied(doubles, momentum, mean),
              old_share(doubles, norm, &norm->running_mean, momentum)),
        added(doubles, multiplied(doubles, momentum, unbiased),
              old_share(doubles, norm, &norm->running_var, momentum))};
}

Transform cpu_batch_norm_formulas(Replay r, Statistics *statistics, const BatchNorm *norm) {
    const bool strided = batch_norm_plan(r)->variant == BN_CPU_STRIDED;
    *statistics = (!norm->training ? running_statistics
                   : strided       ? strided_statistics
                                   : dense_statistics)(r, norm);
    if (strided)
        return (Transform){FUNCTION_normalise,
                           {statistics->mean, statistics->invstd, weight_of(norm), bias_of(norm)},
                           true};
    const Elements scale = multiplied(r, statistics->invstd, weight_of(norm));
    const Elements shift =
        multiplied_and_added(parameter_dtype(norm) == TN_FLOAT16 ? unfused(r) : r,
                             negated(r, statistics->mean), scale, bias_of(norm));
    return (Transform){FUNCTION_multiply_add, .coefficients = {scale, shift}};
}
