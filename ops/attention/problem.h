/* Fused attention, as kernels see it: output = softmax(scale * query @ key^T + bias) @ value. */
#pragma once

#include "ops/attention/backends.h"
#include "runtime/dtype.h"

/* A tensor of [batch, heads, rows, columns]. Strides count elements, and broadcast with 0. */
typedef struct Heads {
    char *data;
    tn_dtype dtype;
    int64_t count; /* of heads; neighbouring query heads share one of the key's or the value's */
    int64_t batch_stride, head_stride, row_stride, column_stride;
} Heads;

typedef struct Attention {
    AttentionBackend backend;                            /* the one that is imitated, or none */
    int64_t batch, queries, keys, head_size, value_size; /* none is 0 */
    Heads query, key, value, output;                     /* of one dtype */
    Heads bias;      /* no data where it is absent; bool only if nothing is imitated */
    char *logsumexp; /* dense [batch, heads, queries] in the dtype's value type, or NULL */
    double scale;
    bool is_causal; /* query i sees keys 0 to i */
} Attention;

/* `head` is one of the query's. */
static inline char *row_address(const Attention *attention, const Heads *heads, int64_t sample,
                                int64_t head, int64_t row) {
    const int64_t own_head = head / (attention->query.count / heads->count);
    return heads->data +
           dtype_size(heads->dtype) * (sample * heads->batch_stride +
                                       own_head * heads->head_stride + row * heads->row_stride);
}
