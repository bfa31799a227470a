/* The plan of a scatter: how the terms that land on one element are combined. */
#pragma once

#include "runtime/plan.h"

/* Beyond the first two, a sum's terms go into partial sums in the value type, and those are added
 * to the element in turn. The kernels are in ATen's native/cuda/. */
typedef enum Grouping {
    GROUPING_SERIAL,   /* one by one, in the source's order */
    GROUPING_REVERSED, /* stands for the unknown order of atomics */
    GROUPING_APART,    /* one partial sum: indexing_backward_kernel_small_stride, in Indexing.cu */
    GROUPING_WARP,     /* one, which a warp takes: indexing_backward_kernel_stride_1 */
    /* One for every 32 positions of the source: embedding_backward_feature_kernel, in Embedding.cu
     */
    GROUPING_WINDOWS,
    GROUPING_TENS, /* one for every ten terms: compute_grad_weight, in EmbeddingBackwardKernel.cu */
} Grouping;

enum { GROUPING_WARP_LANES = 32, GROUPING_WINDOW = 32, GROUPING_TEN = 10 };

typedef struct ScatterPlan {
    tn_dtype accumulator;
    Grouping grouping;
    Fusion fma;        /* without it, a scaled term is rounded to the tensors' dtype */
    int64_t tail;      /* the last columns of a row, which a CPU's scalar code leaves unfused */
    bool rounds_scale; /* to the tensors' dtype */
    bool rounds_mean;  /* likewise its sum and its count, before it divides them */
    bool flushes;      /* as a GPU's atomic addition of floats does to subnormals */
    bool is_portable;
    /* If this is not 0, the imitated kernel races, but only where more terms than this collide. */
    int64_t harmless_terms;
    /* fastAtomicAdd, in KernelUtils.cuh, adds +0 to a 16-bit element's neighbour. That is not
     * modelled, so an input that holds a -0 counts as contended. */
    bool adds_in_pairs;
} ScatterPlan;

TN_BEGIN_DECLS

extern const struct Planner scatter_planner, lookup_planner;
/* It replaces a rule that rests on atomics, where the kernel finds that they cannot race. */
extern const tn_claim *const uncontended_rule;

TN_END_DECLS
