/* The plan of fused attention, and the choices among Tenon's own ways to run attention.
 *
 * A fused kernel visits the keys a block at a time. For each query it keeps the largest score so
 * far, the sum of the weights and the weighted sum of the values, and it rescales both sums when
 * the largest score grows. */
#pragma once

#include "ops/attention/backends.h"
#include "runtime/machines.h"
#include "runtime/plan.h"

struct Call;
struct EmulationTarget;

/* The kernels differ in where they scale the scores, and in how they add up the weights. */
typedef enum AttentionVariant {
    ATTENTION_CUDNN,          /* cudnn-frontend's generated/sdpa/sm90/prefill */
    ATTENTION_CUDNN_DECODING, /* closed: for one query and few keys */
    ATTENTION_CUDNN_SLICED,   /* the same for more keys, which four warps share in runs of 32 */
    ATTENTION_FLASH,          /* FlashAttention-2's flash_fwd_kernel.h and softmax.h */
    ATTENTION_EFFICIENT,      /* ATen's transformers/cuda/mem_eff_attention/kernel_forward.h */
    ATTENTION_CPU,            /* ATen's cpu/FlashAttentionKernel.cpp */
    ATTENTION_INVARIANT,      /* our own, in invariant.h */
} AttentionVariant;

enum { MOST_BLOCK_KEYS = 512 };

typedef struct AttentionPlan {
    AttentionVariant variant;
    /* For both matmuls. A float32 product is made of three TF32 ones. */
    TensorCore tensor_core;
    int chain; /* without a tensor core: the most FMAs in a sum from zero, or 0 for one chain */
    int key_block;
    bool falls; /* the last block comes first */
    bool rounds_weights;
    MathLibrary math_function; /* on a GPU's variant, any but CUDA's means correctly rounded */
    bool reciprocal;

    int splits;     /* split-KV: the blocks are shared among this many partial results */
    int interleave; /* if not 0, the splits take turns at runs of this many keys, in whole blocks */

    /* The rest are not public fields. Causal kernels skip the keys that a whole tile of this many
     * queries is blind to, which matters only where a value is not finite. */
    int query_tile;
    bool has_avx512; /* the CPU's variant sums the weights in 16 lanes, and not in 8 */
} AttentionPlan;

extern const struct Planner attention_planner;

TensorCore attention_tensor_core(const struct EmulationTarget *target, tn_dtype dtype);

/* Whether the call goes to the device's own kernels, which follow no plan. */
bool has_native_attention(const struct Call *call);

/* Whether inputs of `dtype` take the arithmetic of invariant.h, and not the portable profile's. */
bool has_invariant_attention(const struct Call *call, tn_dtype dtype);

/* The dtype of the composite's scores and weights, for inputs of `dtype`. */
tn_dtype attention_dtype(const struct Call *call, tn_dtype dtype);

/* Whether the matmuls among attention's parts may take float32 as TF32. */
bool attends_in_tf32(const struct Call *call);

/* Whether a row's sums start at its first unmasked key, so that left padding changes no bit. */
bool skips_leading_masked_keys(const struct Call *call);

/* Whether the call's device runs this backend as one kernel. If not, the composite stands in. */
bool fuses_attention(const struct Call *call, AttentionBackend backend);
