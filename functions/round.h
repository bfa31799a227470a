/* Rounding to whole numbers, or to decimal places. */
#pragma once

#include "functions/function.h"

FORMULA Value floor_formula(Evaluation *e) {
    return floor(e->x[0]);
}

FORMULA Value ceil_formula(Evaluation *e) {
    return ceil(e->x[0]);
}

FORMULA Value trunc_formula(Evaluation *e) {
    return trunc(e->x[0]);
}

FORMULA Value frac_formula(Evaluation *e) {
    return e->x[0] - trunc(e->x[0]);
}

FORMULA Value round_formula(Evaluation *e) {
    return rint(e->x[0]);
}

/* One of `up` and `down` is a power of ten, and the other is 1. */
FORMULA Value round_decimals_formula(Evaluation *e) {
    const Value x = e->x[0], up = e->x[1], down = e->x[2];
    return rint(x * up / down) * down / up;
}

#if BUILDING(DEFINITIONS)
const FunctionTraits floor_traits = {.never_rounds = true};
const FunctionTraits ceil_traits = {.never_rounds = true};
const FunctionTraits trunc_traits = {.never_rounds = true};
const FunctionTraits frac_traits = {.never_rounds = true};
const FunctionTraits round_traits = {.never_rounds = true};

/* Integers are whole already. */
static tn_status run_rounding(Call *call, const tn_tensor *input) {
    if (input->view.dtype == TN_BOOL) return FAIL(TN_ERROR_DTYPE, "bool tensors cannot be rounded");
    const Function function =
        is_floating(input->view.dtype) ? call->op->function : FUNCTION_convert;
    return run_elementwise(call, &(Elementwise){function, .inputs = TENSOR_LIST(input)});
}

static tn_status define_rounding(Call *call, const void *arguments) {
    return run_rounding(call, ((const UnaryArgs *)arguments)->input);
}

const Op op_floor = {
    .info = {"floor", "rounds down to a whole number", 1, .aten = "floor", AUTOCAST(NEVER, NEVER),
             .rounding = TN_SELECTS_VALUES, .workload = &unary_workload},
    .define = define_rounding,
    PARAMS(unary_params),
    APPLIES(floor),
};

tn_status tn_floor(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_floor, context, &out, &(UnaryArgs){input});
}

const Op op_ceil = {
    .info = {"ceil", "rounds up to a whole number", 1, .aten = "ceil", AUTOCAST(NEVER, NEVER),
             .rounding = TN_SELECTS_VALUES, .workload = &unary_workload},
    .define = define_rounding,
    PARAMS(unary_params),
    APPLIES(ceil),
};

tn_status tn_ceil(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_ceil, context, &out, &(UnaryArgs){input});
}

const Op op_trunc = {
    .info = {"trunc", "rounds toward zero, to a whole number", 1, .aten = "trunc",
             AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_VALUES, .workload = &unary_workload},
    .define = define_rounding,
    PARAMS(unary_params),
    APPLIES(trunc),
};

tn_status tn_trunc(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_trunc, context, &out, &(UnaryArgs){input});
}

const Op op_frac = {
    .info = {"frac", "input - trunc(input)", 1, .aten = "frac", AUTOCAST(NEVER, NEVER),
             .rounding = TN_SELECTS_VALUES, .workload = &unary_workload},
    .define = define_activation,
    PARAMS(unary_params),
    APPLIES(frac),
};

tn_status tn_frac(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_frac, context, &out, &(UnaryArgs){input});
}

static Real exact_round_decimals(const Real *x) {
    Real steps = evaluate(mpfr_rint_roundeven, quotient(mul(x[0], x[1]), x[2]));
    return quotient(mul(steps, x[2]), x[1]);
}

/* round_decimals_kernel_cuda, in ATen's cuda/UnaryFractionKernels.cu. */
static void replay_round_decimals(Replay r, Elements y, const Elements *x) {
    if (!rounds_each_step(r, y.dtype)) {
        map_into(r, y, FUNCTION_round_decimals, x);
        return;
    }
    const Replay narrow = in_dtype(r, y.dtype);
    const bool scales_up = x[2].constant == 1;
    const Elements scale = rounded(r, y.dtype, x[scales_up ? 1 : 2]);
    const Elements steps = (scales_up ? multiplied : divided)(narrow, x[0], scale);
    map_into(r, y, scales_up ? FUNCTION_div : FUNCTION_mul,
             INPUTS(mapped(r, FUNCTION_round, &steps), scale));
}

const FunctionTraits round_decimals_traits = {
    .exact = exact_round_decimals,
    .rules = {{"round with decimals", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .replay = replay_round_decimals,
};

typedef struct RoundArgs {
    const tn_tensor *input;
    int64_t decimals;
} RoundArgs;

static const Param round_params[] = {
    PARAM(RoundArgs, input, TENSOR, REQUIRED),
    PARAM(RoundArgs, decimals, INT, "0"),
};

static tn_status define_round(Call *call, const void *arguments) {
    const RoundArgs *args = arguments;
    if (args->decimals == 0) return run_rounding(call, args->input);
    FunctionArgs scaled = {{args->input}, .scalars = {1, 1}};
    scaled.scalars[args->decimals < 0] = pow(10.0, fabs((double)args->decimals));
    return run_in_floats(call, FUNCTION_round_decimals, &scaled);
}

const Op op_round = {
    .info = {"round", "rounds to `decimals` places, with ties to even", 1, .aten = "round",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &unary_workload},
    .define = define_round,
    PARAMS(round_params),
    APPLIES(round),
};

tn_status tn_round(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                   int64_t decimals) {
    return dispatch(&op_round, context, &out, &(RoundArgs){input, decimals});
}
#endif
