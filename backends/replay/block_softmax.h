/* The softmax of invariant attention (ops/attention/invariant.h), which the GPU's kernels and the
 * simulator both compile. No expression here may be rearranged. */
#pragma once

#include "ops/attention/invariant.h"

#ifdef __CUDACC__
#define SOFTMAX_FORMULA static __device__ __forceinline__
#else
#include "backends/replay/special_unit.h"
#define SOFTMAX_FORMULA FORMULA
#endif

SOFTMAX_FORMULA float approximate_exp2(float x) {
#ifdef __CUDACC__
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#else
    const float power = special_exp2(x);
    return x != x ? x : power;
#endif
}

/* For 0, NaN, and numbers from 1 up. */
SOFTMAX_FORMULA float approximate_log2(float x) {
#ifdef __CUDACC__
    asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#else
    return x >= 1 ? special_log2(x) : x - INFINITY;
#endif
}

/* Where every exponent is -inf, the weights must come out as 0 and not as NaN. */
SOFTMAX_FORMULA float weight_of(float exponent, float largest) {
    return approximate_exp2(exponent - (largest == -INFINITY ? 0 : largest));
}

/* Of some keys: their largest exponent, and the sum of their weights relative to that one. */
typedef struct Tally {
    float largest, weights;
} Tally;

SOFTMAX_FORMULA Tally empty_tally(void) {
    const Tally tally = {-INFINITY, 0};
    return tally;
}

/* What brings the sums so far, and a new block's, to their common largest exponent. */
typedef struct Rescaling {
    float so_far, block;
} Rescaling;

SOFTMAX_FORMULA float rescaled(Rescaling factors, float so_far) {
    return so_far * factors.so_far;
}

SOFTMAX_FORMULA float with_block(Rescaling factors, float rescaled_so_far, float block) {
    return fmaf(block, factors.block, rescaled_so_far);
}

SOFTMAX_FORMULA float merged_sum(Rescaling factors, float so_far, float block) {
    return with_block(factors, rescaled(factors, so_far), block);
}

SOFTMAX_FORMULA Rescaling merge_tally(Tally *so_far, Tally block) {
    const float largest = fmaxf(so_far->largest, block.largest);
    const Rescaling factors = {weight_of(so_far->largest, largest),
                               weight_of(block.largest, largest)};
    so_far->largest = largest;
    so_far->weights = merged_sum(factors, so_far->weights, block.weights);
    return factors;
}

/* A query that is shown no key gives zeros. */
SOFTMAX_FORMULA float normaliser_of(Tally tally) {
    return tally.weights == 0 ? 0 : 1 / tally.weights;
}

/* A hidden block turns a sum of -0 into +0, so every such sum ends as +0. */
SOFTMAX_FORMULA float normalised(float sum, float normaliser) {
    return fmaf(sum, normaliser, 0);
}

SOFTMAX_FORMULA float logsumexp_of(Tally tally) {
    return (tally.largest + approximate_log2(tally.weights)) * (float)M_LN2;
}
