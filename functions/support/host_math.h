/* The loops that a math function's routine is made of: one for each form that a library takes. */
#pragma once

#include "backends/cpu/direct.h"
#include "functions/support/evaluation.h"

#include <sleef.h>

/* The C library's function on a Value. */
#ifdef VALUE_FLOAT32
#define LIBM(name) name##f
#else
#define LIBM(name) name
#endif

SPECIALISED void run_scalars(Value function(Value), MathBatch batch) {
#pragma omp simd
    for (int64_t i = 0; i < batch.count; i++)
        batch.results[i] = function(batch.x[i]);
}

SPECIALISED void run_scalar_pairs(Value function(Value, Value), MathBatch batch) {
#pragma omp simd
    for (int64_t i = 0; i < batch.count; i++)
        batch.results[i] = function(batch.x[i], batch.y[i]);
}

/* The tail goes through a vector too, so that no result depends on where its element lies.
 * A function of SLEEF needs a wrapper to be passed here, since Clang sees a const return type. */
SPECIALISED void run_vectors(Vector function(Vector), MathBatch batch) {
    int64_t i = 0;
    for (; i + VECTOR_LANES <= batch.count; i += VECTOR_LANES)
        vector_store(batch.results + i, function(vector_load(batch.x + i)));
    if (i == batch.count) return;
    const int64_t left = batch.count - i;
    vector_write(VALUE_DTYPE, batch.results, i, left,
                 function(vector_read(VALUE_DTYPE, batch.x, i, left)));
}

SPECIALISED void run_vector_pairs(Vector function(Vector, Vector), MathBatch batch) {
    for (int64_t i = 0, left = batch.count; left > 0; i += VECTOR_LANES, left -= VECTOR_LANES)
        vector_write(VALUE_DTYPE, batch.results, i, left,
                     function(vector_read(VALUE_DTYPE, batch.x, i, left),
                              vector_read(VALUE_DTYPE, batch.y, i, left)));
}

/* As run_scalars, for a long function: its code appears once, since the tail fills a vector too. */
SPECIALISED void run_lanes(Value function(Value), MathBatch batch) {
    for (int64_t i = 0, left = batch.count; left > 0; i += VECTOR_LANES, left -= VECTOR_LANES) {
        Value lanes[VECTOR_LANES];
        vector_store(lanes, vector_read(VALUE_DTYPE, batch.x, i, left));
#pragma omp simd
        for (int lane = 0; lane < VECTOR_LANES; lane++)
            lanes[lane] = function(lanes[lane]);
        vector_write(VALUE_DTYPE, batch.results, i, left, vector_load(lanes));
    }
}

/* A function of one argument, in each library. */
typedef struct MathVersions {
    Vector (*sleef)(Vector);
    Value (*libm)(Value), (*portable)(Value);
    Value (*cuda)(Value); /* NULL if the portable version has CUDA's bits */
} MathVersions;

/* Native kernels take the portable version. It is quicker than SLEEF's, and it does not overflow
 * early, as SLEEF's hyperbolic functions do. */
SPECIALISED void run_version(MathLibrary library, MathBatch batch, MathVersions versions) {
    const bool is_portable = batch.is_native || (library == MATH_CUDA && !versions.cuda);
    switch (is_portable ? MATH_PORTABLE : library) {
    case MATH_SLEEF:
    case MATH_ROUNDED: run_vectors(versions.sleef, batch); break;
    case MATH_LIBM: run_scalars(versions.libm, batch); break;
    case MATH_CUDA:
        if (versions.cuda) run_lanes(versions.cuda, batch);
        break;
    case MATH_PORTABLE: run_lanes(versions.portable, batch); break;
    }
}

enum { MOST_INTERLEAVED = 8 };

/* For a function that takes `width` vectors at once, since one alone would wait on its own chain of
 * multiply-adds. Returns the rest of the batch, which is too short for that. */
SPECIALISED MathBatch run_interleaved(void function(int, Vector *), int width, MathBatch batch) {
    const int64_t step = (int64_t)width * VECTOR_LANES;
    for (; batch.count >= step; batch.count -= step, batch.x += step, batch.results += step) {
        Vector vectors[MOST_INTERLEAVED];
#pragma GCC unroll 8
        for (int64_t v = 0; v < width; v++)
            vectors[v] = vector_load(batch.x + v * VECTOR_LANES);
        function(width, vectors);
#pragma GCC unroll 8
        for (int64_t v = 0; v < width; v++)
            vector_store(batch.results + v * VECTOR_LANES, vectors[v]);
    }
    return batch;
}

/* The same function, on a vector at a time. */
SPECIALISED void run_one_by_one(void function(int, Vector *), MathBatch batch) {
    for (int64_t i = 0; i < batch.count; i += VECTOR_LANES) {
        Vector x = vector_read(VALUE_DTYPE, batch.x, i, batch.count - i);
        function(1, &x);
        vector_write(VALUE_DTYPE, batch.results, i, batch.count - i, x);
    }
}

/* A bit for each lane whose result SLEEF may have got wrong: the double exp and pow of SLEEF 3.5
 * overflow from 0.999998 of the largest double on. */
SPECIALISED unsigned doubtful_overflows(Vector y) {
    if (sizeof(Value) != sizeof(double)) return 0;
    const Mask sign = (Mask)vector_broadcast((Value)-0.0);
    return mask_bits((Vector)((Mask)y & ~sign) == VALUE_HIGHEST);
}
