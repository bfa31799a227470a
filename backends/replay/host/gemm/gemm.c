/* GEMMs that follow a plan: which micro-kernel multiplies, and where alpha and the addend come in.
 */
#include "backends/cpu/gemm/operands.h"
#include "backends/replay/host/executor.h"
#include "backends/replay/host/gemm/micro_kernels.h"
#include "backends/replay/host/gemm/tiles.h"

/* Whether the plan's slices are exactly the blocks of K that a packed GEMM takes anyway. */
static bool is_plain_chains(const GemmPlan *plan, const PackedGemm *matmul) {
    _Static_assert((int)CHAIN == (int)K_BLOCK, "a packed GEMM adds its sums once for each K_BLOCK");
    const bool are_chains =
        plan->split_multiple == CHAIN &&
        (plan->split_k == MOST_SPLITS || (int64_t)plan->split_k * CHAIN >= matmul->k) &&
        !plan->interleave && !plan->short_tile && plan->slice_merge == PARTS_IN_TURN &&
        plan->lanes == 1 && !plan->chain;
    return are_chains && !plan->tensor_core.block && plan->tf32 == TF32_OFF &&
           plan->fma & FUSES_SUMS && plan->accumulator == VALUE_DTYPE &&
           plan->partial_sums == PARTIALS_WIDE && plan->bias != BIAS_AFTER_ROUNDING &&
           !matmul->start;
}

static tn_status multiply_plain_chains(Launch *launch, const PackedGemm *matmul) {
#if VECTOR_FUSES
    return multiply_natively(launch, matmul);
#else
    return multiply_packed(launch, matmul, (MicroKernel){.multiply = multiply_in_new_chain},
                           &(GemmWorkspace){0});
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
    if (is_plain_chains(plan, gemm->matmul)) return multiply_plain_chains(launch, gemm->matmul);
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
    return multiply_planned(launch,
                            &(PlannedGemm){matmul, micro_kernel_of(launch->plan, a_dtype, b_dtype),
                                           output_dtype, .slice_scale = 1});
}

/* A Gemm, less the parts of its epilogue that the plan does earlier. */
typedef struct EarlyEpilogue {
    Gemm rest;
    Matrix addend; /* transposed, if the GEMM is */
    Value slice_scale;
    bool starts_total, is_transposed;
} EarlyEpilogue;

static void read_addend(const void *problem, GemmPosition start, Value *sums, int64_t count) {
    const EarlyEpilogue *early = problem;
    const Matrix *addend = &early->addend;
    const int64_t size = dtype_size(addend->dtype);
    copy_run(sums,
             addend->data + matrix_offset(addend, start.batch, start.row, start.column) * size,
             addend->dtype, addend->column_stride * size, count);
    for (int64_t i = 0; early->rest.beta != 1 && i < count; i++)
        sums[i] *= (Value)early->rest.beta;
}

static tn_status multiply_gemm(Launch *launch, const PackedGemm *matmul) {
    const EarlyEpilogue *early = matmul->problem;
    const tn_dtype dtype = early->rest.a.dtype;
    PackedGemm started = *matmul;
    started.start = early->addend.data ? read_addend : NULL;
    return multiply_planned(
        launch, &(PlannedGemm){&started, micro_kernel_of(launch->plan, dtype, dtype),
                               early->rest.output_dtype, early->slice_scale, early->starts_total,
                               early->is_transposed ? NULL : &early->rest});
}

static EarlyEpilogue split_epilogue(const GemmPlan *plan, const Gemm *gemm) {
    EarlyEpilogue early = {*gemm, .slice_scale = 1};
    const bool is_running = plan->partial_sums == PARTIALS_RUNNING;
    /* Sums that alpha is going to scale cannot start from the addend. */
    const bool starts_chain = gemm->is_mma || (plan->bias == BIAS_FIRST && gemm->alpha == 1);
    early.starts_total =
        gemm->addend.data && is_running && !starts_chain && plan->bias != BIAS_AFTER_ROUNDING;
    early.rest.is_mma = false;
    if (is_running) {
        early.slice_scale = (Value)gemm->alpha;
        early.rest.alpha = 1;
    }
    if (starts_chain || early.starts_total) {
        early.addend = gemm->addend;
        early.rest.addend.data = NULL;
    }
    return early;
}

tn_status host_gemm(Launch *launch, const void *problem) {
    const Gemm *gemm = problem;
    TRY(require_one_input_dtype(gemm, "a planned matmul"));
    EarlyEpilogue early = split_epilogue(launch->plan, gemm);
    /* Vectors run along the rows of the output, so a few columns would leave them mostly empty. */
    if (gemm->n > NR / 2 || gemm->m <= gemm->n)
        return multiply_matrices(launch, &early.rest, multiply_gemm);
    early.is_transposed = true;
    early.addend.row_stride = gemm->addend.column_stride;
    early.addend.column_stride = gemm->addend.row_stride;
    return multiply_transposed(launch, &early.rest, multiply_gemm);
}
