/* PyTorch's kernels are cpu_cum_base_kernel, in ATen's native/cpu/ReduceOpsKernel.cpp, which is
 * serial, and tensor_kernel_scan_innermost_dim, in native/cuda/ScanUtils.cuh. */
#include "ops/scan/plan.h"

#include "dispatch/planner.h"
#include "ops/scan/problem.h"
#include "runtime/plan_layout.h"

static const PlanMember members[] = {
    PLAN_NUMBER(ScanPlan, accumulator, FIELD_ACCUMULATOR),
    PLAN_ORDER(ScanPlan, order),
};

static const PlanLayout layout = {PLAN_MEMBERS(members)};

enum { RULE_CUMSUM, RULE_CUMPROD, RULE_BY_CUB };

static const FidelityRule rules[] = {
    [RULE_CUMSUM] = {"cumsum", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_CUMPROD] = {"cumprod", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_BY_CUB] = {"cumsum or cumprod of a single row or column, which a GPU leaves to CUB",
                     TN_IMITATES_NOTHING, TN_APPROXIMATE, TN_APPROXIMATE, TN_RESTS_ON_PYTORCH},
};

enum { FEWEST_DOUBLINGS = 4, MOST_DOUBLINGS = 9 };

/* get_log_num_threads_x_inner_scan gives a block of 512 threads the matrix's proportions. Each
 * thread takes two elements. */
static int64_t gpu_chunk(const Scan *scan) {
    const int lean = MOST_DOUBLINGS + ceil_log2(scan->length) - ceil_log2(scan->outer);
    /* PyTorch computes this unsigned, so very tall matrices wrap round to the widest blocks. */
    return INT64_C(2) << (lean < 0 ? MOST_DOUBLINGS
                                   : clamp_i64(lean / 2, FEWEST_DOUBLINGS, MOST_DOUBLINGS));
}

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    const Scan *scan = problem;
    const bool by_cub = target->kind == TARGET_GPU && scan->outer * scan->inner == 1;
    ScanPlan *plan = storage;
    *plan = (ScanPlan){target->accumulator, serial_order(), false};
    *rule = &rules[by_cub ? RULE_BY_CUB : scan->multiplies ? RULE_CUMPROD : RULE_CUMSUM];
    if (target->kind != TARGET_GPU) return TN_OK;
    plan->accumulator = scan->output_dtype;
    if (scan->is_last_dim || by_cub) plan->order = (Order){ORDER_CHUNKS, .chunk = gpu_chunk(scan)};
    return TN_OK;
}

static bool plan_portably(void *storage, tn_dtype accumulator, const void *problem) {
    const bool multiplies = ((const Scan *)problem)->multiplies;
    const Order order = multiplies ? serial_order() : (Order){.kind = ORDER_PAIRWISE};
    *(ScanPlan *)storage = (ScanPlan){accumulator, order, true};
    return true;
}

const Planner scan_planner = {&layout, imitate, plan_portably, PLANNER_RULES(rules)};
