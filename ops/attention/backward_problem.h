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

typedef struct AttentionBackward {
    Attention forward; /* with its output and its log-sum-exp filled in */
    Heads grad_output;
    Heads delta; /* one float32 column, or no data if the kernel is to compute it */
    /* Of the inputs' dtype. Where the key's or the value's has fewer heads than the query, the
     * kernel adds up those that share one. The mask's is not broadcast, and may have no data. */
    Heads gradients[GRADIENTS];
} AttentionBackward;
