/* A batch norm's tensors as elements, and the parts that its procedures share. */
#pragma once

#include "backends/replay/replay.h"
#include "ops/batch_norm/plan.h"

static inline const BatchNormPlan *batch_norm_plan(Replay r) {
    return r.launch->plan;
}

static inline int64_t channel_length(const BatchNorm *norm) {
    return norm->outer * norm->inner;
}

static inline Elements whole(const BatchNorm *norm, const char *data) {
    return dense(data, norm->dtype, channel_length(norm) * norm->channels);
}

static inline Elements per_channel(const BatchNorm *norm, const PerChannel *values) {
    return spaced(values->data, values->dtype, norm->channels, values->stride);
}

/* A value per channel, lined up with the whole input. */
static inline Elements spread(const BatchNorm *norm, Elements values) {
    return repeated(values, norm->inner);
}

static inline Elements weight_of(const BatchNorm *norm) {
    return or_else(per_channel(norm, &norm->weight), 1);
}
static inline Elements bias_of(const BatchNorm *norm) {
    return or_else(per_channel(norm, &norm->bias), 0);
}

static inline PlannedReduction channel_reduction(Replay r, Reducer reducer, const BatchNorm *norm) {
    const Reduction reduction = column_reduction(norm, REDUCE_SUM, norm->inner);
    return planned_reduction(r, reducer, &reduction);
}

/* What a forward pass has found for each channel. The last two matter only in training. */
typedef struct Statistics {
    Elements mean, invstd;
    Elements running_mean, running_var;
} Statistics;

/* The output: one map of the input and up to four values per channel. */
typedef struct Transform {
    Function function;
    Elements coefficients[4];
    bool unfused;
} Transform;

/* Computes the statistics, and says how the output follows from them. */
typedef Transform BatchNormFormulas(Replay r, Statistics *statistics, const BatchNorm *norm);

BatchNormFormulas cpu_batch_norm_formulas, cudnn_batch_norm_formulas, portable_batch_norm_formulas;

/* The sums of a backward pass, as cuDNN takes them with channels last. */
Reduced cudnn_column_gradient_sums(Replay r, PlannedReduction pairs);

/* The statistics outside training. */
Statistics running_statistics(Replay r, const BatchNorm *norm);
