/* The invariant profile's attention in 16 bits (docs/invariant.md): its sizes, and what it makes of
 * a scale and a mask. C and CUDA both compile this.
 *
 * A query's keys are cut into blocks from the first that it is shown. Each block has a softmax of
 * its own, and the blocks are merged in order. So a kernel may share them among thread blocks in
 * any way, and a block that is all hidden changes nothing. */
#pragma once

#include "ops/attention/problem.h"

#include <float.h>
#include <math.h>

enum {
    INVARIANT_KEY_BLOCK = 128,
    /* Pairs of a block's weights go to so many partial sums in turn, which are added by halves. */
    WEIGHT_LANES = 16,
};

/* How many neighbouring query heads share both their keys and their values. */
static inline int shared_heads(const Attention *attention) {
    const int64_t for_keys = attention->query.count / attention->key.count,
                  for_values = attention->query.count / attention->value.count;
    int64_t heads = min_i64(for_keys, for_values);
    while (for_keys % heads || for_values % heads)
        heads--;
    return (int)heads;
}

/* Scores become exponents of 2. */
static inline float exponent_scale(double scale) {
    return (float)(scale * M_LOG2E); /* audit: deliberate */
}

/* An additive mask hides the keys whose entries are below this, in a row whose largest is `top`.
 * So -inf hides a key, and so do finfo.min and -10000 unless they fill the row. */
FORMULA float lowest_shown(float top) {
    return fmaxf(top - 8192, -FLT_MAX);
}

/* With a bias of 0 this is score * scale, as it is for a key that no additive mask touches. */
FORMULA float biased_exponent(float score, float scale, float bias) {
    const float in_base_2 = bias * (float)M_LOG2E;
    return fmaf(score, scale, in_base_2 < -FLT_MAX ? -FLT_MAX : in_base_2);
}
