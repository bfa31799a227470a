/* Every rounding here is a GPU kernel's, so no expression may be rearranged. */
#include "backends/replay/host/attention/score_gradients.h"

#include "backends/replay/host/attention/common.h"
#include "functions/exp.h"
#include "functions/support/cuda_math.h"

/* cuDNN reads a log-sum-exp or a delta of -inf as 0, which gives a masked row no gradient. */
static float as_cudnn_reads(float statistic) {
    return statistic == -INFINITY ? 0 : statistic;
}

static float pair_of_products(const float *x, const float *y, int64_t count) {
    const float second = count > 1 ? flushed(flushed(x[1]) * flushed(y[1])) : 0;
    return flushed(fma(flushed(x[0]), flushed(y[0]), second));
}

/* Threads take turns at packs of eight elements. cuDNN's add a pack's products in pairs. */
float sum_delta(const AttentionBackwardPlan *plan, const float *grad_output, const float *output,
                int64_t count) {
    enum { PACK = 8 };
    const bool is_cudnn = plan->variant == GRADIENTS_BY_CUDNN,
               by_pairs = plan->variant == GRADIENTS_BY_EFFICIENT;
    float sums[MOST_DELTA_THREADS] = {0};
    for (int64_t i = 0; i < count; i += is_cudnn ? 2 : 1) {
        float *sum = &sums[i / PACK % plan->delta_threads];
        *sum = is_cudnn ? flushed(*sum + pair_of_products(grad_output + i, output + i, count - i))
                        : fma(grad_output[i], output[i], *sum);
    }
    for (int64_t half = plan->delta_threads / 2; half > 0; half /= 2)
        for (int64_t t = 0; t < half; t++) {
            const float sum = by_pairs ? sums[2 * t] + sums[2 * t + 1] : sums[t] + sums[t + half];
            sums[t] = is_cudnn ? flushed(sum) : sum;
        }
    return is_cudnn ? as_cudnn_reads(sums[0]) : sums[0];
}

static void hide_future(ScoreRow row) {
    for (int64_t j = row.visible; j < row.count; j++)
        row.scores[j] = -INFINITY;
}

static void restore_as_cudnn(MathLibrary library, ScoreRow row, float scale, float logsumexp) {
    float *x = row.scores;
    logsumexp = as_cudnn_reads(logsumexp);
    for (int64_t j = 0; j < row.visible; j++)
        x[j] = log2_e * (row.bias ? fma(x[j], scale, row.bias[j]) - logsumexp
                                  : fma(x[j], scale, -logsumexp));
    hide_future(row);
    take_exp2(library, true, x, row.count);
}

/* PyTorch's FlashAttention takes no bias. A plan of the caller's may bring one here. */
static void restore_as_flash(MathLibrary library, ScoreRow row, float scale, float logsumexp) {
    const float factor = (float)((double)scale * M_LOG2E), /* audit: deliberate */
        shift = logsumexp == -INFINITY ? 0 : logsumexp * log2_e;
    float *x = row.scores;
    hide_future(row);
    for (int64_t j = 0; j < row.count; j++)
        x[j] = x[j] * factor - (row.bias ? shift - row.bias[j] * log2_e : shift);
    take_exp2(library, false, x, row.count);
}

static void restore_as_efficient(MathLibrary library, ScoreRow row, float scale, float logsumexp) {
    float *x = row.scores;
    for (int64_t j = 0; j < row.visible; j++)
        x[j] = row.bias ? x[j] * scale + row.bias[j] : x[j] * scale;
    hide_future(row);
    for (int64_t j = 0; j < row.count; j++)
        x[j] -= logsumexp;
    MATH_ROUTINE(exp)(library, (MathBatch){x, x, .count = row.count});
}

void restore_weights(const AttentionBackwardPlan *plan, ScoreRow row, float scale,
                     float logsumexp) {
    (plan->variant == GRADIENTS_BY_FLASH ? restore_as_flash
     : plan->variant == GRADIENTS_BY_EFFICIENT
         ? restore_as_efficient
         : restore_as_cudnn)(plan->math_function, row, scale, logsumexp);
}

void differentiate_scores(const AttentionBackwardPlan *plan, float *gradients, const float *weights,
                          int64_t count, float delta) {
    if (plan->variant == GRADIENTS_BY_CUDNN)
        for (int64_t j = 0; j < count; j++)
            gradients[j] = flushed(flushed(flushed(gradients[j]) - delta) * weights[j]);
    else
        for (int64_t j = 0; j < count; j++)
            gradients[j] = (gradients[j] - delta) * weights[j];
}
