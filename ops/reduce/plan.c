#include "ops/reduce/plan.h"

#include "dispatch/promotion.h"

static Claim claim_of(const Formula *formula) {
    if (formula->fold == FOLD_MOMENTS) return CLAIM_MOMENTS;
    if (formula->fold == FOLD_PRODUCT) return CLAIM_OTHER_REDUCTION;
    if (formula->fold != FOLD_SUM) return CLAIM_UNROUNDED;
    if (formula->term == TERM_ITSELF) return CLAIM_SUM;
    return formula->term == TERM_POWER ? CLAIM_OTHER_REDUCTION : CLAIM_NORM;
}

static void plan_for_gpu(Plan *plan, const Formula *formula, const Layout *layout,
                         const tn_device_info *gpu) {
    plan->reciprocal = formula->is_mean;
    plan->order = plan->mean_order = formula->fold == FOLD_MOMENTS ? gpu_moments_order(layout, gpu)
                                     : is_plain_sum(formula)
                                         ? gpu_sum_order(layout, gpu)
                                         : gpu_reduction_order(layout, gpu, 4, 4);
}

static Order lane_norm_order(tn_dtype dtype) {
    const int lanes = cpu_lanes(dtype);
    Order order = dealt_order(lanes);
    order.tree.edges = EDGES_TAIL_LAST;
    order.tree.pack = is_16_bit_float(dtype) ? 2 * lanes : lanes;
    order.tree.unfused_group = 4;
    add_stage(&order, MERGE_IN_TURN, lanes, 1);
    return order;
}

static void plan_for_cpu(Plan *plan, const Formula *formula, Layout layout,
                         const Original *original) {
    plan->accumulator =
        (int)(formula->fold == FOLD_PRODUCT ? layout.dtype : value_type(layout.dtype));
    plan->fma = FUSES_NOTHING;
    if (is_plain_sum(formula)) {
        if (is_16_bit_float(layout.dtype) && (formula->is_mean || layout.reduced_rank > 1))
            layout = converted(layout, TN_FLOAT32);
        plan->order = cpu_sum_order(&layout, original);
    } else if (formula->term == TERM_SQUARE && layout.reduced_rank == 1 &&
               layout.dims[0].stride == 1 && layout.dtype != TN_FLOAT16) {
        plan->order = lane_norm_order(layout.dtype);
        plan->fma = FUSES_SUMS;
    } else if (layout.outputs == 1) {
        plan->order.piece = thread_piece(original, layout.per_output, CPU_GRAIN);
    }
    if (formula->fold != FOLD_MOMENTS) return;

    plan->accumulator = TN_FLOAT64;
    plan->mean_order = cpu_sum_order(&layout, original);
    if (layout.outputs == 1 && !is_16_bit_float(layout.dtype)) plan->formula = RECIPE_CPU_TWO_PASS;
}

/* PyTorch's GPU cuts tensors that 32-bit offsets do not span into parts, which is not modelled. */
static bool is_huge(const Layout *layout) {
    int64_t reach = 0;
    for (int d = 0; d < layout->rank; d++)
        reach += (layout->dims[d].size - 1) * layout->dims[d].stride;
    return reach * dtype_size(layout->dtype) >= INT32_MAX;
}

tn_status plan_reduction(Plan *plan, Claim *claim, const Original *original, const void *problem) {
    const Reduction *reduction = problem;
    const Formula *formula = &reduction->formula;
    const tn_dtype result = reduction->kept.operands[0].dtype;
    *claim = reduction->reduced.count == 0 ? CLAIM_UNROUNDED : claim_of(formula);
    if (*claim == CLAIM_UNROUNDED || original->side == SIDE_NONE) return TN_OK;

    Layout layout = layout_of(reduction);
    if (is_expanded(&layout)) *claim = CLAIM_OTHER_REDUCTION;
    const bool reads_directly = layout.dtype == result ||
                                (original->side == SIDE_GPU && result == TN_FLOAT32) ||
                                (layout.dtype == TN_FLOAT32 && is_16_bit_float(result));
    if (!reads_directly) layout = converted(layout, result);
    if (original->side == SIDE_CPU) {
        plan_for_cpu(plan, formula, layout, original);
        return TN_OK;
    }
    plan_for_gpu(plan, formula, &layout, original->gpu);
    if (!reads_directly || is_huge(&layout)) *claim = CLAIM_OTHER_REDUCTION;
    return TN_OK;
}
