/* What the ops that multiply matrices share. */
#pragma once

#include "ops/samples.h"

/* beta * addend + alpha * (a @ b), with operands of any rank and strides. */
typedef struct Matmul {
    View a, b;
    const tn_tensor *addend; /* or NULL */
    double alpha, beta;
    bool is_mma;
    bool is_int8;
    bool is_mixed;           /* b may have another dtype than a: see multiplies_mixed_dtypes */
    bool streams_b;          /* a kernel of FAMILY_MIXED_GEMM runs: see streams_narrow_weight */
    const tn_tensor *scales; /* for such a kernel, one for each column; or NULL */
    const View *into; /* a dense temporary of the product's shape, or NULL for the call's result */
} Matmul;

/* Broadcasts the operands as torch.matmul does, and launches a GEMM. */
tn_status run_matmul(Call *call, Matmul matmul);

/* a @ b for 16-bit operands, with its sums left in float32. It is `mma`, starting from zeros. */
tn_status multiply_into_float32(Call *call, tn_tensor **out, const View *a, const View *b);

extern const tn_workload_shape_info gemm_shape, batched_gemm_shape;
/* Each element of the result is a sum as long as a row of the left operand. */
tn_cost gemm_cost(const FinishedCall *call, const tn_tensor *left);
/* M, K and N. */
Shape sample_gemm_sizes(const Sampler *s);
