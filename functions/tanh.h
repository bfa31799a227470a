/* tanh and its backward op. The portable tanh errs by at most 2.42 ULP in float32, and 2.55 in
 * float64. */
#pragma once

#include "functions/exp.h"

/* With t = exp(2|x|) - 1, it is t / (t + 2). */
FORMULA Value portable_tanh(Value x) {
    const Exponential e = split_exp(2 * within_limit(fabs(x), 20), 0);
    const Value scale = two_to_the(e.exponent), t = fma(scale, e.excess, scale - 1);
    return copysign(t / (t + 2), x);
}

MATH_FUNCTION(tanh)

FORMULA Value tanh_formula(Evaluation *e) {
    return math_tanh(e, e->x[0]);
}

/* The derivative of tanh, where its value is y. */
FORMULA Value tanh_slope(Evaluation *e, Value y) {
    return maybe_fused(e, -y, y, 1);
}

FORMULA Value tanh_backward_formula(Evaluation *e) {
    return e->x[0] * tanh_slope(e, e->x[1]);
}

#if BUILDING(HOST_KERNELS)
#include "functions/support/cuda_math.h"
#include "functions/support/host_math.h"

#ifdef VALUE_FLOAT32
SPECIALISED float simulated_tanh(float x) {
    static const float series[] = {0x1.01e104p-6F, -0x1.ac795cp-5F, 0x1.10b282p-3F, -0x1.5553dap-2F,
                                   0};
    const float a = fabsf(x);
    const float near_zero = fmaf(POLYNOMIAL(series, x * x), x, x);
    const float beyond = fmaf(special_reciprocal(special_exp2(a * (2 * log2_e)) + 1), -2, 1);
    return a >= 0.6F ? copysignf(a >= 0x1.205968p3F ? 1 : beyond, x) : near_zero;
}
#else
SPECIALISED double simulated_tanh(double x) {
    static const double series[] = {
        -0x1.0bc46e2f5e964p-16, 0x1.4359f420afc3dp-14,  -0x1.df9f0728c5d84p-13,
        0x1.337d1cec4f033p-11,  -0x1.7d6e9674335b3p-10, 0x1.d6d000d7aad3dp-9,
        -0x1.226e1f3cf1ef5p-7,  0x1.664f47ec0c8cfp-6,   -0x1.ba1ba1b80ab4p-5,
        0x1.111111110fa4ap-3,   -0x1.555555555555p-2,   0};
    const double a = fabs(x);
    const double near_zero = fma(POLYNOMIAL(series, x * x), x, x);
    const GpuExponential e = gpu_exponential(2 * a);
    const double one_minus_e = fma(-fma(e.curve, e.rest, e.rest), e.scale, 1 - e.scale);
    const double beyond = fma(gpu_reciprocal(2 - one_minus_e), -2.0, 1.0);
    const double saturated = copysign(a >= 0x1.30fc2p4 ? 1 : beyond, x);
    return unless_nan(x, a < 0x1.4f92224dd2f1ap-1 ? near_zero : saturated);
}
#endif

SPECIALISED Vector sleef_tanh(Vector x) {
    return SLEEF(tanh)(x);
}

void MATH_ROUTINE(tanh)(MathLibrary library, MathBatch batch) {
    switch (library) {
    case MATH_SLEEF:
    case MATH_ROUNDED: run_vectors(sleef_tanh, batch); break;
    case MATH_LIBM: run_scalars(LIBM(tanh), batch); break;
    case MATH_CUDA: run_scalars(simulated_tanh, batch); break;
    case MATH_PORTABLE: run_scalars(portable_tanh, batch); break;
    }
}
#endif

#if BUILDING(DEFINITIONS)
static Real exact_tanh(const Real *x) {
    return evaluate(mpfr_tanh, x[0]);
}

const FunctionTraits tanh_traits = {
    .exact = exact_tanh,
    .rules = {{"tanh", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_closed_on_cpu,
};

const Op op_tanh = {
    .info = {"tanh", "the hyperbolic tangent", 1, .aten = "tanh", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .noise = TN_NOISE_SATURATING, .workload = &unary_workload},
    .define = define_real_unary,
    PARAMS(unary_params),
    .function = FUNCTION_tanh,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_tanh(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_tanh, context, &out, &(UnaryArgs){.input = input});
}

static Real exact_tanh_backward(const Real *x) {
    return mul(x[0], sub(whole(1), square(x[1])));
}

/* tanh_backward_kernel_cuda, in ATen's cuda/BinaryMiscBackwardOpsKernels.cu. */
static void replay_tanh_backward(Replay r, Elements y, const Elements *x) {
    const Replay narrow = in_dtype(r, y.dtype);
    if (rounds_each_step(r, y.dtype))
        map_into(r, y, FUNCTION_mul,
                 INPUTS(x[0], subtracted(narrow, number(1), multiplied(narrow, x[1], x[1]))));
    else
        map_into(r, y, FUNCTION_tanh_backward, x);
}

const FunctionTraits tanh_backward_traits = {
    .exact = exact_tanh_backward,
    .rules = {{"tanh's backward op", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_NONE,
    .replay = replay_tanh_backward,
};

const Op op_tanh_backward = {
    .info = {"tanh_backward", "tanh's gradient, from its output", 1, .aten = "tanh_backward",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &backward_from_output_workload},
    .define = define_in_floats,
    PARAMS(backward_from_output_params),
    APPLIES(tanh_backward),
};

tn_status tn_tanh_backward(const tn_context *context, tn_tensor **out, const tn_tensor *grad_output,
                           const tn_tensor *output) {
    return dispatch(&op_tanh_backward, context, &out,
                    &(FunctionArgs){.inputs = {grad_output, output}});
}
#endif
