/* The formulas of attention's backward op, for one query and a block of keys. */
#pragma once

#include "backends/replay/host/attention/online_softmax.h"
#include "ops/attention/backward_plan.h"

#define sum_delta VARIANT(sum_delta)
#define restore_weights VARIANT(restore_weights)
#define differentiate_scores VARIANT(differentiate_scores)

/* The sum of grad_output * output. */
float sum_delta(const AttentionBackwardPlan *plan, const float *grad_output, const float *output,
                int64_t count);

/* Turns the products of the query and the keys into their weights. */
void restore_weights(const AttentionBackwardPlan *plan, ScoreRow row, float scale, float logsumexp);

/* Turns the weights' gradients into the scores'. */
void differentiate_scores(const AttentionBackwardPlan *plan, float *gradients, const float *weights,
                          int64_t count, float delta);
