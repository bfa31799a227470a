#include "backends/replay/portable/portable.h"
#include "ops/pointwise/problem.h"

/* Those that are a map of the inputs as they come. */
static MapFunction map_function(PointwiseFunction function) {
    static const MapFunction functions[] = {
        [POINTWISE_CONVERT] = MAP_COPY,
        [POINTWISE_ADD] = MAP_ADD,
        [POINTWISE_MUL] = MAP_MULTIPLY,
        [POINTWISE_DIV] = MAP_DIVIDE,
        [POINTWISE_POW] = MAP_POW,
        [POINTWISE_ABS] = MAP_MAGNITUDE,
        [POINTWISE_EXP] = MAP_EXP_OF_DIFFERENCE,
        [POINTWISE_LOG] = MAP_LOG,
        [POINTWISE_SQRT] = MAP_SQRT,
        [POINTWISE_RSQRT] = MAP_RSQRT,
        [POINTWISE_TANH] = MAP_TANH,
        [POINTWISE_SIGMOID] = MAP_SIGMOID,
        [POINTWISE_ERF] = MAP_ERF,
        [POINTWISE_GELU] = MAP_GELU,
        [POINTWISE_GELU_TANH] = MAP_GELU_TANH,
        [POINTWISE_SILU] = MAP_SILU,
        [POINTWISE_MAXIMUM] = MAP_MAXIMUM,
        [POINTWISE_MINIMUM] = MAP_MINIMUM,
        [POINTWISE_CLAMP] = MAP_CLAMP,
        [POINTWISE_WHERE] = MAP_SELECT,
    };
    return functions[function];
}

tn_status portable_pointwise(Launch *launch, const void *problem) {
    const Pointwise *work = problem;
    Kernel *quicker = launch->executor->float32->kernels[FAMILY_POINTWISE];
    if (quicker && launch->accumulator == TN_FLOAT32 && is_plain_arithmetic(work->function))
        return quicker(launch, work);
    const Elements y = operand_elements(&work->loop, 0);
    tn_status status;
    const Replay r = replay_start(launch, &status, launch->accumulator);
    /* Rounded here, since a float's power is computed in double. */
    const bool is_narrow = r.dtype == TN_FLOAT32;
    Elements x[MAX_INPUTS] = {number(0), number(0), number(0)};
    for (int i = 0; i + 1 < work->loop.operand_count; i++) {
        const double constant = work->constants[i].real;
        x[i] = or_else(operand_elements(&work->loop, 1 + i),
                       is_narrow ? (double)(float)constant : constant);
    }
    const Elements alpha = number(work->alpha.real);
    switch (work->function) {
    case POINTWISE_ADD_SCALED: map_into(r, y, MAP_MULTIPLY_ADD, INPUTS(alpha, x[1], x[0])); break;
    case POINTWISE_ADDCMUL:
        map_into(r, y, MAP_ADD_SCALED_PRODUCT, INPUTS(x[0], alpha, x[1], x[2]));
        break;
    case POINTWISE_NEG: map_into(r, y, MAP_MULTIPLY, INPUTS(x[0], number(-1))); break;
    default: map_into(r, y, map_function(work->function), x); break;
    }
    launch->kernel = "portable_pointwise";
    return status;
}
