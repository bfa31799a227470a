#include "backends/replay/pointwise.h"

#include "functions/traits.h"

void map_with_tails(Replay r, Elements output, Function function, const Elements *inputs) {
    for (Segment s = {0}; next_segment(&s, pointwise_plan(r)->tails, element_count(&output));)
        map_into(within(r, s, 1), output, function, inputs);
}

/* The function's arguments: its inputs, and then its scalar parameters. */
static void list_arguments(Elements *x, const Pointwise *work) {
    const FunctionInfo *info = &function_table[work->function];
    for (int i = 0; i < info->inputs; i++)
        x[i] = or_else(operand_elements(&work->loop, 1 + i), work->constants[i].real);
    for (int i = 0; i < info->scalars; i++)
        x[info->inputs + i] = number(work->scalars[i].real);
}

static tn_status imitate(Launch *launch, const PointwisePlan *plan, const Pointwise *work) {
    const FunctionTraits *traits = function_table[work->function].traits;
    const Elements y = operand_elements(&work->loop, 0);
    if (traits->is_native_enough && traits->is_native_enough(plan, y.dtype))
        return launch_on(launch->native, launch, FAMILY_POINTWISE, launch->accumulator, work);
    Elements x[MAX_ARGUMENTS];
    list_arguments(x, work);
    tn_status status;
    Replay r = replay_start(launch, &status, y.dtype, plan->fma, plan->math_function);
    if (plan->variant == POINTWISE_GPU) r = as_wide_as_accumulator(r);
    if (traits->replay)
        traits->replay(r, y, x);
    else
        map_with_tails(r, y, work->function, x);
    launch->kernel = "replay_pointwise";
    return status;
}

/* The gradient of every square takes one. In double its error is too small to change a float. */
static bool is_first_power(const Launch *launch, const Pointwise *work) {
    return work->function == FUNCTION_pow && launch->accumulator == TN_FLOAT32 &&
           !operand_elements(&work->loop, 2).data && work->constants[1].real == 1 &&
           operand_elements(&work->loop, 1).dtype == operand_elements(&work->loop, 0).dtype;
}

/* The portable profile takes each formula as it stands. */
static tn_status evaluate_portably(Launch *launch, const PointwisePlan *plan,
                                   const Pointwise *work) {
    Pointwise product;
    if (is_first_power(launch, work)) {
        product = *work;
        product.function = FUNCTION_mul;
        work = &product;
    }
    const FunctionInfo *info = &function_table[work->function];
    if (info->flags & ROUNDS_ONCE &&
        has_kernel(launch->executor, launch, FAMILY_POINTWISE, launch->accumulator, work))
        return launch_on(launch->executor, launch, FAMILY_POINTWISE, launch->accumulator, work);
    Elements x[MAX_ARGUMENTS] = {0};
    list_arguments(x, work);
    tn_status status;
    const Replay r =
        replay_start(launch, &status, launch->accumulator, plan->fma, plan->math_function);
    /* Constants are rounded here, since some functions of floats are computed in double. */
    for (int i = 0; r.dtype == TN_FLOAT32 && i < info->inputs + info->scalars; i++)
        x[i].constant = (double)(float)x[i].constant;
    map_into(r, operand_elements(&work->loop, 0), work->function, x);
    launch->kernel = "portable_pointwise";
    return status;
}

tn_status replay_pointwise(Launch *launch, const void *problem) {
    const PointwisePlan *plan = launch->plan;
    return (plan->variant == POINTWISE_PORTABLE ? evaluate_portably : imitate)(launch, plan,
                                                                               problem);
}
