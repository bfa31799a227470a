#include "dispatch/planning.h"

#include "dispatch/invariant.h"
#include "functions/traits.h"
#include "ops/cast/plan.h"
#include "ops/gemm/scaled_plan.h"
#include "ops/histogram/plan.h"
#include "ops/optim/plan.h"
#include "runtime/parallel.h"

static tn_status imitate_data_movement(void *plan, const FidelityRule **rule,
                                       const EmulationTarget *target, const void *problem) {
    (void)plan, (void)target, (void)problem;
    *rule = &unrounded_rule;
    return TN_OK;
}

static const Planner copy_planner = {
    .imitate = imitate_data_movement, .rules = &unrounded_rule, .rule_count = 1};
static const Planner gather_planner = {.imitate = imitate_data_movement};
static const Planner grouped_gemm_planner = {.layout = &gemm_plan_layout};

/* A family that is missing here runs its native kernel, and is labelled as not modelled. */
static const Planner *const planners[FAMILY_COUNT] = {
    [FAMILY_COPY] = &copy_planner,
    [FAMILY_CAST] = &cast_planner,
    [FAMILY_POINTWISE] = &pointwise_planner,
    [FAMILY_REDUCE] = &reduce_planner,
    [FAMILY_BATCH_NORM] = &batch_norm_planner,
    [FAMILY_BATCH_NORM_BACKWARD] = &batch_norm_backward_planner,
    [FAMILY_GEMM] = &gemm_planner,
    [FAMILY_GROUPED_GEMM] = &grouped_gemm_planner,
    [FAMILY_SCALED_GEMM] = &scaled_gemm_planner,
    [FAMILY_ROWWISE] = &rowwise_planner,
    [FAMILY_AFFINE_GRADIENTS] = &affine_gradients_planner,
    [FAMILY_ATTENTION] = &attention_planner,
    [FAMILY_ATTENTION_BACKWARD] = &attention_backward_planner,
    [FAMILY_INTERPOLATE] = &interpolation_planner,
    [FAMILY_NLL] = &nll_planner,
    [FAMILY_STEP] = &step_planner,
    [FAMILY_SCAN] = &scan_planner,
    [FAMILY_SORT] = &sort_planner,
    [FAMILY_PICK] = &gather_planner,
    [FAMILY_HISTOGRAM] = &histogram_planner,
    [FAMILY_LINSPACE] = &linspace_planner,
    [FAMILY_CONV] = &conv_planner,
    [FAMILY_POOL] = &pool_planner,
    [FAMILY_GATHER] = &gather_planner,
    [FAMILY_LOOKUP] = &lookup_planner,
    [FAMILY_TRIANGLE] = &gather_planner,
    [FAMILY_SCATTER] = &scatter_planner,
    [FAMILY_SEQUENCE] = &sequence_planner,
};

static InvariantPlanner *const invariant_planners[FAMILY_COUNT] = {
    [FAMILY_GEMM] = plan_invariant_gemm,
    [FAMILY_GROUPED_GEMM] = plan_invariant_gemm,
    [FAMILY_SCALED_GEMM] = plan_invariant_scaled_gemm,
    [FAMILY_ATTENTION] = plan_invariant_attention,
    [FAMILY_ATTENTION_BACKWARD] = plan_invariant_attention_backward,
};

static const Planner *planner_of(Family family) {
    static const Planner none = {0};
    return planners[family] ? planners[family] : &none;
}

const tn_claim *tn_claim_at(int index) {
    for (Function function = NO_FUNCTION + 1; function < FUNCTION_COUNT; function++) {
        const FidelityRule *rules = function_table[function].traits->rules;
        for (int i = 0; i < MAX_FUNCTION_RULES && rules[i].calls; i++)
            if (index-- == 0) return &rules[i];
    }
    for (Family family = 0; family < FAMILY_COUNT && index >= 0; family++) {
        const Planner *planner = planner_of(family);
        if (index < planner->rule_count) return &planner->rules[index];
        index -= planner->rule_count;
    }
    return NULL;
}

static EmulationTarget target_of(const Call *call, const tn_device_info *hardware,
                                 tn_dtype value_dtype, LibraryNote *library) {
    const Settings *settings = call->settings;
    const Isa isa = imitated_isa((Isa)settings->isa);
    return (EmulationTarget){
        .kind = imitates_gpu(call)   ? TARGET_GPU
                : imitates_cpu(call) ? TARGET_CPU
                                     : TARGET_NONE,
        .settings = settings,
        .accumulator = value_dtype,
        .threads =
            settings->threads ? settings->threads : (int)min_i64(host_core_count(), MAX_THREADS),
        .isa = isa,
        .gpu = hardware,
        .machine = call->device.type == TN_DEVICE_SIM ? machine_at(call->device.index) : NULL,
        .library = library,
    };
}

static bool applies_to(const PlanLayout *layout, const tn_plan *given) {
    return layout && given && given->fields & layout_fields(layout);
}

/* Returns whether the plan's family has any of the given fields. */
static bool overrule(Planning *planning, const tn_plan *given) {
    if (!applies_to(planning->layout, given)) return false;
    overrule_plan(planning->layout, &planning->plan, given);
    return true;
}

/* A caller who cuts a GEMM's K replaces the whole cut that a machine file chose. Otherwise
 * `slices=2` could mean interleaved slices of 32 lanes each. */
static void undo_library_cut(Planning *planning, const tn_plan *given) {
    const FieldSet counts =
        field_bit(FIELD_SLICES) | field_bit(FIELD_LANES) | field_bit(FIELD_CHAIN);
    if (!given || !(given->fields & counts) || !planning->layout ||
        !planning->library.call.library || !planning->library.found.choice ||
        !(layout_fields(planning->layout) & field_bit(FIELD_LANES)))
        return;
    const tn_plan uncut = {
        .fields = counts | field_bit(FIELD_SLICE_MULTIPLE) | field_bit(FIELD_SLICE_LENGTHS) |
                  field_bit(FIELD_DEALT) | field_bit(FIELD_SHORT_TILE) |
                  field_bit(FIELD_SLICE_MERGE) | field_bit(FIELD_PARTIAL_SUMS) |
                  field_bit(FIELD_LANE_RUN) | field_bit(FIELD_LANE_MERGE) | field_bit(FIELD_CHAINS),
        .numbers = {[FIELD_SLICES] = 1, [FIELD_SLICE_MULTIPLE] = 1, [FIELD_LANES] = 1}};
    overrule(planning, &uncut);
}

/* The `accumulator` setting acts as a plan with that one field. */
static bool apply_accumulator_setting(Planning *planning, const EmulationTarget *target) {
    return target->settings->accumulator != ACCUMULATE_AUTO &&
           overrule(planning, &(tn_plan){.fields = field_bit(FIELD_ACCUMULATOR),
                                         .numbers[FIELD_ACCUMULATOR] = (int)target->accumulator});
}

static tn_status plan_reproducibly(Planning *planning, const Call *call, Family family,
                                   tn_dtype value_dtype, const void *problem) {
    const Planner *planner = planner_of(family);
    InvariantPlanner *plan_invariantly = is_invariant(call) ? invariant_planners[family] : NULL;
    if (plan_invariantly &&
        plan_invariantly(&planning->plan, tensor_cores_of(call->device), call->settings, problem)) {
        if (call->device.type == TN_DEVICE_CPU)
            return FAIL(TN_ERROR_UNSUPPORTED,
                        "the invariant profile runs this on tensor cores, which the cpu lacks; "
                        "use cuda, or a simulated GPU such as sim:h100");
        planning->layout = planner->layout;
        return TN_OK;
    }
    if (value_dtype == TN_INT64 || (planner->imitate && !planner->layout)) return TN_OK;
    if (!planner->plan_portably)
        return FAIL(TN_ERROR_UNSUPPORTED, "the %s profile has no plan for this op",
                    is_invariant(call) ? "invariant" : "portable");
    if (planner->plan_portably(&planning->plan, value_dtype, problem))
        planning->layout = planner->layout;
    return TN_OK;
}

tn_status plan_launch(Planning *planning, const Call *call, const tn_device_info *hardware,
                      Family family, tn_dtype value_dtype, const void *problem) {
    const tn_plan *given = call->context->plan;
    const bool has_native_kernels = value_dtype != TN_FLOAT16 && value_dtype != TN_FLOAT80;
    planning->layout = NULL;
    const bool is_native = !imitates_cpu(call) && !imitates_gpu(call) && !is_reproducible(call);
    if (is_native && has_native_kernels && !given) return TN_OK;
    if (call->device.type == TN_DEVICE_EXACT) return TN_OK;

    const Planner *planner = planner_of(family);
    if (call->device.type == TN_DEVICE_CUDA &&
        (!has_native_kernels || applies_to(planner->layout, given)))
        return FAIL(TN_ERROR_UNSUPPORTED, "%s needs the cpu or a simulated GPU, not cuda",
                    has_native_kernels ? "a plan of your own" : "this accumulator");

    if (is_reproducible(call)) {
        TRY(plan_reproducibly(planning, call, family, value_dtype, problem));
        overrule(planning, given);
        return TN_OK;
    }

    const EmulationTarget target = target_of(call, hardware, value_dtype, &planning->library);
    const FidelityRule *rule = NULL;
    if (planner->imitate && value_dtype == TN_INT64 && !planner->plans_integers)
        rule = &unrounded_rule;
    else if (planner->imitate)
        TRY(planner->imitate(&planning->plan, &rule, &target, problem));
    if (rule != &unrounded_rule) planning->layout = planner->layout;

    const bool accumulator_is_set = apply_accumulator_setting(planning, &target);
    undo_library_cut(planning, given);
    const bool overruled = overrule(planning, given);
    if (rule && rule->basis == TN_RESTS_ON_ATOMICS)
        planning->uncontended_label =
            label_by_rule(uncontended_rule, &target, overruled || accumulator_is_set);
    if (target.kind != TARGET_NONE)
        planning->label = label_by_rule(rule, &target, overruled || accumulator_is_set);
    else if (has_native_kernels && !overruled)
        planning->layout = NULL;
    if (target.kind == TARGET_CPU && planning->layout && family == FAMILY_POINTWISE)
        label_c_library(&planning->label, &planning->plan.pointwise, problem);
    return TN_OK;
}
