#include "ops/gemm/plan.h"

#include "dispatch/promotion.h"
#include "ops/gemm/problem.h"

void plan_chains(Plan *plan, int64_t depth) {
    plan->slices = (int)min_i64(ceil_div(depth, CHAIN), MOST_SLICES);
    plan->slice_multiple = CHAIN;
}

void plan_cpu_product(Plan *plan, tn_dtype dtype, int64_t depth) {
    plan->accumulator = (int)value_type(dtype);
    plan_chains(plan, depth);
}

tn_status plan_tensor_cores(Plan *plan, const Original *original, tn_dtype dtype) {
    const Machine *machine = original->machine ? original->machine : machine_at(TN_SIM_H100);
    if (dtype != TN_FLOAT16 && !has_tf32(original))
        return FAIL(TN_ERROR_UNSUPPORTED, "%s products need compute capability 8.0; %s has %d.%d",
                    dtype == TN_FLOAT32 ? "TF32" : "bfloat16", original->gpu->model,
                    original->gpu->compute_capability / 10, original->gpu->compute_capability % 10);
    plan->tensor_core = dtype == TN_FLOAT32 ? machine->tf32 : machine->sixteen_bits;
    if (dtype == TN_FLOAT32) plan->tf32 = TF32_NEAREST;
    return TN_OK;
}

static tn_status plan_mma(Plan *plan, const Original *original, const Gemm *gemm) {
    enum { WMMA_TF32_BLOCK = 4 };
    TRY(plan_tensor_cores(plan, original, gemm->dtype));
    if (gemm->dtype == TN_FLOAT32) plan->tensor_core.block = WMMA_TF32_BLOCK;
    return TN_OK;
}

static bool accumulates_in_float16(const Original *original, const Gemm *gemm) {
    return gemm->dtype == TN_FLOAT16 && original->settings->fp16_accumulation;
}

/* A tensor core rounds its float16 sum once for each instruction, whose K is 16. */
static void plan_float16_accumulation(Plan *plan, const Gemm *gemm) {
    enum { INSTRUCTION_K = 16 };
    plan->accumulator = TN_FLOAT16;
    plan->slices = (int)min_i64(ceil_div(gemm->k, INSTRUCTION_K), MOST_SLICES);
    plan->slice_multiple = INSTRUCTION_K;
}

/* cuBLAS chooses by closed heuristics. One sum over the whole depth is the best single guess. */
static tn_status guess_cublas(Plan *plan, const Original *original, const Gemm *gemm) {
    if (accumulates_in_float16(original, gemm)) plan_float16_accumulation(plan, gemm);
    const bool as_tf32 = gemm->dtype == TN_FLOAT32 && original->settings->matmul_tf32 &&
                         has_tf32(original) && gemm->m > 1 && gemm->n > 1;
    return as_tf32 || is_16_bit_float(gemm->dtype) ? plan_tensor_cores(plan, original, gemm->dtype)
                                                   : TN_OK;
}

static Claim claim_of(const Original *original, const Gemm *gemm) {
    const bool on_gpu = original->side == SIDE_GPU;
    if (gemm->dtype == TN_INT8) return CLAIM_UNROUNDED;
    if (on_gpu && gemm->is_mma) return CLAIM_MMA;
    if (onednn_may_round(original, gemm->dtype)) return CLAIM_ONEDNN_REDUCED_PRECISION;
    if (on_gpu && accumulates_in_float16(original, gemm))
        return gemm->is_of_matrices ? CLAIM_FP16_ACCUMULATION : CLAIM_OTHER_FP16_ACCUMULATION;
    return gemm->is_of_matrices ? CLAIM_PRODUCT : CLAIM_OTHER_PRODUCT;
}

tn_status plan_gemm(Plan *plan, Claim *claim, const Original *original, const void *problem) {
    const Gemm *gemm = problem;
    *claim = claim_of(original, gemm);
    if (*claim == CLAIM_UNROUNDED) return TN_OK;
    if (original->side == SIDE_CPU) plan_cpu_product(plan, gemm->dtype, gemm->k);
    if (original->side == SIDE_GPU)
        TRY((gemm->is_mma ? plan_mma : guess_cublas)(plan, original, gemm));
    if (gemm->is_mma && gemm->dtype == TN_FLOAT32) plan->tf32 = TF32_TRUNCATED;
    return TN_OK;
}
