#include "dispatch/planning.h"

#include "dispatch/planner.h"
#include "runtime/parallel.h"

#define FIELD(name) (1U << FIELD_##name)

enum {
    SUM_FIELDS = FIELD(ACCUMULATOR) | FIELD(ORDER),
    NORM_FIELDS = SUM_FIELDS | FIELD(FMA) | FIELD(FORMULA) | FIELD(MATH_FUNCTION),
    PRODUCT_FIELDS = FIELD(ACCUMULATOR) | FIELD(FMA) | (FIELD(COUNT) - FIELD(TF32)),
    POINTWISE_FIELDS =
        FIELD(FMA) | FIELD(FORMULA) | FIELD(MATH_FUNCTION) | FIELD(RECIPROCAL) | FIELD(CAST),
};

static const struct {
    Planner *planner;
    FieldSet fields;
} families[FAMILY_COUNT] = {
    [FAMILY_POINTWISE] = {plan_pointwise, POINTWISE_FIELDS},
    [FAMILY_REDUCE] = {plan_reduction, NORM_FIELDS | FIELD(RECIPROCAL)},
    [FAMILY_BATCH_NORM] = {plan_batch_norm, NORM_FIELDS},
    [FAMILY_BATCH_NORM_BACKWARD] = {plan_batch_norm_backward, NORM_FIELDS},
    [FAMILY_GEMM] = {plan_gemm, PRODUCT_FIELDS},
    [FAMILY_ROWWISE] = {plan_rowwise, NORM_FIELDS | FIELD(RECIPROCAL)},
    [FAMILY_SCAN] = {plan_scan, SUM_FIELDS},
    [FAMILY_CONV] = {plan_conv, PRODUCT_FIELDS},
    [FAMILY_POOL] = {plan_pool, FIELD(ACCUMULATOR) | FIELD(RECIPROCAL)},
    [FAMILY_SEQUENCE] = {plan_sequence, 0},
};

static Original original_of(const Call *call, const tn_device_info *hardware) {
    const Settings *settings = call->settings;
    const Isa isa = imitated_isa((Isa)settings->isa);
    return (Original){
        .side = imitates_gpu(call)   ? SIDE_GPU
                : imitates_cpu(call) ? SIDE_CPU
                                     : SIDE_NONE,
        .settings = settings,
        .threads =
            settings->threads ? settings->threads : (int)min_i64(host_core_count(), MAX_THREADS),
        .isa = isa,
        .gpu = hardware,
        .machine = call->device.type == TN_DEVICE_SIM ? machine_at(call->device.index) : NULL,
    };
}

/* What planners start from: serial sums, and the simpler side's formulas. */
static Plan plain_plan(Side side, tn_dtype value_dtype) {
    TensorCore unused_core = machine_at(TN_SIM_H100)->sixteen_bits;
    unused_core.block = 0;
    return (Plan){
        .accumulator = (int)value_dtype,
        .order = serial_order(),
        .mean_order = serial_order(),
        .fma = FUSES_ALL,
        .formula = side == SIDE_CPU ? RECIPE_CPU : RECIPE_GPU,
        .math_function = side == SIDE_GPU ? MATH_CUDA : MATH_SLEEF,
        .cast = side == SIDE_GPU   ? CAST_CUDA
                : side == SIDE_CPU ? CAST_X86
                                   : CAST_SATURATING,
        .tensor_core = unused_core,
        .slices = 1,
        .slice_multiple = 1,
    };
}

static void plan_for_any_device(Planning *planning, const Call *call, Family family,
                                tn_dtype value_dtype, const void *problem) {
    Plan *plan = &planning->plan.choices;
    *plan = plain_plan(SIDE_NONE, value_dtype);
    if (!plan_portably(plan, family, value_dtype, problem)) return;
    planning->plan.fields = families[family].fields;
    plan_overrule(&planning->plan, call->context->plan);
}

tn_status plan_launch(Planning *planning, const Call *call, const tn_device_info *hardware,
                      Family family, tn_dtype value_dtype, const void *problem) {
    const tn_plan *given = call->context->plan;
    const bool has_kernels = value_dtype != TN_FLOAT16 && value_dtype != TN_FLOAT80;
    planning->plan.fields = 0;
    const bool is_native = !imitates_cpu(call) && !imitates_gpu(call) && !is_portable(call);
    if (is_native && has_kernels && !given) return TN_OK;
    if (call->device.type == TN_DEVICE_EXACT) return TN_OK;
    if (call->device.type == TN_DEVICE_CUDA &&
        (!has_kernels || (given && given->fields & families[family].fields)))
        return FAIL(TN_ERROR_UNSUPPORTED, "%s needs the cpu or a simulated GPU, not cuda",
                    has_kernels ? "a plan of your own" : "this accumulator");

    if (is_portable(call)) {
        plan_for_any_device(planning, call, family, value_dtype, problem);
        return TN_OK;
    }

    const Original original = original_of(call, hardware);
    Plan *plan = &planning->plan.choices;
    Claim claim = CLAIM_UNROUNDED;
    *plan = plain_plan(original.side, value_dtype);
    if (families[family].planner && value_dtype != TN_INT64)
        TRY(families[family].planner(plan, &claim, &original, problem));
    if (claim != CLAIM_UNROUNDED) planning->plan.fields = families[family].fields;

    const bool accumulator_is_set = call->settings->accumulator != ACCUMULATE_AUTO &&
                                    planning->plan.fields & FIELD(ACCUMULATOR);
    if (accumulator_is_set) plan->accumulator = (int)value_dtype;
    const bool overruled = plan_overrule(&planning->plan, given);
    if (original.side != SIDE_NONE)
        planning->label = label_claim(claim, &original, overruled || accumulator_is_set);
    else if (has_kernels && !overruled)
        planning->plan.fields = 0;
    return TN_OK;
}
