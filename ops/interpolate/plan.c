#include "ops/interpolate/plan.h"

#include "dispatch/planner.h"
#include "ops/interpolate/problem.h"
#include "runtime/plan_layout.h"

static const char *const variants[] = {
    [INTERPOLATION_PORTABLE] = "portable",       [INTERPOLATION_CPU] = "cpu",
    [INTERPOLATION_CPU_COLUMNS] = "cpu_columns", [INTERPOLATION_GPU] = "gpu",
    [INTERPOLATION_GPU_COLUMNS] = "gpu_columns",
};

static const PlanMember members[] = {
    PLAN_NUMBER(InterpolationPlan, accumulator, FIELD_ACCUMULATOR),
    PLAN_VARIANT(InterpolationPlan, variant),
    PLAN_TAILS(InterpolationPlan, tails),
};

static const PlanLayout layout = {PLAN_MEMBERS(members), PLAN_VARIANTS(variants)};

enum {
    RULE_NEAREST,
    RULE_LINEAR,
    RULE_CUBIC,
    RULE_ANTIALIASED,
    RULE_LINEAR_BACKWARD,
    RULE_CPU_BACKWARD,
    RULE_ATOMICS
};

static const FidelityRule rules[] = {
    [RULE_NEAREST] = {"interpolate to the nearest input, and its backward op", TN_VERIFIED,
                      TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_LINEAR] = {"linear interpolate", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED,
                     TN_RESTS_ON_PYTORCH},
    [RULE_CUBIC] = {"bicubic interpolate", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED,
                    TN_RESTS_ON_PYTORCH},
    [RULE_ANTIALIASED] = {"antialiased interpolate", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED,
                          TN_RESTS_ON_PYTORCH},
    [RULE_LINEAR_BACKWARD] = {"linear interpolate's backward op on a CPU", .on_cpu = TN_VERIFIED,
                              .basis = TN_RESTS_ON_PYTORCH},
    [RULE_CPU_BACKWARD] =
        {"on a CPU, the backward op of bicubic, antialiased or channels-last trilinear interpolate",
         .on_cpu = TN_APPROXIMATE, .basis = TN_RESTS_ON_PYTORCH},
    [RULE_ATOMICS] = {"the backward op of linear or bicubic interpolate on a GPU",
                      TN_IMITATES_NOTHING, TN_APPROXIMATE, TN_APPROXIMATE, TN_RESTS_ON_ATOMICS},
};

static const FidelityRule *rule_of(const Interpolation *problem, TargetKind target) {
    const bool is_linear = problem->filter == FILTER_LINEAR && !problem->antialias;
    if (picks_nearest(problem)) return &rules[RULE_NEAREST];
    if (problem->is_backward && target == TARGET_GPU) return &rules[RULE_ATOMICS];
    if (problem->is_backward) {
        const bool is_modelled =
            is_linear && !(problem->spatial_rank == 3 && problem->came_channels_last);
        return &rules[is_modelled ? RULE_LINEAR_BACKWARD : RULE_CPU_BACKWARD];
    }
    /* PyTorch's CPU then gives every row the first one's value. */
    if (problem->antialias && target == TARGET_CPU && problem->target.width == 1) return NULL;
    return &rules[is_linear ? RULE_LINEAR : problem->antialias ? RULE_ANTIALIASED : RULE_CUBIC];
}

/* _use_vectorized_kernel_cond_2d and _3d, in ATen's native/cpu/UpSampleKernel.cpp */
static bool suits_cpu_columns(const Interpolation *problem, const EmulationTarget *target) {
    const FeatureMap *output = &problem->target;
    if (problem->is_backward || problem->antialias || problem->filter == FILTER_CUBIC ||
        problem->spatial_rank == 1)
        return false;
    if (problem->came_channels_last && output->channels > 3) return true;
    const bool is_lone_rgb =
        problem->filter == FILTER_LINEAR && target->threads == 1 && output->channels == 3;
    return problem->spatial_rank == 2 && (output->height + output->width <= 128 || is_lone_rgb);
}

/* For 16-bit dtypes, that kernel has the usual one's arithmetic. */
static bool suits_gpu_columns(const Interpolation *problem) {
    return problem->filter == FILTER_LINEAR && problem->spatial_rank == 2 && !problem->antialias &&
           !problem->is_backward && problem->channels_last && problem->target.channels >= 16 &&
           !is_16_bit_float(problem->dtype);
}

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *described) {
    const Interpolation *problem = described;
    InterpolationPlan *plan = storage;
    *plan = (InterpolationPlan){.accumulator = target->accumulator};
    *rule = rule_of(problem, target->kind);
    if (target->kind == TARGET_NONE) return TN_OK;

    plan->accumulator = problem->dtype == TN_FLOAT64 ? TN_FLOAT64 : TN_FLOAT32;
    plan->variant = target->kind == TARGET_GPU ? INTERPOLATION_GPU : INTERPOLATION_CPU;
    if (target->kind == TARGET_GPU && suits_gpu_columns(problem))
        plan->variant = INTERPOLATION_GPU_COLUMNS;
    if (target->kind == TARGET_CPU && suits_cpu_columns(problem, target)) {
        const int lanes = cpu_lanes(problem->dtype) * (is_16_bit_float(problem->dtype) ? 2 : 1);
        plan->variant = INTERPOLATION_CPU_COLUMNS;
        plan->tails = (Tails){lanes, problem->target.channels, 0};
    }
    return TN_OK;
}

static bool plan_portably(void *storage, tn_dtype accumulator, const void *problem) {
    (void)problem;
    *(InterpolationPlan *)storage = (InterpolationPlan){.accumulator = accumulator};
    return true;
}

const Planner interpolation_planner = {&layout, imitate, plan_portably, PLANNER_RULES(rules)};
