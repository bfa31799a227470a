/* What invariant attention and its gradients make of one query's row of the mask. */
#pragma once

#include "backends/replay/host/attention/common.h"
#include "ops/attention/problem.h"

#define read_biases VARIANT(read_biases)
#define find_shown_keys VARIANT(find_shown_keys)

/* As an additive mask, whatever its dtype. */
void read_biases(float *biases, const Attention *attention, int64_t sample, int64_t head,
                 int64_t query, int64_t first, int64_t count);

typedef struct ShownKeys {
    int64_t first, end; /* with `first` beyond `end` if there are none */
    float lowest_bias;  /* a key between those is hidden if its bias is less */
} ShownKeys;

ShownKeys find_shown_keys(const Attention *attention, int64_t sample, int64_t head, int64_t query);
