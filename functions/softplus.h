/* softplus, the activations that are made of it, and their backward ops. The formulas follow
 * Activation{Softplus,Mish,LogSigmoid}Kernel.cu, in ATen's cuda folder. */
#pragma once

#include "functions/log1p.h"
#include "functions/sigmoid.h"
#include "functions/tanh.h"

FORMULA Value softplus_of(Evaluation *e, Value x) {
    return math_log1p(e, math_exp(e, x));
}

FORMULA Value softplus_formula(Evaluation *e) {
    const Value x = e->x[0], beta = e->x[1], threshold = e->x[2];
    const Value curve = softplus_of(e, x * beta) / beta;
    return x * beta > threshold ? x : curve;
}

FORMULA Value softplus_backward_formula(Evaluation *e) {
    const Value dy = e->x[0], x = e->x[1], beta = e->x[2], threshold = e->x[3];
    if (e->is_native) {
        const Value gate = gate_of(e, x * beta);
        return x * beta > threshold ? dy : dy * gate;
    }
    const Value z = math_exp(e, x * beta);
    return x * beta > threshold ? dy : dy * z / (z + 1);
}

FORMULA Value log_sigmoid_formula(Evaluation *e) {
    const Value x = e->x[0];
    return (x < 0 ? x : 0) - softplus_of(e, -fabs(x));
}

FORMULA Value log_sigmoid_backward_formula(Evaluation *e) {
    const Value dy = e->x[0], x = e->x[1], z = math_exp(e, -fabs(x)), tail = z / (1 + z);
    return dy * (x < 0 ? 1 - tail : tail);
}

/* With z = exp(x) and n = z (z + 2), tanh(softplus(x)) is n / (n + 2). Native kernels take that
 * way, which needs one math function for three. From MISH_LIMIT on, mish is x in every dtype. */
enum { MISH_LIMIT = 21 };

FORMULA Value limited_exp(Evaluation *e, Value x) {
    return math_exp(e, x > MISH_LIMIT ? (Value)MISH_LIMIT : x);
}

FORMULA Value mish_formula(Evaluation *e) {
    const Value x = e->x[0];
    if (!e->is_native) return x * math_tanh(e, softplus_of(e, x));
    const Value z = limited_exp(e, x), n = z * (z + 2);
    return x * (n / (n + 2));
}

FORMULA Value mish_backward_formula(Evaluation *e) {
    const Value dy = e->x[0], x = e->x[1];
    if (e->is_native) {
        const Value z = limited_exp(e, x), n = z * (z + 2);
        const Value rise = x > MISH_LIMIT ? 0 : 4 * z * (z + 1) / (n + 2);
        return dy * (fma(x, rise, n) / (n + 2));
    }
    const Value gate = sigmoid_of(e, x), t = math_tanh(e, softplus_of(e, x));
    return dy * maybe_fused(e, x * gate, tanh_slope(e, t), t);
}

#if BUILDING(DEFINITIONS)
/* Only exponents below zero are taken, which cannot overflow. */
static Real true_softplus(Real x) {
    if (mpfr_signbit(x)) return evaluate(mpfr_log1p, exponential(x));
    return add(x, evaluate(mpfr_log1p, exponential(negative(x))));
}

static Real exact_softplus(const Real *x) {
    Real scaled = mul(x[0], x[1]);
    return mpfr_greater_p(scaled, x[2]) ? x[0] : quotient(true_softplus(scaled), x[1]);
}

static Real exact_softplus_backward(const Real *x) {
    Real scaled = mul(x[1], x[2]);
    return mpfr_greater_p(scaled, x[3]) ? x[0] : mul(x[0], logistic(scaled));
}

static Real exact_log_sigmoid(const Real *x) {
    return negative(true_softplus(negative(x[0])));
}

static Real exact_log_sigmoid_backward(const Real *x) {
    return mul(x[0], logistic(negative(x[1])));
}

static Real exact_mish(const Real *x) {
    return mul(x[0], evaluate(mpfr_tanh, true_softplus(x[0])));
}

static Real exact_mish_backward(const Real *x) {
    Real soft = true_softplus(x[1]);
    Real rise = mul(mul(x[1], logistic(x[1])), square(evaluate(mpfr_sech, soft)));
    return mul(x[0], add(evaluate(mpfr_tanh, soft), rise));
}

extern const FunctionTraits softplus_traits;

/* CUDA's double log1p has PyTorch's bits only as a map of its own: see replay/fused_math.cu. */
static bool takes_cudas_double_log1p(const EmulationTarget *target, const Pointwise *problem) {
    return target->kind == TARGET_GPU && result_dtype(problem) == TN_FLOAT64;
}

static const FidelityRule *plan_with_log1p(PointwisePlan *plan, const EmulationTarget *target,
                                           const Pointwise *problem) {
    if (takes_cudas_double_log1p(target, problem)) return &softplus_traits.rules[1];
    /* log_sigmoid's CPU kernel has no scalar tails. */
    return problem->function == FUNCTION_log_sigmoid ? function_rules(problem)
                                                     : plan_sleef_on_cpu(plan, target, problem);
}

/* PyTorch's CPU reads exp(-|x|) from a buffer of the tensors' dtype. */
static const FidelityRule *plan_log_sigmoid_backward(PointwisePlan *plan,
                                                     const EmulationTarget *target,
                                                     const Pointwise *problem) {
    (void)plan;
    return &function_rules(
        problem)[target->kind == TARGET_CPU && is_16_bit_float(result_dtype(problem))];
}

const FunctionTraits softplus_traits = {
    .exact = exact_softplus,
    .rules = {{"softplus", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
              {"softplus, log_sigmoid, mish and its backward op in float64, on a GPU",
               .on_sim = TN_ASSUMED, .on_cuda = TN_APPROXIMATE, .basis = TN_RESTS_ON_PYTORCH}},
    .plan = plan_with_log1p,
};

const FunctionTraits softplus_backward_traits = {
    .exact = exact_softplus_backward,
    .rules = {{"softplus's backward op", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED,
               TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_NONE,
    .plan = plan_sleef_on_cpu,
};

const FunctionTraits log_sigmoid_traits = {
    .exact = exact_log_sigmoid,
    .rules = {{"log_sigmoid", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_with_log1p,
};

const FunctionTraits log_sigmoid_backward_traits = {
    .exact = exact_log_sigmoid_backward,
    .rules = {{"log_sigmoid's backward op", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED,
               TN_RESTS_ON_PYTORCH},
              {"log_sigmoid's backward op in 16 bits, on a CPU", .on_cpu = TN_APPROXIMATE,
               .basis = TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_NONE,
    .plan = plan_log_sigmoid_backward,
};

const FunctionTraits mish_traits = {
    .exact = exact_mish,
    .rules = {{"mish", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_with_log1p,
};

const FunctionTraits mish_backward_traits = {
    .exact = exact_mish_backward,
    .rules = {{"mish's backward op", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_NONE,
    .plan = plan_with_log1p,
};

static const Param softplus_params[] = {
    INPUT_PARAM(0, "input", TENSOR),
    SCALAR_PARAM(0, "beta", "1"),
    SCALAR_PARAM(1, "threshold", "20"),
};

const Op op_softplus = {
    .info = {"softplus",
             "log(1 + exp(beta * input)) / beta, or input where beta * input > threshold", 1,
             .aten = "softplus", AUTOCAST(NEVER, TO_FLOAT32), .rounding = TN_ROUNDS,
             .workload = &unary_workload},
    .define = define_in_floats,
    PARAMS(softplus_params),
    APPLIES(softplus),
};

tn_status tn_softplus(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                      double beta, double threshold) {
    return dispatch(&op_softplus, context, &out,
                    &(FunctionArgs){{input}, .scalars = {beta, threshold}});
}

static const Param softplus_backward_params[] = {
    INPUT_PARAM(0, "grad_output", TENSOR),
    INPUT_PARAM(1, "input", TENSOR),
    SCALAR_PARAM(0, "beta", "1"),
    SCALAR_PARAM(1, "threshold", "20"),
};

const Op op_softplus_backward = {
    .info = {"softplus_backward", "softplus's gradient", 1, .aten = "softplus_backward",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &backward_workload},
    .define = define_in_floats,
    PARAMS(softplus_backward_params),
    APPLIES(softplus_backward),
};

tn_status tn_softplus_backward(const tn_context *context, tn_tensor **out,
                               const tn_tensor *grad_output, const tn_tensor *input, double beta,
                               double threshold) {
    return dispatch(&op_softplus_backward, context, &out,
                    &(FunctionArgs){{grad_output, input}, .scalars = {beta, threshold}});
}

const Op op_log_sigmoid = {
    .info = {"log_sigmoid", "log(sigmoid(input))", 1, .aten = "log_sigmoid|log_sigmoid_forward",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &unary_workload},
    .define = define_activation,
    PARAMS(unary_params),
    APPLIES(log_sigmoid),
};

tn_status tn_log_sigmoid(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_log_sigmoid, context, &out, &(UnaryArgs){input});
}

const Op op_log_sigmoid_backward = {
    .info = {"log_sigmoid_backward", "log_sigmoid's gradient", 1,
             .aten = "log_sigmoid_backward(buffer=)", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &backward_workload},
    .define = define_in_floats,
    PARAMS(backward_params),
    APPLIES(log_sigmoid_backward),
};

tn_status tn_log_sigmoid_backward(const tn_context *context, tn_tensor **out,
                                  const tn_tensor *grad_output, const tn_tensor *input) {
    return dispatch(&op_log_sigmoid_backward, context, &out,
                    &(FunctionArgs){.inputs = {grad_output, input}});
}

const Op op_mish = {
    .info = {"mish", "input * tanh(softplus(input))", 1, .aten = "mish", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .noise = TN_NOISE_UNDERFLOWING_GATE,
             .workload = &unary_workload},
    .define = define_activation,
    PARAMS(unary_params),
    APPLIES(mish),
};

tn_status tn_mish(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_mish, context, &out, &(UnaryArgs){input});
}

const Op op_mish_backward = {
    .info = {"mish_backward", "mish's gradient", 1, .aten = "mish_backward", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .noise = TN_NOISE_CANCELLING_SLOPE,
             .workload = &backward_workload},
    .define = define_in_floats,
    PARAMS(backward_params),
    APPLIES(mish_backward),
};

tn_status tn_mish_backward(const tn_context *context, tn_tensor **out, const tn_tensor *grad_output,
                           const tn_tensor *input) {
    return dispatch(&op_mish_backward, context, &out,
                    &(FunctionArgs){.inputs = {grad_output, input}});
}
#endif
