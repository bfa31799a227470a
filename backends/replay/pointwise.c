#include "backends/replay/replay.h"
#include "dispatch/promotion.h"
#include "ops/pointwise/problem.h"

#include <math.h>

static void apply(Replay r, Elements y, MapFunction function, Elements x, Elements second) {
    for (Stretch s = {0}; next_stretch(&s, r.plan->tails, element_count(&y));)
        map_into(within(r, s, 1), y, function, INPUTS(x, second));
}

/* In these two, a tail's scalar code rounds each step to the result's dtype. */
static void inverse_square_root(Replay r, Elements y, Elements x) {
    for (Stretch s = {0}; next_stretch(&s, r.plan->tails, element_count(&y));) {
        map_into(within(r, s, 1), y, s.is_tail ? MAP_SQRT : MAP_RSQRT, &x);
        if (s.is_tail) map_into(within(r, s, 1), y, MAP_DIVIDE, INPUTS(number(1), y));
    }
}

static void add_scaled(Replay r, Elements y, Elements a, Elements b, Elements alpha) {
    const int64_t count = element_count(&y);
    const Elements product =
        r.plan->tails.group ? temporary(in_dtype(r, y.dtype), count) : number(0);
    for (Stretch s = {0}; next_stretch(&s, r.plan->tails, count);) {
        if (s.is_tail) {
            map_into(within(r, s, 1), product, MAP_MULTIPLY, INPUTS(b, alpha));
            map_into(within(r, s, 1), y, MAP_ADD, INPUTS(a, product));
        } else {
            map_into(within(r, s, 1), y, MAP_MULTIPLY_ADD, INPUTS(b, alpha, a));
        }
    }
}

static void multiply_by_reciprocal(Replay r, Elements y, Elements a, Elements b) {
    map_into(r, y, MAP_MULTIPLY, INPUTS(a, divided(in_dtype(r, TN_FLOAT64), number(1), b)));
}

static void add_product(Replay r, Elements y, const Elements *x, Elements alpha) {
    if (is_gpu_recipe(r.plan->formula) && alpha.constant != 1)
        map_into(r, y, MAP_ADD_SCALED_PRODUCT, INPUTS(x[0], x[1], x[2], alpha));
    else
        map_into(r, y, MAP_ADD_SCALED_PRODUCT, INPUTS(x[0], alpha, x[1], x[2]));
}

/* A tail's scalar code computes in double, from the exponent as it was given. */
static void power_of_floats(Replay r, Elements y, Elements base, Elements given) {
    const Elements exponent = rounded(r, TN_FLOAT32, given);
    for (Stretch s = {0}; next_stretch(&s, r.plan->tails, element_count(&y));)
        map_into(within(s.is_tail ? in_dtype(r, TN_FLOAT64) : r, s, 1), y, MAP_POW,
                 INPUTS(base, s.is_tail ? given : exponent));
}

static void power(Replay r, Elements y, Elements base, Elements exponent) {
    const Replay narrow = in_dtype(r, y.dtype);
    const bool has_shortcuts =
        !exponent.data && (is_gpu_recipe(r.plan->formula) || y.dtype != TN_FLOAT16);
    const double constant = has_shortcuts ? exponent.constant : (double)NAN;
    if (constant == 3)
        map_into(r, y, MAP_MULTIPLY, INPUTS(multiplied(narrow, base, base), base));
    else if (constant == -1 || constant == -2)
        map_into(r, y, MAP_DIVIDE,
                 INPUTS(number(1), constant == -1 ? base : multiplied(narrow, base, base)));
    else if (!exponent.data && y.dtype == TN_FLOAT32)
        power_of_floats(r, y, base, exponent);
    else
        apply(r, y, MAP_POW, base, exponent.data ? exponent : rounded(r, y.dtype, exponent));
}

/* Processors convert to 32 or 64 bits, and the narrower integers are the low bits of those. */
static void cast_to_integer(Replay r, Elements y, Elements x) {
    const bool is_wide = y.dtype == TN_INT64 || y.dtype == TN_UINT8;
    const double limit = is_wide ? 0x1p63 : 0x1p31, highest = y.dtype == TN_INT8 ? -1 : limit;
    const bool nan_is_zero = r.plan->cast == CAST_CUDA && !is_wide && x.dtype != TN_FLOAT64;
    if (r.plan->cast == CAST_SATURATING)
        store(r, y, x);
    else
        map_into(r, y, MAP_REPLACE_OUTLIERS,
                 INPUTS(x, number(limit), number(-limit),
                        number(r.plan->cast == CAST_X86 ? -limit : highest),
                        number(nan_is_zero ? 0 : -limit)));
}

static void convert(Replay r, Elements y, Elements x) {
    if (is_floating(y.dtype))
        store(in_dtype(r, y.dtype), y, x);
    else
        cast_to_integer(in_dtype(r, value_type(x.dtype)), y, x);
}

static MapFunction map_function(PointwiseFunction function) {
    static const MapFunction functions[] = {
        [POINTWISE_EXP] = MAP_EXP_OF_DIFFERENCE,
        [POINTWISE_LOG] = MAP_LOG,
        [POINTWISE_SQRT] = MAP_SQRT,
        [POINTWISE_TANH] = MAP_TANH,
        [POINTWISE_SIGMOID] = MAP_SIGMOID,
        [POINTWISE_ERF] = MAP_ERF,
        [POINTWISE_GELU] = MAP_GELU,
        [POINTWISE_GELU_TANH] = MAP_GELU_TANH,
        [POINTWISE_SILU] = MAP_SILU,
    };
    return functions[function];
}

/* The CPU's add rounds its scalars to the result's dtype first. */
static Elements addend(Replay r, Elements x, tn_dtype dtype) {
    return x.data || is_gpu_recipe(r.plan->formula) ? x : rounded(r, dtype, x);
}

/* The device's own kernel does plain arithmetic in the same way, and sooner. */
static bool is_plain(const Plan *plan, const Pointwise *work) {
    const PointwiseFunction function = work->function;
    const bool has_quirks =
        !is_gpu_recipe(plan->formula) && is_16_bit_float(work->loop.operands[0].dtype);
    return function == POINTWISE_MUL || (function == POINTWISE_DIV && !plan->reciprocal) ||
           (!has_quirks && (function == POINTWISE_ADD ||
                            (function == POINTWISE_ADD_SCALED && plan->fma & FUSES_RESULTS)));
}

tn_status replay_pointwise(Launch *launch, const void *problem) {
    const Pointwise *work = problem;
    if (is_plain(launch->plan, work))
        return launch_on(launch->native, launch, FAMILY_POINTWISE, launch->accumulator, work);
    const Elements y = operand_elements(&work->loop, 0), alpha = number(work->alpha.real);
    Elements x[MAX_INPUTS] = {number(0), number(0), number(0)};
    for (int i = 0; i + 1 < work->loop.operand_count; i++)
        x[i] = or_else(operand_elements(&work->loop, 1 + i), work->constants[i].real);
    tn_status status;
    const Replay r = replay_start(launch, &status, y.dtype);
    switch (work->function) {
    case POINTWISE_CONVERT: convert(r, y, x[0]); break;
    case POINTWISE_ADD:
        map_into(r, y, MAP_ADD, INPUTS(addend(r, x[0], y.dtype), addend(r, x[1], y.dtype)));
        break;
    case POINTWISE_ADD_SCALED:
        add_scaled(r, y, addend(r, x[0], y.dtype), addend(r, x[1], y.dtype),
                   addend(r, alpha, y.dtype));
        break;
    case POINTWISE_DIV: multiply_by_reciprocal(r, y, x[0], x[1]); break;
    case POINTWISE_ADDCMUL: add_product(r, y, x, alpha); break;
    case POINTWISE_POW: power(r, y, x[0], x[1]); break;
    case POINTWISE_RSQRT: inverse_square_root(r, y, x[0]); break;
    default: apply(r, y, map_function(work->function), x[0], number(0)); break;
    }
    launch->kernel = "replay_pointwise";
    return status;
}
