/* GEMMs that follow a plan: which micro-kernel multiplies, and where alpha and the addend come in.
 */
#include "backends/cpu/gemm/operands.h"
#include "backends/replay/host/executor.h"
#include "backends/replay/host/gemm/micro_kernels.h"
#include "backends/replay/host/gemm/tiles.h"
#include "backends/replay/host/gpu_nans.h"
#include "backends/replay/predicates.h"

/* Whether the plan's slices are exactly the blocks of K that a packed GEMM takes anyway. */
static bool is_plain_chains(const GemmPlan *plan, int64_t k) {
    _Static_assert((int)CHAIN == (int)K_BLOCK, "a packed GEMM adds its sums once for each K_BLOCK");
    const bool are_chains = plan->split_multiple == CHAIN &&
                            (plan->split_k == MOST_SPLITS || (int64_t)plan->split_k * CHAIN >= k) &&
                            !plan->interleave && !plan->short_tile && !plan->is_balanced &&
                            plan->slice_merge == PARTS_IN_TURN && plan->lanes == 1 && !plan->chain;
    return are_chains && !plan->tensor_core.block && plan->tf32 == TF32_OFF &&
           plan->fma & FUSES_SUMS && plan->accumulator == VALUE_DTYPE &&
           plan->partial_sums == PARTIALS_WIDE && plan->bias != BIAS_AFTER_ROUNDING;
}

static tn_status multiply_plain_chains(Launch *launch, const PackedGemm *matmul) {
#if VECTOR_FUSES
    return multiply_natively(launch, matmul);
#else
    return multiply_packed(launch, matmul, (MicroKernel){.multiply = multiply_in_new_chain});
#endif
}

static MicroKernel micro_kernel_of(const GemmPlan *plan, tn_dtype a_dtype, tn_dtype b_dtype) {
    MicroKernel kernel = {multiply_in_chain, plan, a_dtype, .b_dtype = b_dtype};
#ifdef VALUE_FLOAT32
    const bool fits_core =
        dtype_size(a_dtype) <= 2 || (a_dtype == TN_FLOAT32 && plan->tf32 != TF32_OFF);
    if (plan->tensor_core.block && fits_core && plan->accumulator == TN_FLOAT32)
        kernel.multiply = multiply_in_blocks;
#if VECTOR_HAS_HALVES
    if (kernel.multiply == multiply_in_blocks && is_16_bit_float(b_dtype) &&
        STRETCH % plan->tensor_core.block == 0)
        kernel.multiply_streamed = multiply_streamed_blocks;
#endif
#endif
    return kernel;
}

static tn_status multiply_planned(Launch *launch, const PlannedGemm *gemm) {
    const GemmPlan *plan = launch->plan;
    if (plan->tf32 != TF32_OFF && gemm->kernel.a_dtype == TN_FLOAT32)
        launch->math = "tf32";
    else if (gemm->kernel.multiply != multiply_in_chain)
        launch->math = plan->partial_sums != PARTIALS_WIDE && plan->split_k > 1
                           ? "tensor_core_reduced"
                           : "tensor_core";
    return multiply_in_tiles(launch, gemm);
}

tn_status multiply_as_planned(Launch *launch, const PackedGemm *matmul, tn_dtype a_dtype,
                              tn_dtype b_dtype, tn_dtype output_dtype) {
    if (is_plain_chains(launch->plan, matmul->k) && !matmul->start)
        return multiply_plain_chains(launch, matmul);
    return multiply_planned(launch,
                            &(PlannedGemm){matmul, micro_kernel_of(launch->plan, a_dtype, b_dtype),
                                           output_dtype, .a_scale = 1, .b_scale = 1, .alpha = 1,
                                           .beta = 1, .starts_chain = true});
}

/* The plan applies the epilogue, so the Gemm that reads and stores has none. */
typedef struct BareGemm {
    Gemm bare;
    const Gemm *whole;
    bool is_transposed;
} BareGemm;

static void read_addend(const void *problem, GemmPosition start, Value *values, int64_t count) {
    const BareGemm *gemm = problem;
    const Matrix *addend = &gemm->whole->addend;
    const int64_t size = dtype_size(addend->dtype);
    const int64_t down = gemm->is_transposed ? addend->column_stride : addend->row_stride,
                  across = gemm->is_transposed ? addend->row_stride : addend->column_stride;
    const int64_t offset =
        start.batch * addend->batch_stride + start.row * down + start.column * across;
    copy_run(values, addend->data + offset * size, addend->dtype, across * size, count);
}

/* Sums that start from these are their first product, even if that is -0. */
static void read_no_addend(const void *problem, GemmPosition start, Value *values, int64_t count) {
    (void)problem, (void)start;
    for (int64_t i = 0; i < count; i++)
        values[i] = (Value)-0.0;
}

static tn_status multiply_gemm(Launch *launch, const PackedGemm *matmul) {
    const GemmPlan *plan = launch->plan;
    const BareGemm *bare = matmul->problem;
    const Gemm *gemm = bare->whole;
    PackedGemm with_addend = *matmul;
    with_addend.start = gemm->addend.data          ? read_addend
                        : plan->bias == BIAS_FIRST ? read_no_addend
                                                   : NULL;
    PlannedGemm planned = {&with_addend,
                           micro_kernel_of(plan, gemm->a.dtype, gemm->b.dtype),
                           gemm->output_dtype,
                           .a_scale = 1,
                           .b_scale = 1,
                           .alpha = (Value)gemm->alpha,
                           .beta = gemm->addend.data ? (Value)gemm->beta : 1};
    if (plan->alpha == ALPHA_LEFT || plan->alpha == ALPHA_RIGHT) {
        const bool scales_a = (plan->alpha == ALPHA_LEFT) != bare->is_transposed;
        *(scales_a ? &planned.a_scale : &planned.b_scale) = planned.alpha;
        planned.alpha = 1;
    }
    if (!bare->is_transposed && planned.b_scale == 1) planned.in_place = gemm;
    /* Sums that alpha is going to scale cannot start from the addend. */
    planned.starts_chain = gemm->is_mma || (plan->bias == BIAS_FIRST && planned.alpha == 1);
    return multiply_planned(launch, &planned);
}

static bool has_native_epilogue(const GemmPlan *plan, const Gemm *gemm) {
    const bool is_scaled = gemm->alpha != 1 || (gemm->addend.data && gemm->beta != 1);
    return !gemm->is_mma && plan->bias != BIAS_FIRST &&
           (!is_scaled || (plan->alpha == ALPHA_FUSED && plan->fma & FUSES_RESULTS));
}

tn_status host_gemm(Launch *launch, const void *problem) {
    const Gemm *gemm = problem;
    TRY(require_one_input_dtype(gemm, "a planned matmul"));
    if (is_plain_chains(launch->plan, gemm->k) && has_native_epilogue(launch->plan, gemm))
        return multiply_matrices(launch, gemm, multiply_plain_chains);
    /* Vectors run along the rows of the output, so a few columns would leave them mostly empty. */
    BareGemm bare = {*gemm, gemm, .is_transposed = gemm->n <= NR / 2 && gemm->m > gemm->n};
    bare.bare.addend.data = NULL;
    bare.bare.alpha = 1;
    bare.bare.is_mma = false;
    TRY(bare.is_transposed ? multiply_transposed(launch, &bare.bare, multiply_gemm)
                           : multiply_matrices(launch, &bare.bare, multiply_gemm));
    if (is_invariant_gemm(launch, gemm))
        write_gpu_nans(gemm->output, gemm->output_dtype, gemm->batch * gemm->m * gemm->n);
    return TN_OK;
}
