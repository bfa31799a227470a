#include "ops/pointwise/plan.h"

#include "dispatch/profile.h"
#include "ops/pointwise/function_planners.h"
#include "runtime/plan_layout.h"

static const char *const variants[] = {
    [POINTWISE_CPU] = "cpu",
    [POINTWISE_GPU] = "gpu",
    [POINTWISE_PORTABLE] = "portable",
};

static const PlanMember members[] = {
    PLAN_VARIANT(PointwisePlan, variant),
    PLAN_TAILS(PointwisePlan, tails),
    PLAN_NUMBER(PointwisePlan, fma, FIELD_FMA),
    PLAN_NUMBER(PointwisePlan, math_function, FIELD_MATH_FUNCTION),
    PLAN_NUMBER(PointwisePlan, reciprocal, FIELD_RECIPROCAL),
    PLAN_NUMBER(PointwisePlan, cast, FIELD_CAST),
};

static const PlanLayout layout = {PLAN_MEMBERS(members), PLAN_VARIANTS(variants)};

/* vectorized_loop, in ATen's cpu/Loops.h, takes two vectors at a time. It runs where all operands
 * are dense but for one scalar. */
Tails cpu_tails(const Pointwise *problem, const EmulationTarget *target, int64_t vector_bytes) {
    const Loop *loop = &problem->loop;
    bool dense = true;
    int scalars = 0;
    for (const Operand *operand = loop->operands; operand < loop->operands + loop->operand_count;
         operand++) {
        scalars += operand->strides[0] == 0;
        dense &= operand->strides[0] == 0 || operand->strides[0] == dtype_size(operand->dtype);
    }
    const int64_t group = 2 * vector_bytes / dtype_size(result_dtype(problem));
    return (Tails){dense && scalars <= 1 ? group : INT64_MAX, loop->sizes[0],
                   thread_piece(target, loop->count, CPU_GRAIN)};
}

const FidelityRule *plan_sleef_on_cpu(PointwisePlan *plan, const EmulationTarget *target,
                                      const Pointwise *problem) {
    if (target->kind == TARGET_CPU)
        plan->tails = cpu_tails(problem, target, target->isa == ISA_AVX512 ? 64 : 32);
    return function_rules(problem);
}

const FidelityRule *plan_libm_on_cpu(PointwisePlan *plan, const EmulationTarget *target,
                                     const Pointwise *problem) {
    if (target->kind == TARGET_CPU) plan->math_function = MATH_LIBM;
    return function_rules(problem);
}

const FidelityRule *plan_closed_on_cpu(PointwisePlan *plan, const EmulationTarget *target,
                                       const Pointwise *problem) {
    if (target->kind == TARGET_CPU && result_dtype(problem) == TN_FLOAT32)
        plan->math_function = MATH_ROUNDED;
    return function_rules(problem);
}

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    const Pointwise *work = problem;
    const FunctionTraits *traits = function_table[work->function].traits;
    PointwisePlan *plan = storage;
    *plan = (PointwisePlan){.variant = target->kind == TARGET_CPU ? POINTWISE_CPU : POINTWISE_GPU,
                            .fma = FUSES_ALL,
                            .math_function = math_library_of(target),
                            .cast = target->kind == TARGET_GPU   ? CAST_CUDA
                                    : target->kind == TARGET_CPU ? CAST_X86
                                                                 : CAST_SATURATING};
    const FidelityRule *chosen = traits->plan           ? traits->plan(plan, target, work)
                                 : traits->never_rounds ? &unrounded_rule
                                                        : traits->rules;
    if (chosen && chosen->calls) *rule = chosen;
    return TN_OK;
}

/* Only a floating result can be rounded, be NaN, or be a zero with a sign. */
static bool plan_portably(void *storage, tn_dtype accumulator, const void *problem) {
    (void)accumulator;
    *(PointwisePlan *)storage = (PointwisePlan){
        .variant = POINTWISE_PORTABLE, .fma = FUSES_ALL, .math_function = MATH_PORTABLE};
    return is_floating(result_dtype(problem));
}

/* The rules are in the functions' traits. */
const Planner pointwise_planner = {&layout, imitate, .plan_portably = plan_portably};

/* PyTorch does so only for a tensor on the CPU, which would make the bits depend on the device. */
bool reads_scalars_as_numbers(const Call *call) {
    return is_reproducible(call);
}

/* PyTorch's CPU does, and the copy's density decides where its scalar tails lie. */
bool converts_into_copies(const Call *call) {
    return imitates_cpu(call);
}

bool passes_as_constant(const Call *call, Function function, int index, const View *input) {
    if (!imitates_cpu(call)) return true;
    switch (function_table[function].traits->cpu_scalars) {
    case CPU_SCALARS_ALL: return true;
    case CPU_SCALARS_SECOND: return index == 1;
    case CPU_SCALARS_SECOND_NUMBER: return index == 1 && input->is_number;
    case CPU_SCALARS_NUMBERS: return input->is_number;
    case CPU_SCALARS_NONE: break;
    }
    return false;
}
