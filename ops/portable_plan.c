/* One plan for every shape and machine. docs/portable.md specifies what it leads to. */
#include "dispatch/planner.h"
#include "ops/conv/problem.h"
#include "ops/gemm/plan.h"
#include "ops/gemm/problem.h"
#include "ops/pointwise/problem.h"
#include "ops/reduce/problem.h"

/* Only a floating result can be rounded, NaN, or a zero with a sign. */
static bool has_choices(Family family, const void *problem) {
    switch (family) {
    case FAMILY_POINTWISE: return is_floating(((const Pointwise *)problem)->loop.operands[0].dtype);
    case FAMILY_REDUCE: return is_floating(((const Reduction *)problem)->kept.operands[0].dtype);
    case FAMILY_GEMM: return is_floating(((const Gemm *)problem)->dtype);
    case FAMILY_SEQUENCE: return false;
    default: return true;
    }
}

bool plan_portably(Plan *plan, Family family, tn_dtype value_dtype, const void *problem) {
    if (value_dtype == TN_INT64 || !has_choices(family, problem)) return false;
    plan->order = plan->mean_order = (Order){.kind = ORDER_PAIRWISE};
    plan->formula = RECIPE_PORTABLE;
    plan->math_function = MATH_PORTABLE;
    if (family == FAMILY_CONV) plan_chains(plan, conv_depth(problem));
    if (family != FAMILY_GEMM) return true;
    const Gemm *gemm = problem;
    plan_chains(plan, gemm->k);
    if (gemm->is_mma && gemm->dtype == TN_FLOAT32) plan->tf32 = TF32_TRUNCATED;
    return true;
}
