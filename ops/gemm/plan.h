/* The plan of a GEMM. A convolution's plan holds one too. The libraries that PyTorch calls are
 * closed, so in place of named kernel variants there are the parameters that kernels differ in. */
#pragma once

#include "runtime/machines.h"
#include "runtime/plan.h"

struct Call;
struct EmulationTarget;

typedef enum Tf32 { TF32_OFF, TF32_NEAREST, TF32_TRUNCATED, TF32_TIES_AWAY } Tf32;

/* How partial sums are added up. */
typedef enum PartMerge {
    PARTS_IN_TURN,
    PARTS_REVERSED,
    PARTS_LAST_FIRST, /* the last part, and then the others in turn */
    PARTS_FOLDED,     /* the same, once the upper half of the others is added to the lower */
    PARTS_BY_HALVES,  /* the upper half to the lower, as if their number were a power of two */
    PARTS_LAST_PAIRS, /* neighbours, then neighbouring pairs and so on, counting from the last */
    PARTS_IN_FOURS,   /* reduce_1Block_kernel: to 128 in turn, 32 by halves, 4 and 1 in turn */
} PartMerge;

typedef enum PartialSums {
    PARTIALS_WIDE,
    PARTIALS_ROUNDED, /* each is stored in the result's dtype */
    PARTIALS_RUNNING, /* serial split-K: each slice updates the result itself */
} PartialSums;

typedef enum AlphaPlace {
    ALPHA_FUSED, /* fma(alpha, sum, beta * addend) */
    ALPHA_APART, /* fma(beta, addend, alpha * sum) */
    ALPHA_LEFT,  /* the same, but it scales the elements of a */
    ALPHA_RIGHT, /* or of b */
} AlphaPlace;

typedef enum BiasPlace {
    BIAS_BEFORE_ROUNDING,
    BIAS_AFTER_ROUNDING,
    BIAS_FIRST, /* the first chain starts from it */
} BiasPlace;

/* The length of a chain of FMAs on the CPU and in the portable profile. A plan with MOST_SPLITS
 * parts, in multiples of CHAIN, has such chains throughout, however large K is. */
enum { CHAIN = 256 };

typedef struct GemmPlan {
    tn_dtype accumulator;
    Fusion fma;
    Tf32 tf32;
    TensorCore tensor_core; /* a block of 0 means a chain of multiply-adds */

    /* K is cut into slices, as among a GPU's thread blocks. */
    int split_k;
    int split_multiple; /* a slice's length is rounded up to a multiple of this */
    bool is_balanced;   /* as in stream-K, the first slices are one such multiple shorter */
    int interleave;     /* if not 0, the slices take turns at runs of this length */
    int short_tile;     /* if not 0, a slice starts with its partial K tile, of tiles this long */
    PartMerge slice_merge;
    PartialSums partial_sums;

    /* A slice is cut into lanes, as among a block's threads or warps. */
    int lanes;
    int lane_run; /* if not 0, the lanes take turns at runs of this length */
    PartMerge lane_merge;
    int chain;  /* if not 0, a lane is cut into chains of this length, which are added in turn */
    int chains; /* if not 0, only so many, which take turns at runs of that length */

    AlphaPlace alpha;
    BiasPlace bias;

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
/* Whether _grouped_mm may give all its groups to one kernel. */
bool multiplies_groups_at_once(const struct Call *call, tn_dtype dtype);
/* Whether it has a kernel that reads the groups' ends on the device. */
bool reads_ends_on_device(const struct Call *call, tn_dtype dtype);

/* _grouped_mm asks this: whether each group's sums are one chain of tensor-core steps, as `mma`'s
 * are, and not a matmul's. */
bool groups_sum_in_one_chain(const struct Call *call, tn_dtype dtype);
