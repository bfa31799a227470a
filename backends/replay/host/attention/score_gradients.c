/* Every rounding here is a GPU kernel's, so no expression may be rearranged. */
#include "backends/replay/host/attention/score_gradients.h"

#include "backends/replay/host/attention/common.h"
#include "functions/exp.h"
#include "functions/support/cuda_math.h"

/* Threads take turns at packs of eight elements. cuDNN's add a pack's products in pairs. */
float sum_delta(const AttentionBackwardPlan *plan, const float *grad_output, const float *output,
                int64_t count) {
    enum { PACK = 8 };
    const int threads = plan->delta_threads;
    float sums[MOST_DELTA_THREADS] = {0};
    for (int64_t i = 0; i < count; i++) {
        float *sum = &sums[i / PACK % threads];
        if (plan->variant == GRADIENTS_BY_CUDNN && i + 1 < count) {
            *sum += fma(grad_output[i], output[i], grad_output[i + 1] * output[i + 1]);
            i++;
        } else {
            *sum = fma(grad_output[i], output[i], *sum);
        }
    }
    const bool by_pairs = plan->variant == GRADIENTS_BY_EFFICIENT;
    for (int64_t half = threads / 2; half > 0; half /= 2)
        for (int64_t t = 0; t < half; t++)
            sums[t] = by_pairs ? sums[2 * t] + sums[2 * t + 1] : sums[t] + sums[t + half];
    return sums[0];
}

static void hide_future(ScoreRow row) {
    for (int64_t j = row.visible; j < row.count; j++)
        row.scores[j] = -INFINITY;
}

static void restore_as_cudnn(MathLibrary library, ScoreRow row, float scale, float logsumexp) {
    float *x = row.scores;
    if (logsumexp == -INFINITY) logsumexp = 0; /* a row that is all masked */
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
            gradients[j] = flushed(flushed(flushed(gradients[j]) - flushed(delta)) * weights[j]);
    else
        for (int64_t j = 0; j < count; j++)
            gradients[j] = (gradients[j] - delta) * weights[j];
}
