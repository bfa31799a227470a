/* The plan of a GEMM. A convolution's plan holds one too. The libraries that PyTorch calls are
 * closed, so in place of named kernel variants there are the parameters that kernels differ in. */
#pragma once

#include "runtime/machines.h"
#include "runtime/plan.h"

struct Call;
struct EmulationTarget;

typedef enum Tf32 { TF32_OFF, TF32_NEAREST, TF32_TRUNCATED } Tf32;

/* The length of a chain of FMAs on the CPU and in the portable profile. A plan with MOST_SPLITS
 * parts, in multiples of CHAIN, has such chains throughout, however large K is. */
enum { CHAIN = 256 };

typedef struct GemmPlan {
    tn_dtype accumulator;
    Fusion fma;
    Tf32 tf32;
    TensorCore tensor_core; /* a block of 0 means a chain of multiply-adds */

    int split_k;        /* the parts that K is cut into; their sums are added in order */
    int split_multiple; /* a part's length is rounded up to a multiple of this */
    int interleave;     /* if not 0, the parts take turns at runs of this length */
    int short_tile;     /* if not 0, each part starts with its partial K tile, of tiles this long */
    bool rounded_partial_sums, rounded_before_bias;

    /* Not a public field: our own kernels run, also on CUDA, and the NaNs are canonicalised. */
    bool is_portable;
} GemmPlan;

extern const struct Planner gemm_planner;
extern const struct PlanLayout gemm_plan_layout;

/* One chain of FMAs over all of K, or on a CPU a guess at the chains of MKL and oneDNN. */
GemmPlan basic_gemm_plan(const struct EmulationTarget *target, tn_dtype dtype, int64_t k);
GemmPlan portable_gemm_plan(tn_dtype accumulator, int64_t k);

/* Such a tensor core also cuts its running sum to the bits that it keeps of each term. */
static inline bool keeps_short_sums(TensorCore core) {
    return core.fraction_bits < 23;
}

bool has_tf32(const struct EmulationTarget *target);
/* Moves the plan to the GPU's tensor cores, as TF32 if the dtype is float32. */
tn_status plan_tensor_cores(GemmPlan *plan, const struct EmulationTarget *target, tn_dtype dtype);

/* The rule for a CPU whose oneDNN may round the inputs, or NULL if it may not. */
const tn_claim *onednn_rounding_rule(const struct EmulationTarget *target, tn_dtype dtype);

/* The front end asks this where K is 0: whether beta is first rounded to the result's dtype. */
bool rounds_lone_beta(const struct Call *call);
/* _grouped_mm asks this: whether each group's sums are one chain of tensor-core steps, as `mma`'s
 * are, and not a matmul's. */
bool groups_sum_in_one_chain(const struct Call *call, tn_dtype dtype);
