#include "backends/cpu/elementary.h"
#include "backends/replay/host/executor.h"
#include "backends/replay/host/gpu_math.h"
#include "backends/replay/map_steps.h"
#include "ops/elementary.h"
#include "runtime/parallel.h"

static Value from_libm(Elementary function, Value x, Value exponent) {
    switch (function) {
    case ELEMENTARY_EXP: return exp(x);
    case ELEMENTARY_LOG: return log(x);
    case ELEMENTARY_TANH: return tanh(x);
    case ELEMENTARY_ERF: return erf(x);
    case ELEMENTARY_POW: return pow(x, exponent);
    default: return 1 / sqrt(x);
    }
}

SPECIALISED void own_run_as(Elementary function, Value *restrict x, const Value *restrict exponents,
                            int64_t count) {
    for (int64_t i = 0; i < count; i++)
        x[i] = own_elementary(function, x[i], exponents[i]);
}

static void own_run(Elementary function, Value *x, const Value *exponents, int64_t count) {
    switch (function) {
    case ELEMENTARY_EXP: own_run_as(ELEMENTARY_EXP, x, exponents, count); break;
    case ELEMENTARY_LOG: own_run_as(ELEMENTARY_LOG, x, exponents, count); break;
    case ELEMENTARY_TANH: own_run_as(ELEMENTARY_TANH, x, exponents, count); break;
    case ELEMENTARY_ERF: own_run_as(ELEMENTARY_ERF, x, exponents, count); break;
    case ELEMENTARY_POW: own_run_as(ELEMENTARY_POW, x, exponents, count); break;
    default: own_run_as(ELEMENTARY_RSQRT, x, exponents, count); break;
    }
}

static void evaluate(MathLibrary math, Elementary function, Value *x, const Value *exponents,
                     int64_t count) {
    if (math == MATH_PORTABLE)
        own_run(function, x, exponents, count);
    else if (math == MATH_LIBM)
        for (int64_t i = 0; i < count; i++)
            x[i] = from_libm(function, x[i], exponents[i]);
    else
        (math == MATH_CUDA ? gpu_elementary_run : elementary_run)(function, x, x, exponents, count);
}

SPECIALISED void apply(MapFunction function, int arity, bool fused, MathLibrary math, Value *output,
                       const Value *const *given, int64_t count) {
    const Value *inputs[MAX_MAP_INPUTS], *elementary = given[0];
    for (int k = 0; k < MAX_MAP_INPUTS; k++)
        inputs[k] = given[k < arity ? k : 0];
    RunBuffer buffer;
    if (map_elementary(function) != ELEMENTARY_NONE) {
        for (int64_t i = 0; i < count; i++)
            buffer.values[i] = map_argument(function, fused, inputs[0][i], inputs[1][i]);
        evaluate(math, map_elementary(function), buffer.values, inputs[1], count);
        elementary = buffer.values;
    }
    /* The output is apart from an input, or its very elements. */
    INDEPENDENT_ITERATIONS
    for (int64_t i = 0; i < count; i++) {
        const Value x[] = {inputs[0][i], inputs[1][i], inputs[2][i], inputs[3][i],
                           inputs[4][i], inputs[5][i], inputs[6][i], inputs[7][i]};
        output[i] = with_canonical_nan(map_finish(function, fused, x, elementary[i]));
    }
}

SPECIALISED void apply_as(bool fused, const Map *map, Value *output, const Value *const *inputs,
                          int64_t count) {
#define CASE(name, arity)                                                                          \
    case MAP_##name: apply(MAP_##name, arity, fused, map->math, output, inputs, count); break;
    switch (map->function) { MAP_FUNCTIONS(CASE) }
#undef CASE
}

static void map_range(const void *problem, int64_t task, int worker) {
    (void)worker;
    const Map *map = problem;
    const Elements *output = &map->output;
    const int64_t begin = map->begin + task * GRAIN, end = min_i64(begin + GRAIN, map->end);
    RunBuffer buffers[MAX_MAP_INPUTS], results;
    const Value *inputs[MAX_MAP_INPUTS] = {results.values};
    for (int64_t at = begin; at < end; at += RUN) {
        const int64_t count = min_i64(RUN, end - at);
        for (int k = 0; k < map->input_count; k++) {
            const Elements *input = &map->inputs[k];
            if (at == begin || RUN % element_count(input) != 0) /* else its run is still right */
                inputs[k] = read_elements(buffers[k].values, input, input->data, at, count);
        }
        Value *target = output->rank > 1
                            ? results.values
                            : run_target(results.values, output->data + at * output->strides[0],
                                         output->dtype, output->strides[0]);
        if (map->fused)
            apply_as(true, map, target, inputs, count);
        else
            apply_as(false, map, target, inputs, count);
        write_elements(output, at, target, count);
    }
}

tn_status host_map(Launch *launch, const void *problem) {
    const Map *map = problem;
    parallel_for(launch->threads, ceil_div(map->end - map->begin, GRAIN), map_range, map);
    return TN_OK;
}
