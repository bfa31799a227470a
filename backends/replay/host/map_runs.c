/* A map's arithmetic, a cache line at a time. */
#include "backends/replay/host/map_runs.h"

#include "backends/cpu/direct.h"
#include "backends/cpu/elementary.h"
#include "backends/replay/host/executor.h"
#include "backends/replay/host/gpu_math.h"
#include "backends/replay/host/own_math.h"
#include "backends/replay/map_steps.h"

enum {
    /* Elementary functions take so few at a time that memory works while they do. */
    BATCH = 8 * LINE,
    /* The later inputs are mostly coefficients. */
    FETCHED_INPUTS = 3,
};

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

static void evaluate(MathLibrary math, Elementary function, Value *x, const Value *exponents,
                     int64_t count) {
    if (math == MATH_PORTABLE)
        own_elementary_run(function, x, exponents, count);
    else if (math == MATH_LIBM)
        for (int64_t i = 0; i < count; i++)
            x[i] = from_libm(function, x[i], exponents[i]);
    else
        (math == MATH_CUDA ? gpu_elementary_run : elementary_run)(function, x, x, exponents, count);
}

/* The elementary function's results, for the next `count` elements, which fit a batch. */
SPECIALISED void evaluate_batch(MapFunction function, int arity, bool fused, MathLibrary math,
                                Value *restrict results, const Runs *runs, int64_t count) {
    const Value *x = runs->inputs[0], *other = runs->inputs[arity - 1];
    Value exponents[BATCH];
    int64_t line = 0;
#pragma GCC unroll 1
    for (; line + LINE <= count; line += LINE) {
#pragma omp simd
        for (int64_t i = 0; i < LINE; i++) {
            results[line + i] = map_argument(function, fused, x[i], other[i]);
            if (function == MAP_POW) exponents[line + i] = other[i];
        }
        x += runs->steps[0];
        other += runs->steps[arity - 1];
    }
#pragma GCC unroll 1
    for (int64_t i = 0; line + i < count; i++) {
        results[line + i] = map_argument(function, fused, x[i], other[i]);
        if (function == MAP_POW) exponents[line + i] = other[i];
    }
    evaluate(math, map_elementary(function), results, function == MAP_POW ? exponents : results,
             count);
}

SPECIALISED Value result_at(MapFunction function, int arity, bool fused, const Runs *runs,
                            const Value *elementary, int64_t i) {
    const Value *const *in = runs->inputs;
    const Value x[] = {in[0][i],         in[1 % arity][i], in[2 % arity][i], in[3 % arity][i],
                       in[4 % arity][i], in[5 % arity][i], in[6 % arity][i], in[7 % arity][i]};
    const bool has_elementary = map_elementary(function) != ELEMENTARY_NONE;
    return with_canonical_nan(map_finish(function, fused, x, has_elementary ? elementary[i] : *x));
}

/* Writes the next `count` results, and moves the runs on by the whole lines among them. The output
 * is apart from an input, or its very elements. */
SPECIALISED void finish(MapFunction function, int arity, bool fused, Runs *runs,
                        const Value *elementary, int64_t count) {
    int64_t line = 0;
#pragma GCC unroll 1
    for (; line + LINE <= count; line += LINE) {
        _Alignas(CACHE_LINE) Value results[LINE];
#pragma omp simd
        for (int64_t i = 0; i < LINE; i++)
            results[i] = result_at(function, arity, fused, runs, elementary + line, i);
#pragma GCC unroll 4
        for (int64_t i = 0; i < LINE; i += VECTOR_LANES)
            vector_send(VALUE_DTYPE, runs->output, i, runs->streams, vector_load(results + i));
        runs->output += LINE;
#pragma GCC unroll 8
        for (int k = 0; k < arity; k++) {
            if (k < FETCHED_INPUTS)
                __builtin_prefetch((const char *)runs->inputs[k] + PREFETCH_BYTES);
            runs->inputs[k] += runs->steps[k];
        }
    }
    INDEPENDENT_ITERATIONS
#pragma GCC unroll 1
    for (int64_t i = 0; line + i < count; i++)
        runs->output[i] = result_at(function, arity, fused, runs, elementary + line, i);
}

SPECIALISED void apply(MapFunction function, int arity, bool fused, MathLibrary math, Runs runs) {
    if (map_elementary(function) == ELEMENTARY_NONE) {
        finish(function, arity, fused, &runs, runs.output, runs.count);
        return;
    }
    _Alignas(CACHE_LINE) Value batch[BATCH];
    for (int64_t left = runs.count; left > 0; left -= BATCH) {
        evaluate_batch(function, arity, fused, math, batch, &runs, min_i64(BATCH, left));
        finish(function, arity, fused, &runs, batch, min_i64(BATCH, left));
    }
}

/* The others need only one build. */
SPECIALISED bool can_fuse(MapFunction function) {
    return function == MAP_MULTIPLY_ADD || function == MAP_ADD_SCALED_PRODUCT ||
           function == MAP_GELU_TANH || function >= MAP_MULTIPLY_ADD_TWICE;
}

SPECIALISED void apply_as(MapFunction function, int arity, const Map *map, const Runs *runs) {
    if (can_fuse(function) && !map->fused)
        apply(function, arity, false, map->math, *runs);
    else
        apply(function, arity, true, map->math, *runs);
}

void map_runs(const Map *map, const Runs *runs) {
#define CASE(name, arity)                                                                          \
    case MAP_##name: apply_as(MAP_##name, arity, map, runs); break;
    switch (map->function) { MAP_FUNCTIONS(CASE) }
#undef CASE
}
