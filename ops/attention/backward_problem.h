/* The gradients of fused attention, as kernels see them. With P for the weights:
 *
 *     P  = exp(scale * query @ key^T + bias - logsumexp)
 *     dS = P * (grad_output @ value^T - delta),  where delta = sum(grad_output * output, -1)
 *
 * The value's gradient is P^T @ grad_output, the key's scale * dS^T @ query, the query's
 * scale * dS @ key, and the bias's dS. */
#pragma once

#include "ops/attention/problem.h"

typedef enum AttentionGradient { OF_QUERY, OF_KEY, OF_VALUE, OF_MASK, GRADIENTS } AttentionGradient;

/* Of the queries or keys that Tenon's own kernels take at a time. */
enum { GRADIENT_TILE = 64 };

/* Tenon's own kernels, whose backend is none, need no output, log-sum-exp or delta. They take a
 * gradient for each query head, and a float32 one for the mask, which starts as zeros. */
typedef struct AttentionBackward {
    Attention forward; /* with its output and its log-sum-exp filled in */
    Heads grad_output;
    Heads delta; /* one float32 column, or no data if the kernel is to compute it */
    /* Of the inputs' dtype. Where the key's or the value's has fewer heads than the query, the
     * kernel adds up those that share one. The mask's is not broadcast, and may have no data. */
    Heads gradients[GRADIENTS];
} AttentionBackward;

static inline int64_t widest_head(const Attention *attention) {
    return max_i64(attention->head_size, attention->value_size);
}
