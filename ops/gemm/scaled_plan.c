#include "ops/gemm/scaled_plan.h"

#include "dispatch/invariant.h"
#include "dispatch/planner.h"
#include "dispatch/profile.h"
#include "ops/gemm/plan.h"

/* Without use_fast_accum, the tensor core's sum moves into a float32 total after so many products
 * (mma_promotion_interval, in CUTLASS's sm90_mma_tma_gmma_ss_warpspecialized_fp8.hpp). */
enum { PROMOTION_INTERVAL = 128 };

/* From 5,200 on, cuBLASLt was seen to split the K of a small result. */
enum { LONGEST_UNSPLIT_K = 4096 };

enum { RULE_SHORT, RULE_LONG };

static const FidelityRule rules[] = {
    [RULE_SHORT] = {"_scaled_mm, with a K of up to 4,096", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED,
                    TN_RESTS_ON_CUBLAS},
    [RULE_LONG] = {"_scaled_mm, with a longer K", TN_APPROXIMATE, TN_ASSUMED, TN_VERIFIED,
                   TN_RESTS_ON_CUBLAS},
};

static void plan_promotion(GemmPlan *plan, const ScaledGemm *gemm) {
    if (gemm->accumulates_fast || !keeps_short_sums(plan->tensor_core)) return;
    plan->split_k = (int)min_i64(ceil_div(gemm->k, PROMOTION_INTERVAL), MOST_SPLITS);
    plan->split_multiple = PROMOTION_INTERVAL;
}

static tn_status plan_float8_core(GemmPlan *plan, const EmulationTarget *target,
                                  const ScaledGemm *gemm) {
    const int capability = target->gpu->compute_capability;
    const Machine *machine = target->machine ? target->machine : machine_at(TN_SIM_H100);
    plan->tensor_core = machine->tensor_cores[TN_FLOAT8_E4M3FN];
    if (plan->tensor_core.block == 0)
        return FAIL(TN_ERROR_UNSUPPORTED,
                    "float8 products need compute capability 8.9; %s has %d.%d", target->gpu->model,
                    capability / 10, capability % 10);
    plan_promotion(plan, gemm);
    return TN_OK;
}

/* PyTorch refuses row-wise scales on a CPU, and on a GPU whatever cuBLASLt lacks. */
static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    const ScaledGemm *gemm = problem;
    GemmPlan *plan = storage;
    const bool on_gpu = target->kind == TARGET_GPU;
    *plan = basic_gemm_plan(target, TN_FLOAT32, gemm->k);
    if (on_gpu ? cublaslt_scales(gemm, target->gpu->compute_capability) : !gemm->is_rowwise)
        *rule = &rules[gemm->k <= LONGEST_UNSPLIT_K ? RULE_SHORT : RULE_LONG];
    return on_gpu ? plan_float8_core(plan, target, gemm) : TN_OK;
}

const Planner scaled_gemm_planner = {&gemm_plan_layout, imitate, NULL, PLANNER_RULES(rules)};

bool plan_invariant_scaled_gemm(void *storage, const Machine *gpu, const Settings *settings,
                                const void *problem) {
    (void)settings;
    GemmPlan *plan = storage;
    *plan = (GemmPlan){
        TN_FLOAT32,   FUSES_ALL,           TF32_OFF,  gpu->tensor_cores[TN_FLOAT8_E4M3FN],
        .split_k = 1, .split_multiple = 1, .lanes = 1};
    plan_promotion(plan, problem);
    return true;
}

/* Under the invariant profile only Hopper has a float8 kernel, whose rows must start on 16 bytes.
 * The steps that replace it multiply on float16 tensor cores. */
bool has_scaled_gemm_kernel(const Call *call, const ScaledGemm *gemm) {
    if (is_invariant(call))
        return tensor_cores_of(call->device)->info.compute_capability == 90 && gemm->k % 16 == 0;
    if (is_reproducible(call)) return false;
    if (call->device.type == TN_DEVICE_CPU) return imitates_cpu(call);
    if (call->device.type != TN_DEVICE_CUDA) return true;
    const tn_device_info *gpu;
    return tn_device_describe(&gpu, call->device) == TN_OK &&
           cublaslt_scales(gemm, gpu->compute_capability);
}

/* _scaled_mm_out_cpu_emulated, in ATen's native/Blas.cpp, only converts its result. */
bool saturates_float8(const Call *call) {
    return !imitates_cpu(call);
}
