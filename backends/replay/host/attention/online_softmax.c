/* Every rounding here is a GPU kernel's, so no expression may be rearranged. ops/attention/plan.h
 * names the sources. */
#include "backends/replay/host/attention/online_softmax.h"

#include "backends/replay/host/attention/common.h"
#include "backends/replay/host/attention/cpu_softmax.h"
#include "functions/exp.h"
#include "functions/support/cuda_log.h"

static const float ln_2 = (float)M_LN2;

static bool is_cudnn(const Softmax *softmax) {
    const AttentionVariant variant = softmax->plan->variant;
    return variant == ATTENTION_CUDNN || variant == ATTENTION_CUDNN_DECODING ||
           variant == ATTENTION_CUDNN_SLICED;
}

static bool is_flash(const Softmax *softmax) {
    return softmax->plan->variant == ATTENTION_FLASH;
}

static bool is_cpu(const Softmax *softmax) {
    return softmax->plan->variant == ATTENTION_CPU;
}

static bool has_cuda_math(const Softmax *softmax) {
    return softmax->plan->math_function == MATH_CUDA;
}

Softmax softmax_for(const AttentionPlan *plan, const Attention *attention) {
    const bool scales_first = attention->bias.data || (plan->variant != ATTENTION_CUDNN &&
                                                       plan->variant != ATTENTION_FLASH);
    const float scale = scales_first ? 1 : (float)attention->scale;
    const float in_double = (float)((double)scale * M_LOG2E); /* audit: deliberate */
    return (Softmax){plan, attention, scales_first, scale,
                     plan->variant == ATTENTION_FLASH ? in_double : scale * log2_e};
}

static float exp2_of(const Softmax *softmax, float x) {
    take_exp2(softmax->plan->math_function, is_cudnn(softmax), &x, 1);
    return x;
}

static float exp_of(const Softmax *softmax, float x) {
    MATH_ROUTINE(exp)(softmax->plan->math_function, (MathBatch){&x, &x, .count = 1});
    return x;
}

static float log_of(const Softmax *softmax, float x) {
    return has_cuda_math(softmax) ? simulated_log(x)
                                  : (float)log((double)x); /* audit: deliberate */
}

/* What __logf multiplies by log(2). */
static float fast_log2_of(const Softmax *softmax, float x) {
    const bool is_approximate = has_cuda_math(softmax) && x >= FLT_MIN && x < INFINITY;
    return is_approximate ? special_log2(x) : (float)log2((double)x); /* audit: deliberate */
}

static void scale_first(const Softmax *softmax, ScoreRow row) {
    const float scale = (float)softmax->attention->scale;
    const bool fused = softmax->plan->variant != ATTENTION_EFFICIENT;
    for (int64_t j = 0; j < row.visible; j++)
        row.scores[j] = row.bias ? multiply_add(fused, row.scores[j], scale, row.bias[j])
                                 : row.scores[j] * scale;
}

/* A GPU's maximum passes over NaN. */
static float largest_of(const float *x, int64_t count) {
    float lanes[8] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY,
                      -INFINITY, -INFINITY, -INFINITY, -INFINITY};
    for (int64_t j = 0; j < count; j += 8)
        for (int lane = 0; lane < 8; lane++)
            lanes[lane] = x[j + lane] > lanes[lane] ? x[j + lane] : lanes[lane];
    for (int lane = 1; lane < 8; lane++)
        lanes[0] = lanes[lane] > lanes[0] ? lanes[lane] : lanes[0];
    return lanes[0];
}

/* Of every eight weights, each thread of a quad has two neighbours. */
static void add_to_quad(float *sums, const float *weights, int64_t count) {
    for (int64_t j = 0; j < count; j += 2 * (int64_t)QUAD)
        for (int64_t t = 0; t < QUAD; t++)
            sums[t] = sums[t] + weights[j + 2 * t] + weights[j + 2 * t + 1];
}

static float quad_total(const float *sums) {
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* On the GPU the warps' sums arrive in any order. This one fitted an H100's results best. */
static void add_warps_weights(float *sums, float factor, const float *weights, int64_t count) {
    float warps[WARPS][QUAD] = {{0}};
    for (int64_t j = 0; j < count; j += WARP_KEYS)
        add_to_quad(warps[j / WARP_KEYS % WARPS], weights + j, min_i64(WARP_KEYS, count - j));
    for (int t = 0; t < QUAD; t++)
        sums[t] = fma(factor, sums[t], warps[0][t] + ((warps[1][t] + warps[2][t]) + warps[3][t]));
}

static void add_weights(const Softmax *softmax, float *sums, float factor, float *weights,
                        int64_t count) {
    float fresh[QUAD] = {0};
    switch (softmax->plan->variant) {
    case ATTENTION_CUDNN:
    case ATTENTION_CUDNN_DECODING:
        add_to_quad(fresh, weights, count);
        for (int t = 0; t < QUAD; t++)
            sums[t] = fma(factor, sums[t], fresh[t]);
        break;
    case ATTENTION_CPU:
    case ATTENTION_INVARIANT: break; /* these have files of their own */
    case ATTENTION_CUDNN_SLICED: add_warps_weights(sums, factor, weights, count); break;
    case ATTENTION_FLASH:
        for (int64_t t = 0; t < QUAD; t++)
            sums[t] = fma(sums[t], factor, weights[2 * t]) + weights[2 * t + 1];
        add_to_quad(sums, weights + 8, count - 8);
        break;
    case ATTENTION_EFFICIENT:
        sums[0] *= factor;
        for (int64_t j = 0; j < count; j += WARP_KEYS) {
            memset(fresh, 0, sizeof fresh);
            add_to_quad(fresh, weights + j, min_i64(WARP_KEYS, count - j));
            sums[0] += quad_total(fresh);
        }
        break;
    }
}

float weigh_block(const Softmax *softmax, Progress *progress, ScoreRow row) {
    const int64_t padded = round_up(row.count, 8);
    const float c = softmax->to_exponent, before = progress->largest;
    float *x = row.scores;
    if (softmax->scales_first) scale_first(softmax, row);
    for (int64_t j = row.visible; j < padded; j++)
        x[j] = -INFINITY;
    if (is_cpu(softmax)) return weigh_block_as_cpu(softmax, progress, x, row.count);

    const float in_block = largest_of(x, padded);
    progress->largest = fmax(before, is_flash(softmax) ? in_block : in_block * c);
    const float largest = progress->largest == -INFINITY ? 0 : progress->largest,
                unit = is_flash(softmax) ? c : 1, shift = largest * unit;
    /* Flash guards against a largest score of -inf only where it masks. */
    const bool is_guarded = !is_flash(softmax) || row.bias || row.visible < row.count;
    const float fall = before - (is_guarded ? largest : progress->largest),
                factor = progress->visited++ ? exp2_of(softmax, fall * unit) : 0;
    for (int64_t j = 0; j < padded; j++)
        x[j] = x[j] * c - shift;
    take_exp2(softmax->plan->math_function, is_cudnn(softmax), x, padded);
    add_weights(softmax, progress->sums, factor, x, padded);
    return factor;
}

void rescale(const Softmax *softmax, float *values, float factor) {
    const int64_t count = softmax->attention->value_size;
    if (is_cudnn(softmax))
        for (int64_t i = 0; i < count; i++)
            values[i] = flushed(flushed(values[i]) * factor);
    else
        for (int64_t i = 0; i < count; i++)
            values[i] *= factor;
}

static void divide(const Softmax *softmax, float *values, float total) {
    const bool is_approximate =
        is_cudnn(softmax) && has_cuda_math(softmax) && total >= FLT_MIN && total < 0x1p126F;
    if (softmax->plan->reciprocal)
        rescale(softmax, values, is_approximate ? special_reciprocal(total) : 1 / total);
    else
        for (int64_t i = 0; i < softmax->attention->value_size; i++)
            values[i] /= total;
}

static float total_of(const Softmax *softmax, const Progress *progress) {
    const float *sums = progress->sums;
    return is_flash(softmax) ? (sums[0] + sums[2]) + (sums[1] + sums[3]) : quad_total(sums);
}

/* MemoryEfficientAttentionNormalize, in epilogue_rescale_output.h. */
void add_block_values(const Softmax *softmax, Progress *progress, const float *block, float factor,
                      bool normalises) {
    const float total = total_of(softmax, progress),
                alpha = normalises && total != 0 ? 1 / total : 1;
    float *values = progress->values;
    for (int64_t i = 0; i < softmax->attention->value_size; i++)
        values[i] = normalises ? fma(alpha, block[i], alpha * factor * values[i])
                               : fma(factor, values[i], block[i]);
    progress->is_normalised = normalises;
}

/* Normalises the values of a split that stands alone, and returns its log-sum-exp. */
static float finish_split(const Softmax *softmax, Progress *split, float if_empty) {
    const float total = total_of(softmax, split), largest = split->largest;
    if (total == 0 || (is_flash(softmax) && is_nan(total))) return if_empty;
    if (!split->is_normalised) divide(softmax, split->values, total);
    if (is_cpu(softmax)) return largest + log(total);
    if (softmax->plan->variant == ATTENTION_EFFICIENT)
        return largest / log2_e + log_of(softmax, total);
    if (is_flash(softmax)) return fma(largest, softmax->scale, fast_log2_of(softmax, total) * ln_2);
    if (softmax->plan->variant == ATTENTION_CUDNN)
        return fma(largest, ln_2, fast_log2_of(softmax, total) * ln_2);
    return fma(fast_log2_of(softmax, total), ln_2, largest * ln_2);
}

/* combine_attn_seqk_parallel. A block of 128 threads takes several rows, by the head size. */
static float merge_normalised(const Softmax *softmax, Progress *splits, int64_t count) {
    const int64_t size = softmax->attention->value_size,
                  kernel_size = round_up(size, size <= 128 ? 32 : 64),
                  threads = kernel_size % 128 == 0  ? 32
                            : kernel_size % 64 == 0 ? 16
                                                    : 8;
    float largest = -INFINITY, sums[32] = {0};
    for (int64_t i = 0; i < count; i++) {
        splits[i].largest = finish_split(softmax, &splits[i], -INFINITY);
        largest = fmax(largest, splits[i].largest);
    }
    if (largest == -INFINITY) largest = 0;
    for (int64_t i = 0; i < count; i++)
        sums[i % threads] += exp_of(softmax, splits[i].largest - largest);
    for (int64_t half = threads / 2; half > 0; half /= 2)
        for (int64_t t = 0; t < half; t++)
            sums[t] += sums[t + half];
    const float logsumexp = sums[0] > 0 ? log_of(softmax, sums[0]) + largest : INFINITY;
    float *merged = splits[0].values;
    for (int64_t i = 0; i < count; i++) {
        const float weight = exp_of(softmax, splits[i].largest - logsumexp);
        for (int64_t j = 0; j < size; j++)
            merged[j] = fma(weight, splits[i].values[j], i ? merged[j] : 0);
    }
    return logsumexp;
}

/* cuDNN's lean_reduction_kernel, which is an online softmax over the splits. */
static float merge_unnormalised(const Softmax *softmax, Progress *splits, int64_t count) {
    float largest = -INFINITY, total = 0, *merged = splits[0].values;
    for (int64_t i = 0; i < count; i++) {
        const float own = splits[i].largest * ln_2, before = largest;
        largest = fmax(before, own);
        const float shift = largest == -INFINITY ? 0 : largest,
                    factor = exp2_of(softmax, (before - shift) * log2_e),
                    weight = exp2_of(softmax, (own - shift) * log2_e);
        total = fma(total, factor, weight * total_of(softmax, &splits[i]));
        for (int64_t j = 0; j < softmax->attention->value_size; j++)
            merged[j] =
                flushed(fma(i ? merged[j] : 0, factor, flushed(weight * splits[i].values[j])));
    }
    if (total == 0) return -INFINITY;
    divide(softmax, splits[0].values, total);
    return fma(fast_log2_of(softmax, total), ln_2, largest);
}

void merge_warps(float *values, int64_t width) {
    for (int64_t half = WARPS / 2 * width; half >= width; half /= 2)
        for (int64_t i = 0; i < half; i++)
            values[i] = flushed((0 + flushed(values[i])) + flushed(values[i + half]));
}

float finish_query(const Softmax *softmax, Progress *splits, int64_t count) {
    if (count > 1)
        return (is_flash(softmax) || is_cpu(softmax) ? merge_normalised
                                                     : merge_unnormalised)(softmax, splits, count);
    return finish_split(softmax, splits,
                        is_cudnn(softmax)   ? -INFINITY
                        : is_flash(softmax) ? INFINITY
                                            : 0);
}
