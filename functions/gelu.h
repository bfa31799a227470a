/* gelu, its tanh approximation, and their backward ops. Plans follow GeluCUDAKernelImpl and
 * GeluBackwardCUDAKernelImpl, in ATen's cuda/ActivationGeluKernel.cu. Their 1 + erf cancels for
 * negative x, so gelu's error is small beside x, and not beside the result. */
#pragma once

#include "functions/erf.h"
#include "functions/sigmoid.h"
#include "functions/tanh.h"

/* The normal density at 0. */
#define BELL_SCALE ((Value)(M_2_SQRTPI * M_SQRT1_2 / 2))
/* The approximation takes the tanh of GELU_SLOPE * (x + GELU_CUBIC * x^3). */
#define GELU_SLOPE ((Value)(M_SQRT2 * M_2_SQRTPI / 2))
#define GELU_CUBIC ((Value)0.044715)

#if FUNCTION_PART == HOST_KERNELS && defined(VALUE_FLOAT32)
/* Phi(x), and the bell exp(-x^2 / 2). The normal tail beyond a is the bell times t p(t), with
 * t = 1 / (1 + 5 a / 16). Unlike 1 + erf, that does not cancel for negative x. */
SPECIALISED void normal_in_step(int count, Vector *phi, Vector *bells, const Vector *x) {
    static const Value p[] = {-0.00960150611F, 0.0800921758F,  -0.223915967F,
                              0.235639264F,    -0.0661810446F, 0.129751071F,
                              0.103964376F,    0.125627257F,   0.124624391F};
    Vector t[IN_STEP], ratios[IN_STEP];
    for (int v = 0; v < count; v++) {
        const Vector magnitude = (Vector)((Mask)x[v] & INT32_MAX);
        t[v] = 1 / vector_multiply_add(magnitude, vector_broadcast(0.3125F), vector_broadcast(1));
        bells[v] = -0.5F * x[v] * x[v];
    }
    exp_of_nonpositive(count, bells);
    evaluate_polynomial(count, ratios, t, p, COUNT_OF(p), 1);
    for (int v = 0; v < count; v++) {
        const Vector tail = ratios[v] * t[v] * bells[v];
        phi[v] = vector_select(x[v] < 0, tail, 1 - tail);
    }
}

SPECIALISED void gelu_in_step(int count, Vector *x) {
    Vector phi[IN_STEP], bells[IN_STEP];
    normal_in_step(count, phi, bells, x);
    for (int v = 0; v < count; v++)
        x[v] *= phi[v];
}

SPECIALISED void gelu_slope_in_step(int count, Vector *x) {
    Vector phi[IN_STEP], bells[IN_STEP];
    normal_in_step(count, phi, bells, x);
    for (int v = 0; v < count; v++)
        x[v] = vector_multiply_add(x[v] * BELL_SCALE, bells[v], phi[v]);
}

static void run_native_gelu(MathLibrary library, MathBatch batch) {
    enum { STEP = IN_STEP * VECTOR_LANES };
    (void)library;
    for (; batch.count >= STEP; batch.count -= STEP, batch.x += STEP, batch.results += STEP) {
        Vector x[IN_STEP];
        for (int64_t line = 0; line < STEP; line += line_length(VALUE_DTYPE))
            __builtin_prefetch((const char *)(batch.x + line) + PREFETCH_BYTES);
        for (int64_t v = 0; v < IN_STEP; v++)
            x[v] = vector_load(batch.x + v * VECTOR_LANES);
        gelu_in_step(IN_STEP, x);
        for (int64_t v = 0; v < IN_STEP; v++)
            vector_send(VALUE_DTYPE, batch.results, v * VECTOR_LANES, batch.streams, x[v]);
    }
    run_one_by_one(gelu_in_step, batch);
}

static void run_native_gelu_slope(MathLibrary library, MathBatch batch) {
    (void)library;
    run_in_step(gelu_slope_in_step, batch);
}
#endif

FORMULA Value gelu_formula(Evaluation *e) {
    const Value x = e->x[0];
#if FUNCTION_PART == HOST_KERNELS && defined(VALUE_FLOAT32)
    if (e->is_native) return whole_routine(e, run_native_gelu);
#endif
    return x / 2 * (1 + math_erf(e, x * (Value)M_SQRT1_2));
}

FORMULA Value gelu_backward_formula(Evaluation *e) {
    const Value dy = e->x[0], x = e->x[1];
#if FUNCTION_PART == HOST_KERNELS && defined(VALUE_FLOAT32)
    if (e->is_native) return dy * call_routine(e, run_native_gelu_slope, x);
#endif
    const Value phi = (1 + math_erf(e, x * (Value)M_SQRT1_2)) / 2;
    return dy * (phi + x * (math_exp(e, -x / 2 * x) * BELL_SCALE));
}

/* (1 + tanh u) / 2 is the sigmoid of 2u, which does not cancel. Native kernels take that way. */
FORMULA Value twice_gelu_argument(Value x) {
    return 2 * GELU_SLOPE * x * fma(GELU_CUBIC * x, x, (Value)1);
}

FORMULA Value tanh_of_gelu_argument(Evaluation *e, Value x) {
    return math_tanh(e, GELU_SLOPE * maybe_fused(e, GELU_CUBIC, x * x * x, x));
}

FORMULA Value gelu_tanh_formula(Evaluation *e) {
    const Value x = e->x[0];
    if (e->is_native) return x / (1 + math_exp(e, -twice_gelu_argument(x)));
    return x / 2 * (1 + tanh_of_gelu_argument(e, x));
}

FORMULA Value gelu_tanh_backward_formula(Evaluation *e) {
    const Value dy = e->x[0], x = e->x[1];
    const Value inner_slope = GELU_SLOPE * maybe_fused(e, 3 * GELU_CUBIC, x * x, 1);
    if (e->is_native) {
        const Value gate = gate_of(e, twice_gelu_argument(x));
        return dy * fma(x * gate * (1 - gate), 2 * inner_slope, gate);
    }
    const Value t = tanh_of_gelu_argument(e, x);
    return dy * ((1 + t) / 2 + x / 2 * tanh_slope(e, t) * inner_slope);
}

#if BUILDING(DEFINITIONS)
/* 1 + erf(t) is erfc(-t), which does not cancel in the negative tail. */
static Real exact_phi(Real x) {
    return mul(real(0.5), evaluate(mpfr_erfc, negative(mul(x, square_root(real(0.5))))));
}

static Real exact_gelu(const Real *x) {
    return mul(x[0], exact_phi(x[0]));
}

static Real exact_gelu_backward(const Real *x) {
    Real bell = exponential(mul(real(-0.5), square(x[1])));
    Real density = quotient(bell, square_root(mul(whole(2), pi())));
    return mul(x[0], add(exact_phi(x[1]), mul(x[1], density)));
}

/* sqrt(8 / pi) (1 + 0.044715 k x^2). With k = 1 that is 2u / x, and with k = 3 the slope of 2u. */
static Real exact_factor(Real x, int k) {
    Real cubic = mul(quotient(whole(44715 * (int64_t)k), whole(1000000)), square(x));
    return mul(square_root(quotient(whole(8), pi())), add(whole(1), cubic));
}

static Real exact_gelu_tanh(const Real *x) {
    return mul(x[0], logistic(mul(x[0], exact_factor(x[0], 1))));
}

static Real exact_gelu_tanh_backward(const Real *x) {
    Real twice_u = mul(x[1], exact_factor(x[1], 1));
    Real rise = mul(mul(x[1], logistic(negative(twice_u))), exact_factor(x[1], 3));
    return mul(mul(x[0], logistic(twice_u)), add(whole(1), rise));
}

const FunctionTraits gelu_traits = {
    .exact = exact_gelu,
    .rules = {{"gelu", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_closed_on_cpu,
};

const FunctionTraits gelu_tanh_traits = {
    .exact = exact_gelu_tanh,
    .rules = {{"gelu's tanh approximation", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED,
               TN_RESTS_ON_PYTORCH}},
    .plan = plan_closed_on_cpu,
};

typedef struct GeluArgs {
    const tn_tensor *input;
    int approximate;
} GeluArgs;

static const Param gelu_params[] = {
    PARAM(GeluArgs, input, TENSOR, REQUIRED),
    CHOICE_PARAM(GeluArgs, approximate, "none|tanh", "none"),
};

static tn_status define_gelu(Call *call, const void *arguments) {
    const GeluArgs *args = arguments;
    const Function function =
        args->approximate == TN_GELU_TANH ? FUNCTION_gelu_tanh : FUNCTION_gelu;
    TRY(require_floating(args->input->view.dtype));
    return run_elementwise(call, &(Elementwise){function, .inputs = TENSOR_LIST(args->input)});
}

const Op op_gelu = {
    .info = {"gelu", "input * Phi(input), or its tanh approximation", 1, .aten = "gelu",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .noise = TN_NOISE_CANCELLING_GATE,
             .workload = &unary_workload},
    .define = define_gelu,
    PARAMS(gelu_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_gelu(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                  tn_gelu_form approximate) {
    return dispatch(&op_gelu, context, &out, &(GeluArgs){input, (int)approximate});
}

const FunctionTraits gelu_backward_traits = {
    .exact = exact_gelu_backward,
    .rules = {{"gelu's backward op", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED,
               TN_RESTS_ON_PYTORCH}},
    .plan = plan_closed_on_cpu,
};

const FunctionTraits gelu_tanh_backward_traits = {
    .exact = exact_gelu_tanh_backward,
    .rules = {{"the backward op of gelu's tanh approximation", TN_APPROXIMATE, TN_VERIFIED,
               TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_closed_on_cpu,
};

static const Param gelu_backward_params[] = {
    INPUT_PARAM(0, "grad_output", TENSOR),
    INPUT_PARAM(1, "input", TENSOR),
    FORM_PARAM("approximate", "none|tanh", "none"),
};

static tn_status define_gelu_backward(Call *call, const void *arguments) {
    const FunctionArgs *args = arguments;
    return run_in_floats(
        call, args->form == TN_GELU_TANH ? FUNCTION_gelu_tanh_backward : FUNCTION_gelu_backward,
        args);
}

const Op op_gelu_backward = {
    .info = {"gelu_backward", "gelu's gradient", 1, .aten = "gelu_backward", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .noise = TN_NOISE_CANCELLING_SLOPE,
             .workload = &backward_workload},
    .define = define_gelu_backward,
    PARAMS(gelu_backward_params),
    APPLIES(gelu_backward),
};

tn_status tn_gelu_backward(const tn_context *context, tn_tensor **out, const tn_tensor *grad_output,
                           const tn_tensor *input, tn_gelu_form approximate) {
    return dispatch(&op_gelu_backward, context, &out,
                    &(FunctionArgs){{grad_output, input}, .form = (int)approximate});
}
#endif
