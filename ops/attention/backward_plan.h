/* The plan of fused attention's backward op.
 *
 * A thread block takes a block of keys through the blocks of queries. It keeps the gradients of
 * its keys and values to itself, and adds to those of the queries, as the other thread blocks do.
 */
#pragma once

#include "ops/attention/plan.h"

typedef enum AttentionBackwardVariant {
    GRADIENTS_BY_CUDNN,     /* closed, and fitted to its results */
    GRADIENTS_BY_FLASH,     /* FlashAttention-2's flash_bwd_kernel.h */
    GRADIENTS_BY_EFFICIENT, /* ATen's transformers/cuda/mem_eff_attention/kernel_backward.h */
    GRADIENTS_INVARIANT,    /* Tenon's own, with no sum shared: backends/replay/gradient_tiles.h */
} AttentionBackwardVariant;

typedef struct AttentionBackwardPlan {
    AttentionBackwardVariant variant;
    TensorCore tensor_core;
    int key_block;
    bool rounds_weights; /* and the scores' gradients */
    MathLibrary math_function;
    int splits; /* the thread blocks, which take turns at the blocks of keys */

    /* The rest are not public fields. */
    int query_block;
    int delta_threads;       /* that share a row's sum of grad_output * output */
    bool keeps_splits_apart; /* each has its own sum for the query's gradient, with no atomics */
} AttentionBackwardPlan;

enum { MOST_DELTA_THREADS = 32 };

extern const struct Planner attention_backward_planner;

/* Whether Tenon's own kernels for tensor cores take the call, whose heads are at most this wide. */
bool differentiates_in_tiles(const struct Call *call, tn_dtype dtype, int64_t head_size);

/* Fails if a caller's plan has changed more of the invariant one than its tensor core. */
tn_status check_tiled_plan(const AttentionBackwardPlan *plan);
