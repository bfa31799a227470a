/* threshold, hardtanh and their backward ops. threshold's is also relu's. */
#pragma once

#include "functions/function.h"

/* The forward op passes x as `above` too. NaN counts as above the threshold. */
FORMULA Value threshold_backward_formula(Evaluation *e) {
    const Value x = e->x[0], above = e->x[1], threshold = e->x[2], below = e->x[3];
    return x <= threshold ? below : above;
}

FORMULA Value hardtanh_backward_formula(Evaluation *e) {
    const Value dy = e->x[0], x = e->x[1], low = e->x[2], high = e->x[3];
    return ((x <= low) | (x >= high)) ? 0 : dy;
}

#if BUILDING(DEFINITIONS)
#include "dispatch/promotion.h"

/* threshold_kernel_cuda, in ATen's cuda/ActivationThresholdKernel.cu, rounds the threshold to the
 * tensors' dtype. */
static const FidelityRule *plan_threshold(PointwisePlan *plan, const EmulationTarget *target,
                                          const Pointwise *problem) {
    (void)plan;
    const double threshold = problem->scalars[0].real;
    const bool moves = rounded_to(result_dtype(problem), threshold) != threshold;
    return target->kind == TARGET_GPU && moves ? function_rules(problem) : &unrounded_rule;
}

static void replay_threshold(Replay r, Elements y, const Elements *x) {
    const Elements threshold = rounds_each_step(r, y.dtype) ? rounded(r, y.dtype, x[2]) : x[2];
    map_into(r, y, FUNCTION_threshold_backward, INPUTS(x[0], x[1], threshold, x[3]));
}

const FunctionTraits threshold_backward_traits = {
    .never_rounds = true,
    .rules = {{"threshold and its backward op on a GPU, where 16 bits do not hold the threshold",
               .on_sim = TN_VERIFIED, .on_cuda = TN_VERIFIED, .basis = TN_RESTS_ON_PYTORCH}},
    .plan = plan_threshold,
    .replay = replay_threshold,
};

/* For functions that compare with their scalars, which every device must do at one precision. */
static tn_status run_comparing(Call *call, Function function, const tn_tensor *first,
                               const tn_tensor *second, const double *scalars) {
    Elementwise work = {function, .inputs = TENSOR_LIST(first, second)};
    TRY(promote_inputs(&work));
    if (work.dtype == TN_BOOL) return FAIL(TN_ERROR_DTYPE, "expected numbers, not bool");
    for (int i = 0; i < function_table[function].scalars; i++)
        work.scalars[i] = rounded_to(value_type(work.dtype), scalars[i]);
    return run_elementwise(call, &work);
}

static const Param threshold_params[] = {
    INPUT_PARAM(0, "input", TENSOR),
    SCALAR_PARAM(0, "threshold", REQUIRED),
    SCALAR_PARAM(1, "value", REQUIRED),
};

static tn_status define_threshold(Call *call, const void *arguments) {
    const FunctionArgs *args = arguments;
    const tn_tensor *input = args->inputs[0], *above = args->inputs[1] ? args->inputs[1] : input;
    return run_comparing(call, FUNCTION_threshold_backward, input, above, args->scalars);
}

static const tn_workload_info threshold_workload = {
    &matrix_shape,
    ARGUMENTS(SIZED("input", "*", NORMAL), FIXED("threshold", "0.5"), FIXED("value", "0"))};

const Op op_threshold = {
    .info = {"threshold", "value where input <= threshold, and input elsewhere", 1,
             .aten = "threshold", AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_VALUES,
             .workload = &threshold_workload},
    .define = define_threshold,
    PARAMS(threshold_params),
    APPLIES(threshold_backward),
};

tn_status tn_threshold(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                       double threshold, double value) {
    return dispatch(&op_threshold, context, &out,
                    &(FunctionArgs){{input}, .scalars = {threshold, value}});
}

static const Param threshold_backward_params[] = {
    INPUT_PARAM(1, "grad_output", TENSOR),
    INPUT_PARAM(0, "input", TENSOR),
    SCALAR_PARAM(0, "threshold", "0"),
};

const Op op_threshold_backward = {
    .info = {"threshold_backward", "the gradient of threshold, or of relu", 1,
             .aten = "threshold_backward", AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_VALUES,
             .workload = &backward_workload},
    .define = define_threshold,
    PARAMS(threshold_backward_params),
    APPLIES(threshold_backward),
};

tn_status tn_threshold_backward(const tn_context *context, tn_tensor **out,
                                const tn_tensor *grad_output, const tn_tensor *input,
                                double threshold) {
    return dispatch(&op_threshold_backward, context, &out,
                    &(FunctionArgs){{input, grad_output}, .scalars = {threshold}});
}

static const Param hardtanh_params[] = {
    INPUT_PARAM(0, "input", TENSOR),
    SCALAR_PARAM(0, "min_val", "-1"),
    SCALAR_PARAM(1, "max_val", "1"),
};

/* Unlike clamp, it keeps an integer dtype, and truncates the bounds. */
static tn_status define_hardtanh(Call *call, const void *arguments) {
    const FunctionArgs *args = arguments;
    const tn_tensor *operands[] = {args->inputs[0], NULL, NULL, NULL};
    const tn_dtype dtype = operands[0]->view.dtype;
    TRY(require_signed(operands[0]));
    for (int i = 0; i < 2; i++) {
        tn_tensor **bound = call_slot(call);
        TRY(tn_number_float(bound,
                            is_floating(dtype) ? args->scalars[i] : trunc(args->scalars[i])));
        if (!is_floating(dtype)) TRY(check_fits(&(*bound)->view, dtype));
        operands[1 + i] = *bound;
    }
    return run_elementwise(call, &(Elementwise){FUNCTION_clamp, operands, .dtype = dtype});
}

const Op op_hardtanh = {
    .info = {"hardtanh", "input, kept between min_val and max_val", 1, .aten = "hardtanh",
             AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_VALUES, .workload = &unary_workload},
    .define = define_hardtanh,
    PARAMS(hardtanh_params),
    APPLIES(clamp),
};

tn_status tn_hardtanh(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                      double min_val, double max_val) {
    return dispatch(&op_hardtanh, context, &out,
                    &(FunctionArgs){{input}, .scalars = {min_val, max_val}});
}

/* Where the input is NaN, PyTorch's CPU gives 0 in vectors, and passes the gradient on in tails. */
static const FidelityRule *plan_hardtanh_backward(PointwisePlan *plan,
                                                  const EmulationTarget *target,
                                                  const Pointwise *problem) {
    (void)plan;
    return target->kind == TARGET_CPU ? function_rules(problem) : &unrounded_rule;
}

const FunctionTraits hardtanh_backward_traits = {
    .never_rounds = true,
    .rules = {{"hardtanh's backward op on a CPU", .on_cpu = TN_ASSUMED,
               .basis = TN_RESTS_ON_PYTORCH}},
    .plan = plan_hardtanh_backward,
};

static const Param hardtanh_backward_params[] = {
    INPUT_PARAM(0, "grad_output", TENSOR),
    INPUT_PARAM(1, "input", TENSOR),
    SCALAR_PARAM(0, "min_val", "-1"),
    SCALAR_PARAM(1, "max_val", "1"),
};

static tn_status define_hardtanh_backward(Call *call, const void *arguments) {
    const FunctionArgs *args = arguments;
    TRY(require_floating(args->inputs[1]->view.dtype));
    return run_comparing(call, FUNCTION_hardtanh_backward, args->inputs[0], args->inputs[1],
                         args->scalars);
}

const Op op_hardtanh_backward = {
    .info = {"hardtanh_backward", "hardtanh's gradient", 1, .aten = "hardtanh_backward",
             AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_VALUES, .workload = &backward_workload},
    .define = define_hardtanh_backward,
    PARAMS(hardtanh_backward_params),
    APPLIES(hardtanh_backward),
};

tn_status tn_hardtanh_backward(const tn_context *context, tn_tensor **out,
                               const tn_tensor *grad_output, const tn_tensor *input, double min_val,
                               double max_val) {
    return dispatch(&op_hardtanh_backward, context, &out,
                    &(FunctionArgs){{grad_output, input}, .scalars = {min_val, max_val}});
}
#endif
