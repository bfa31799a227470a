/* gelu, and its tanh approximation. Plans follow GeluCUDAKernelImpl, in ATen's
 * cuda/ActivationGeluKernel.cu. Its 1 + erf cancels for negative x, so its error is small beside x,
 * and not beside the result. */
#pragma once

#include "functions/erf.h"
#include "functions/tanh.h"

#if FUNCTION_PART == HOST_KERNELS && defined(VALUE_FLOAT32)
#include "backends/cpu/simd/exp.h"
#include "functions/support/host_math.h"

/* x = x Phi(x). The normal tail beyond a is exp(-a^2 / 2) t p(t), with t = 1 / (1 + 5 a / 16).
 * Unlike 1 + erf, that does not cancel for negative x. */
SPECIALISED void gelu_in_step(int count, Vector *x) {
    static const Value p[] = {-0.00960150611F, 0.0800921758F,  -0.223915967F,
                              0.235639264F,    -0.0661810446F, 0.129751071F,
                              0.103964376F,    0.125627257F,   0.124624391F};
    Vector t[IN_STEP], ratios[IN_STEP], bells[IN_STEP];
    for (int v = 0; v < count; v++) {
        const Vector magnitude = (Vector)((Mask)x[v] & INT32_MAX);
        t[v] = 1 / vector_multiply_add(magnitude, vector_broadcast(0.3125F), vector_broadcast(1));
        bells[v] = -0.5F * x[v] * x[v];
    }
    exp_of_nonpositive(count, bells);
    evaluate_polynomial(count, ratios, t, p, COUNT_OF(p), 1);
    for (int v = 0; v < count; v++) {
        const Vector tail = ratios[v] * t[v] * bells[v];
        x[v] *= vector_select(x[v] < 0, tail, 1 - tail);
    }
}

static void run_native_gelu(MathLibrary library, MathBatch batch) {
    (void)library;
    batch = run_interleaved(gelu_in_step, IN_STEP, batch);
    for (int64_t i = 0; i < batch.count; i += VECTOR_LANES) {
        Vector x = vector_read(VALUE_DTYPE, batch.x, i, batch.count - i);
        gelu_in_step(1, &x);
        vector_write(VALUE_DTYPE, batch.results, i, batch.count - i, x);
    }
}
#endif

FORMULA Value gelu_formula(Evaluation *e) {
    const Value x = e->x[0];
#if FUNCTION_PART == HOST_KERNELS && defined(VALUE_FLOAT32)
    if (e->is_native) return call_routine(e, run_native_gelu, x);
#endif
    return x / 2 * (1 + math_erf(e, x * (Value)M_SQRT1_2));
}

FORMULA Value gelu_tanh_formula(Evaluation *e) {
    const Value x = e->x[0], cubic = (Value)0.044715;
    const Value slope = (Value)(M_SQRT2 * M_2_SQRTPI / 2);
    /* (1 + tanh u) / 2 is the sigmoid of 2u, which does not cancel. */
    if (e->is_native) return x / (1 + math_exp(e, -2 * slope * x * fma(cubic * x, x, (Value)1)));
    return x / 2 * (1 + math_tanh(e, slope * maybe_fused(e, cubic, x * x * x, x)));
}

#if BUILDING(DEFINITIONS)
/* 1 + erf(t) is erfc(-t), which does not cancel in the negative tail. */
static Real exact_gelu(const Real *x) {
    Real t = mul(x[0], square_root(real(0.5)));
    return mul(mul(x[0], real(0.5)), evaluate(mpfr_erfc, negative(t)));
}

static Real exact_gelu_tanh(const Real *x) {
    Real cubic = mul(quotient(whole(44715), whole(1000000)), mul(x[0], square(x[0])));
    Real u = mul(square_root(quotient(whole(2), pi())), add(x[0], cubic));
    return mul(x[0], logistic(add(u, u)));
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
#endif
