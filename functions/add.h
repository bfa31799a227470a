/* add, sub and addcmul. */
#pragma once

#include "functions/function.h"

FORMULA Value add_formula(Evaluation *e) {
    return plus(e->x[0], e->x[1]);
}

/* input + alpha * other */
FORMULA Value add_scaled_formula(Evaluation *e) {
    return maybe_fused(e, e->x[2], e->x[1], e->x[0]);
}

/* input + value * tensor1 * tensor2 */
FORMULA Value addcmul_formula(Evaluation *e) {
    return maybe_fused(e, times(e->x[3], e->x[1]), e->x[2], e->x[0]);
}

#if BUILDING(DEFINITIONS)
static Real exact_add(const Real *x) {
    return add(x[0], x[1]);
}

static Real exact_add_scaled(const Real *x) {
    return add(x[0], mul(x[2], x[1]));
}

static Real exact_addcmul(const Real *x) {
    return add(x[0], mul(x[3], mul(x[1], x[2])));
}

/* add_kernel, in ATen's cpu/BinaryOpsKernel.cpp, first rounds its scalars to the result's dtype. */
static Elements addend(Replay r, Elements x, tn_dtype dtype) {
    return x.data || pointwise_plan(r)->variant == POINTWISE_GPU ? x : rounded(r, dtype, x);
}

static bool add_is_native_enough(const PointwisePlan *plan, tn_dtype dtype) {
    return plan->variant == POINTWISE_GPU || !is_16_bit_float(dtype);
}

static void replay_add(Replay r, Elements y, const Elements *x) {
    map_into(r, y, FUNCTION_add, INPUTS(addend(r, x[0], y.dtype), addend(r, x[1], y.dtype)));
}

const FunctionTraits add_traits = {
    .exact = exact_add,
    .rules = {{"add, sub", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .replay = replay_add,
    .is_native_enough = add_is_native_enough,
};

static const FidelityRule *plan_add_scaled(PointwisePlan *plan, const EmulationTarget *target,
                                           const Pointwise *problem) {
    if (target->kind != TARGET_CPU) return function_rules(problem);
    if (is_16_bit_float(result_dtype(problem))) plan->tails = cpu_tails(problem, target, 32);
    const Operand *inputs = problem->loop.operands + 1;
    return &function_rules(problem)[inputs[0].strides[0] == 0 || inputs[1].strides[0] == 0];
}

static bool add_scaled_is_native_enough(const PointwisePlan *plan, tn_dtype dtype) {
    return add_is_native_enough(plan, dtype) && plan->fma & FUSES_RESULTS;
}

/* A tail's scalar code rounds the product to the result's dtype. */
static void replay_add_scaled(Replay r, Elements y, const Elements *x) {
    const Elements a = addend(r, x[0], y.dtype), b = addend(r, x[1], y.dtype),
                   alpha = addend(r, x[2], y.dtype);
    const int64_t count = element_count(&y);
    const Elements product =
        pointwise_plan(r)->tails.group ? temporary(in_dtype(r, y.dtype), count) : number(0);
    for (Segment s = {0}; next_segment(&s, pointwise_plan(r)->tails, count);) {
        if (s.is_tail) {
            map_into(within(r, s, 1), product, FUNCTION_mul, INPUTS(b, alpha));
            map_into(within(r, s, 1), y, FUNCTION_add, INPUTS(a, product));
        } else {
            map_into(within(r, s, 1), y, FUNCTION_add_scaled, INPUTS(a, b, alpha));
        }
    }
}

const FunctionTraits add_scaled_traits = {
    .exact = exact_add_scaled,
    .rules = {{"add and sub with alpha", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED,
               TN_RESTS_ON_PYTORCH},
              {"add and sub with alpha on a CPU, where an operand repeats along the innermost dim",
               .on_cpu = TN_ASSUMED, .basis = TN_RESTS_ON_PYTORCH}},
    .plan = plan_add_scaled,
    .replay = replay_add_scaled,
    .is_native_enough = add_scaled_is_native_enough,
};

/* addcmul_cuda_kernel, in ATen's cuda/PointwiseOpsKernel.cu, multiplies the tensors first. */
static void replay_addcmul(Replay r, Elements y, const Elements *x) {
    const bool scales_last = pointwise_plan(r)->variant == POINTWISE_GPU && x[3].constant != 1;
    map_into(r, y, FUNCTION_addcmul, scales_last ? INPUTS(x[0], x[2], x[3], x[1]) : x);
}

const FunctionTraits addcmul_traits = {
    .exact = exact_addcmul,
    .rules = {{"addcmul", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_NONE,
    .replay = replay_addcmul,
};

static const Param scaled_params[] = {
    PARAM(BinaryArgs, input, OPERAND, REQUIRED),
    PARAM(BinaryArgs, other, OPERAND, REQUIRED),
    PARAM(BinaryArgs, alpha, FLOAT, "1"),
};

static tn_status check_factor(const char *name, double factor, tn_dtype dtype) {
    if (is_floating(dtype) || factor == trunc(factor)) return TN_OK;
    return FAIL(TN_ERROR_DTYPE, "%s tensors need a whole number as %s", tn_dtype_name(dtype), name);
}

static tn_status add_scaled(Call *call, const BinaryArgs *args, double alpha) {
    Elementwise work = {alpha == 1 ? FUNCTION_add : FUNCTION_add_scaled,
                        TENSOR_LIST(args->input, args->other), .scalars = {alpha}};
    TRY(promote_inputs(&work));
    TRY(check_factor("alpha", alpha, work.dtype));
    if (work.dtype == TN_BOOL) work.scalars[0] = alpha != 0;
    return run_elementwise(call, &work);
}

static tn_status define_add(Call *call, const void *arguments) {
    const BinaryArgs *args = arguments;
    return add_scaled(call, args, args->alpha);
}

static tn_status define_sub(Call *call, const void *arguments) {
    const BinaryArgs *args = arguments;
    if (args->input->view.dtype == TN_BOOL || args->other->view.dtype == TN_BOOL)
        return FAIL(TN_ERROR_DTYPE, "bool operands cannot be subtracted");
    return add_scaled(call, args, -args->alpha);
}

const Op op_add = {
    .info = {"add", "input + alpha * other", 1, .aten = "add", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS_ONCE, .is_exact_on_integers = true, .is_exact_on_samples = true,
             .workload = &binary_workload},
    .define = define_add,
    PARAMS(scaled_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
    .takes_storage_only = true,
};

const Op op_sub = {
    .info = {"sub", "input - alpha * other", 1, .aten = "sub|rsub(self=other, other=input)",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS_ONCE, .is_exact_on_integers = true,
             .is_exact_on_samples = true, .workload = &binary_workload},
    .define = define_sub,
    PARAMS(scaled_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
    .takes_storage_only = true,
};

tn_status tn_add(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                 const tn_tensor *other, double alpha) {
    return dispatch(&op_add, context, &out, &(BinaryArgs){input, other, alpha});
}

tn_status tn_sub(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                 const tn_tensor *other, double alpha) {
    return dispatch(&op_sub, context, &out, &(BinaryArgs){input, other, alpha});
}

typedef struct AddcmulArgs {
    const tn_tensor *input, *tensor1, *tensor2;
    double value;
} AddcmulArgs;

static const Param addcmul_params[] = {
    PARAM(AddcmulArgs, input, OPERAND, REQUIRED),
    PARAM(AddcmulArgs, tensor1, OPERAND, REQUIRED),
    PARAM(AddcmulArgs, tensor2, OPERAND, REQUIRED),
    PARAM(AddcmulArgs, value, FLOAT, "1"),
};

static tn_status define_addcmul(Call *call, const void *arguments) {
    const AddcmulArgs *args = arguments;
    Elementwise work = {FUNCTION_addcmul, TENSOR_LIST(args->input, args->tensor1, args->tensor2),
                        .scalars = {args->value}};
    TRY(promote_inputs(&work));
    TRY(check_factor("value", args->value, work.dtype));
    return run_elementwise(call, &work);
}

static const tn_workload_info addcmul_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("tensor1", "*", NORMAL),
                             SIZED("tensor2", "*", NORMAL))};

const Op op_addcmul = {
    .info = {"addcmul", "input + value * tensor1 * tensor2", 1, .aten = "addcmul",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .is_exact_on_integers = true,
             .is_exact_on_samples = true, .workload = &addcmul_workload},
    .define = define_addcmul,
    PARAMS(addcmul_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_addcmul(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                     const tn_tensor *tensor1, const tn_tensor *tensor2, double value) {
    return dispatch(&op_addcmul, context, &out, &(AddcmulArgs){input, tensor1, tensor2, value});
}
#endif
