#include "ops/gemm/plan.h"

#include "dispatch/invariant.h"
#include "dispatch/planner.h"
#include "dispatch/profile.h"
#include "dispatch/promotion.h"
#include "ops/gemm/library_call.h"
#include "runtime/plan_layout.h"

static const PlanMember members[] = {
    PLAN_NUMBER(GemmPlan, accumulator, FIELD_ACCUMULATOR),
    PLAN_NUMBER(GemmPlan, fma, FIELD_FMA),
    PLAN_NUMBER(GemmPlan, tf32, FIELD_TF32),
    PLAN_NUMBER(GemmPlan, tensor_core.block, FIELD_TENSOR_CORE),
    PLAN_NUMBER(GemmPlan, tensor_core.fraction_bits, FIELD_TENSOR_CORE_BITS),
    PLAN_NUMBER(GemmPlan, split_k, FIELD_SLICES),
    PLAN_NUMBER(GemmPlan, split_multiple, FIELD_SLICE_MULTIPLE),
    PLAN_NUMBER(GemmPlan, is_balanced, FIELD_SLICE_LENGTHS),
    PLAN_NUMBER(GemmPlan, interleave, FIELD_DEALT),
    PLAN_NUMBER(GemmPlan, short_tile, FIELD_SHORT_TILE),
    PLAN_NUMBER(GemmPlan, slice_merge, FIELD_SLICE_MERGE),
    PLAN_NUMBER(GemmPlan, lanes, FIELD_LANES),
    PLAN_NUMBER(GemmPlan, lane_run, FIELD_LANE_RUN),
    PLAN_NUMBER(GemmPlan, lane_merge, FIELD_LANE_MERGE),
    PLAN_NUMBER(GemmPlan, chain, FIELD_CHAIN),
    PLAN_NUMBER(GemmPlan, chains, FIELD_CHAINS),
    PLAN_NUMBER(GemmPlan, partial_sums, FIELD_PARTIAL_SUMS),
    PLAN_NUMBER(GemmPlan, alpha, FIELD_ALPHA),
    PLAN_NUMBER(GemmPlan, bias, FIELD_BIAS),
};

const PlanLayout gemm_plan_layout = {PLAN_MEMBERS(members)};

enum {
    RULE_MMA,
    RULE_MEASURED,
    RULE_UNMODELLED,
    RULE_MATRICES,
    RULE_FP16_ACCUMULATION,
    RULE_OTHER,
    RULE_OTHER_FP16_ACCUMULATION,
    RULE_ONEDNN_ROUNDING
};

static const FidelityRule rules[] = {
    [RULE_MMA] = {"mma", TN_IMITATES_NOTHING, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_HARDWARE},
    [RULE_MEASURED] = {"matmuls whose kernel a machine file has measured, with alpha and beta of 1",
                       TN_IMITATES_NOTHING, TN_VERIFIED, TN_IMITATES_NOTHING, TN_RESTS_ON_CUBLAS},
    [RULE_UNMODELLED] = {"matmuls whose kernel no plan fits", TN_IMITATES_NOTHING, TN_APPROXIMATE,
                         TN_IMITATES_NOTHING, TN_RESTS_ON_CUBLAS},
    [RULE_MATRICES] = {"other matmuls of matrices, or of equal batches of them", TN_APPROXIMATE,
                       TN_ASSUMED, TN_VERIFIED, TN_RESTS_ON_CUBLAS},
    [RULE_FP16_ACCUMULATION] = {"those matmuls, accumulating in float16", TN_IMITATES_NOTHING,
                                TN_APPROXIMATE, TN_VERIFIED, TN_RESTS_ON_CUBLAS},
    [RULE_OTHER] =
        {"matmuls of vectors or of broadcast batches; baddbmm; into a tensor that is not "
         "row-major; of one row with an unusual stride",
         TN_APPROXIMATE, TN_ASSUMED, TN_ASSUMED, TN_RESTS_ON_CUBLAS},
    [RULE_OTHER_FP16_ACCUMULATION] = {"those other matmuls, accumulating in float16",
                                      TN_IMITATES_NOTHING, TN_APPROXIMATE, TN_ASSUMED,
                                      TN_RESTS_ON_CUBLAS},
    [RULE_ONEDNN_ROUNDING] =
        {"float32 matmuls and convolutions whose inputs oneDNN may round to bfloat16 or TF32",
         TN_IMITATES_NOTHING, TN_IMITATES_NOTHING, TN_IMITATES_NOTHING, TN_RESTS_ON_NOTHING},
};

/* It has an H100's tensor core, unused, in case the caller sets only the `tensor_core` field. */
static GemmPlan one_chain(tn_dtype accumulator) {
    GemmPlan plan = {accumulator,  FUSES_ALL,
                     TF32_OFF,     machine_at(TN_SIM_H100)->tensor_cores[TN_FLOAT16],
                     .split_k = 1, .split_multiple = 1,
                     .lanes = 1};
    plan.tensor_core.block = 0;
    return plan;
}

static GemmPlan short_chains(tn_dtype accumulator, int64_t k) {
    GemmPlan plan = one_chain(accumulator);
    plan.split_k = (int)min_i64(ceil_div(k, CHAIN), MOST_SPLITS);
    plan.split_multiple = CHAIN;
    return plan;
}

/* MKL and oneDNN add in the elements' own precision, a few hundred terms at a time. */
GemmPlan basic_gemm_plan(const EmulationTarget *target, tn_dtype dtype, int64_t k) {
    if (target->kind == TARGET_CPU) return short_chains(value_type(dtype), k);
    GemmPlan plan = one_chain(target->accumulator);
    /* A machine file's plans set only the block, and count on the rest being their own GPU's. */
    const tn_dtype format = dtype == TN_FLOAT32 ? TN_TF32 : dtype;
    if (target->machine && target->machine->tensor_cores[format].block > 0) {
        plan.tensor_core = target->machine->tensor_cores[format];
        plan.tensor_core.block = 0;
    }
    return plan;
}

GemmPlan portable_gemm_plan(tn_dtype accumulator, int64_t k) {
    GemmPlan plan = short_chains(accumulator, k);
    plan.is_portable = true;
    return plan;
}

bool has_tf32(const EmulationTarget *target) {
    return target->gpu->compute_capability >= 80;
}

tn_status plan_tensor_cores(GemmPlan *plan, const EmulationTarget *target, tn_dtype dtype) {
    const Machine *machine = target->machine ? target->machine : machine_at(TN_SIM_H100);
    if (dtype != TN_FLOAT16 && !has_tf32(target))
        return FAIL(TN_ERROR_UNSUPPORTED, "%s products need compute capability 8.0; %s has %d.%d",
                    dtype == TN_FLOAT32 ? "TF32" : "bfloat16", target->gpu->model,
                    target->gpu->compute_capability / 10, target->gpu->compute_capability % 10);
    plan->tensor_core = machine->tensor_cores[dtype == TN_FLOAT32 ? TN_TF32 : dtype];
    if (dtype == TN_FLOAT32) plan->tf32 = TF32_NEAREST;
    return TN_OK;
}

enum { WMMA_TF32_BLOCK = 4 };

static tn_status plan_mma(GemmPlan *plan, const EmulationTarget *target, const Gemm *gemm) {
    TRY(plan_tensor_cores(plan, target, gemm->a.dtype));
    if (gemm->a.dtype == TN_FLOAT32) plan->tensor_core.block = WMMA_TF32_BLOCK;
    return TN_OK;
}

static bool accumulates_in_float16(const EmulationTarget *target, const Gemm *gemm) {
    return gemm->a.dtype == TN_FLOAT16 && target->settings->fp16_accumulation;
}

/* A tensor core rounds its float16 sum once for each instruction, whose K is 16. */
static void plan_float16_accumulation(GemmPlan *plan, const Gemm *gemm) {
    enum { INSTRUCTION_K = 16 };
    plan->accumulator = TN_FLOAT16;
    plan->split_k = (int)min_i64(ceil_div(gemm->k, INSTRUCTION_K), MOST_SPLITS);
    plan->split_multiple = INSTRUCTION_K;
}

/* Where no machine file knows the call, one sum over all of K is the best single guess. */
static tn_status guess_cublas(GemmPlan *plan, const EmulationTarget *target, const Gemm *gemm) {
    if (accumulates_in_float16(target, gemm)) plan_float16_accumulation(plan, gemm);
    const bool as_tf32 = gemm->a.dtype == TN_FLOAT32 && target->settings->matmul_tf32 &&
                         has_tf32(target) && gemm->m > 1 && gemm->n > 1;
    return as_tf32 || is_16_bit_float(gemm->a.dtype)
               ? plan_tensor_cores(plan, target, gemm->a.dtype)
               : TN_OK;
}

/* A machine file's plans leave the tensor core's precision to the GPU's description. */
static tn_status plan_cublas(tn_choice_source *source, GemmPlan *plan,
                             const EmulationTarget *target, const Gemm *gemm) {
    const LibraryCall call = cublas_call_of(target, gemm);
    TRY(follow_library(source, plan, &gemm_plan_layout, target, &call));
    return *source == TN_CHOICE_UNKNOWN ? guess_cublas(plan, target, gemm) : TN_OK;
}

const FidelityRule *onednn_rounding_rule(const EmulationTarget *target, tn_dtype dtype) {
    const bool may_round = target->kind == TARGET_CPU && dtype == TN_FLOAT32 &&
                           target->settings->onednn_reduced_precision;
    return may_round ? &rules[RULE_ONEDNN_ROUNDING] : NULL;
}

static const FidelityRule *rule_of(const EmulationTarget *target, const Gemm *gemm,
                                   tn_choice_source source) {
    const bool on_gpu = target->kind == TARGET_GPU, is_usual = gemm->is_as_in_pytorch;
    const bool is_unscaled = gemm->alpha == 1 && (!gemm->addend.data || gemm->beta == 1);
    const FidelityRule *onednn_rule = onednn_rounding_rule(target, gemm->a.dtype);
    if (on_gpu && gemm->is_mma) return &rules[RULE_MMA];
    if (onednn_rule) return onednn_rule;
    if (source == TN_CHOICE_UNMODELLED || source == TN_CHOICE_RACING)
        return &rules[RULE_UNMODELLED];
    if (source == TN_CHOICE_MEASURED && is_usual && is_unscaled) return &rules[RULE_MEASURED];
    if (on_gpu && accumulates_in_float16(target, gemm))
        return &rules[is_usual ? RULE_FP16_ACCUMULATION : RULE_OTHER_FP16_ACCUMULATION];
    return &rules[is_usual ? RULE_MATRICES : RULE_OTHER];
}

static void truncate_for_mma(GemmPlan *plan, const Gemm *gemm) {
    if (gemm->is_mma && gemm->a.dtype == TN_FLOAT32) plan->tf32 = TF32_TRUNCATED;
}

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    const Gemm *gemm = problem;
    GemmPlan *plan = storage;
    tn_choice_source source = TN_CHOICE_UNKNOWN;
    if (gemm->a.dtype == TN_INT8) {
        *rule = &unrounded_rule;
        return TN_OK;
    }
    *plan = basic_gemm_plan(target, gemm->a.dtype, gemm->k);
    if (target->kind == TARGET_GPU)
        TRY(gemm->is_mma ? plan_mma(plan, target, gemm) : plan_cublas(&source, plan, target, gemm));
    truncate_for_mma(plan, gemm);
    *rule = rule_of(target, gemm, source);
    return TN_OK;
}

static bool plan_portably(void *storage, tn_dtype accumulator, const void *problem) {
    const Gemm *gemm = problem;
    GemmPlan *plan = storage;
    *plan = portable_gemm_plan(accumulator, gemm->k);
    truncate_for_mma(plan, gemm);
    return is_floating(gemm->a.dtype);
}

/* An outer product stays in float32, as it does in cuBLAS. Models make the angles of their rotary
 * embeddings with one, and TF32 would round every position past 2,048. */
static bool takes_tf32(const Gemm *gemm, const Settings *settings) {
    return gemm->a.dtype == TN_FLOAT32 && (gemm->is_mma || (settings->matmul_tf32 && gemm->k > 1));
}

/* One chain of tensor-core blocks over all of K. A GroupedGemm starts with its Gemm. */
bool plan_invariant_gemm(void *storage, const Machine *gpu, const Settings *settings,
                         const void *problem) {
    const Gemm *gemm = problem;
    GemmPlan *plan = storage;
    const bool as_tf32 = takes_tf32(gemm, settings);
    *plan = one_chain(TN_FLOAT32);
    plan->tensor_core = gpu->tensor_cores[as_tf32 ? TN_TF32 : gemm->a.dtype];
    if (plan->tensor_core.block == 0) return false;
    if (as_tf32) plan->tf32 = TF32_NEAREST;
    if (as_tf32 && gemm->is_mma) plan->tensor_core.block = WMMA_TF32_BLOCK;
    truncate_for_mma(plan, gemm);
    return true;
}

const Planner gemm_planner = {&gemm_plan_layout, imitate, plan_portably, PLANNER_RULES(rules)};

/* PyTorch does so on both devices. */
bool rounds_lone_beta(const Call *call) {
    return imitates_cpu(call) || imitates_gpu(call);
}

bool multiplies_groups_at_once(const Call *call, tn_dtype dtype) {
    const int engine = call->settings->gemm;
    return is_native_on_gpu(call) && is_16_bit_float(dtype) && engine != GEMM_WMMA &&
           engine != GEMM_WGMMA;
}

bool reads_ends_on_device(const Call *call, tn_dtype dtype) {
    const bool wants_wgmma =
        is_invariant(call) || (is_native_on_gpu(call) && call->settings->gemm == GEMM_WGMMA);
    const tn_device_info *gpu;
    return wants_wgmma && call->device.type == TN_DEVICE_CUDA && is_16_bit_float(dtype) &&
           tn_device_describe(&gpu, call->device) == TN_OK && gpu->compute_capability == 90;
}

/* On an H100, PyTorch runs CUTLASS's grouped kernel (native/cuda/GroupMM.cu), which never splits K.
 */
bool groups_sum_in_one_chain(const Call *call, tn_dtype dtype) {
    const tn_device_info *gpu;
    if (dtype != TN_BFLOAT16 || !imitates_gpu(call) ||
        tn_device_describe(&gpu, call->device) != TN_OK)
        return false;
    return gpu->compute_capability == 90;
}
