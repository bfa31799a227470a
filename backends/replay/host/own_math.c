#include "backends/replay/host/own_math.h"

#include "ops/elementary.h"

#ifdef __FMA__
#include "backends/replay/host/own_in_step.h"

/* Returns how many elements that covered. */
SPECIALISED int64_t run_in_step(Elementary function, Value *x, int64_t count) {
    int64_t i = 0;
    for (; i + STEP <= count; i += STEP) {
        Vector vectors[IN_STEP];
#pragma GCC unroll 8
        for (int64_t v = 0; v < IN_STEP; v++)
            vectors[v] = vector_load(x + i + v * VECTOR_LANES);
        if (function == ELEMENTARY_EXP)
            own_exp_in_step(IN_STEP, vectors);
        else
            own_erf_in_step(IN_STEP, vectors);
#pragma GCC unroll 8
        for (int64_t v = 0; v < IN_STEP; v++)
            vector_store(x + i + v * VECTOR_LANES, vectors[v]);
    }
    return i;
}
#endif

SPECIALISED void run_as(Elementary function, Value *x, const Value *exponents, int64_t count) {
    int64_t i = 0;
#ifdef __FMA__
    if (function == ELEMENTARY_EXP || function == ELEMENTARY_ERF)
        i = run_in_step(function, x, count);
#endif
#pragma omp simd
    for (int64_t j = i; j < count; j++)
        x[j] = own_elementary(function, x[j], exponents[j]);
}

void own_elementary_run(Elementary function, Value *x, const Value *exponents, int64_t count) {
    switch (function) {
    case ELEMENTARY_EXP: run_as(ELEMENTARY_EXP, x, exponents, count); break;
    case ELEMENTARY_LOG: run_as(ELEMENTARY_LOG, x, exponents, count); break;
    case ELEMENTARY_TANH: run_as(ELEMENTARY_TANH, x, exponents, count); break;
    case ELEMENTARY_ERF: run_as(ELEMENTARY_ERF, x, exponents, count); break;
    case ELEMENTARY_POW: run_as(ELEMENTARY_POW, x, exponents, count); break;
    default: run_as(ELEMENTARY_RSQRT, x, exponents, count); break;
    }
}
