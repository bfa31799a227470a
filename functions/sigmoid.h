/* sigmoid, silu and their backward ops, as ATen's sigmoid_kernel, silu_kernel and
 * silu_backward_kernel write them for the CPU and CUDA. */
#pragma once

#include "functions/exp.h"

FORMULA Value sigmoid_of(Evaluation *e, Value x) {
    return 1 / (1 + math_exp(e, -x));
}

#if FUNCTION_PART == HOST_KERNELS && defined(VALUE_FLOAT32)
#include "backends/cpu/simd/exp.h"
#include "functions/support/host_math.h"

SPECIALISED void run_in_step(void function(int, Vector *), MathBatch batch) {
    run_one_by_one(function, run_interleaved(function, IN_STEP, batch));
}

SPECIALISED void sigmoid_in_step(int count, Vector *x) {
    Vector z[IN_STEP];
    for (int v = 0; v < count; v++)
        z[v] = (Vector)((Mask)x[v] | INT32_MIN);
    exp_of_nonpositive(count, z);
    for (int v = 0; v < count; v++)
        x[v] = vector_select(x[v] < 0, z[v], vector_broadcast(1)) / (1 + z[v]);
}

static inline void run_native_sigmoid(MathLibrary library, MathBatch batch) {
    (void)library;
    run_in_step(sigmoid_in_step, batch);
}
#endif

/* The sigmoid within a longer formula. A native kernel on the CPU takes a quicker way. */
FORMULA Value gate_of(Evaluation *e, Value x) {
#if FUNCTION_PART == HOST_KERNELS && defined(VALUE_FLOAT32)
    if (e->is_native) return call_routine(e, run_native_sigmoid, x);
#endif
    return sigmoid_of(e, x);
}

FORMULA Value sigmoid_formula(Evaluation *e) {
    return sigmoid_of(e, e->x[0]);
}

FORMULA Value silu_formula(Evaluation *e) {
    return e->x[0] / (1 + math_exp(e, -e->x[0]));
}

FORMULA Value sigmoid_backward_formula(Evaluation *e) {
    const Value dy = e->x[0], y = e->x[1];
    return dy * (1 - y) * y;
}

FORMULA Value silu_backward_formula(Evaluation *e) {
    const Value dy = e->x[0], x = e->x[1], gate = gate_of(e, x);
    return dy * gate * maybe_fused(e, x, 1 - gate, 1);
}

#if BUILDING(DEFINITIONS)
static Real exact_sigmoid(const Real *x) {
    return logistic(x[0]);
}

const FunctionTraits sigmoid_traits = {
    .exact = exact_sigmoid,
    .rules = {{"sigmoid", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_sleef_on_cpu,
};

const Op op_sigmoid = {
    .info = {"sigmoid", "1 / (1 + exp(-input))", 1, .aten = "sigmoid", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &unary_workload},
    .define = define_real_unary,
    PARAMS(unary_params),
    .function = FUNCTION_sigmoid,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_sigmoid(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_sigmoid, context, &out, &(UnaryArgs){.input = input});
}

static Real exact_silu(const Real *x) {
    return mul(x[0], logistic(x[0]));
}

const FunctionTraits silu_traits = {
    .exact = exact_silu,
    .rules = {{"silu", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_sleef_on_cpu,
};

const Op op_silu = {
    .info = {"silu", "input * sigmoid(input)", 1, .aten = "silu", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .noise = TN_NOISE_UNDERFLOWING_GATE,
             .workload = &unary_workload},
    .define = define_activation,
    PARAMS(unary_params),
    .function = FUNCTION_silu,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_silu(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_silu, context, &out, &(UnaryArgs){.input = input});
}

static Real exact_sigmoid_backward(const Real *x) {
    return mul(mul(x[0], sub(whole(1), x[1])), x[1]);
}

/* sigmoid_backward_kernel_cuda, in ATen's cuda/BinaryMiscBackwardOpsKernels.cu. The CPU's kernel
 * rounds each step too, but only in float16. */
static void replay_sigmoid_backward(Replay r, Elements y, const Elements *x) {
    const Replay narrow = in_dtype(r, y.dtype);
    if (rounds_each_step(r, y.dtype) || y.dtype == TN_FLOAT16)
        map_into(r, y, FUNCTION_mul,
                 INPUTS(multiplied(narrow, x[0], subtracted(narrow, number(1), x[1])), x[1]));
    else
        map_into(r, y, FUNCTION_sigmoid_backward, x);
}

const FunctionTraits sigmoid_backward_traits = {
    .exact = exact_sigmoid_backward,
    .rules = {{"sigmoid's backward op", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED,
               TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_NONE,
    .replay = replay_sigmoid_backward,
};

const Op op_sigmoid_backward = {
    .info = {"sigmoid_backward", "sigmoid's gradient, from its output", 1,
             .aten = "sigmoid_backward", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &backward_from_output_workload},
    .define = define_in_floats,
    PARAMS(backward_from_output_params),
    APPLIES(sigmoid_backward),
};

tn_status tn_sigmoid_backward(const tn_context *context, tn_tensor **out,
                              const tn_tensor *grad_output, const tn_tensor *output) {
    return dispatch(&op_sigmoid_backward, context, &out,
                    &(FunctionArgs){.inputs = {grad_output, output}});
}

static Real exact_silu_backward(const Real *x) {
    return mul(mul(x[0], logistic(x[1])), add(whole(1), mul(x[1], logistic(negative(x[1])))));
}

const FunctionTraits silu_backward_traits = {
    .exact = exact_silu_backward,
    .rules = {{"silu's backward op", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_NONE,
    .plan = plan_sleef_on_cpu,
};

const Op op_silu_backward = {
    .info = {"silu_backward", "silu's gradient", 1, .aten = "silu_backward", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .noise = TN_NOISE_CANCELLING_SLOPE,
             .workload = &backward_workload},
    .define = define_in_floats,
    PARAMS(backward_params),
    APPLIES(silu_backward),
};

tn_status tn_silu_backward(const tn_context *context, tn_tensor **out, const tn_tensor *grad_output,
                           const tn_tensor *input) {
    return dispatch(&op_silu_backward, context, &out,
                    &(FunctionArgs){.inputs = {grad_output, input}});
}
#endif
