/* Elementary functions, through SLEEF where its versions agree. */
#include "backends/cpu/elementary.h"

#include "backends/cpu/vector_lanes.h"
#include "ops/elementary.h"

#include <sleef.h>

#if defined(__AVX512F__) && defined(VALUE_FLOAT32)
#define SLEEF(name) Sleef_##name##f16_u10avx512f
#elif defined(__AVX512F__)
#define SLEEF(name) Sleef_##name##d8_u10avx512f
#elif defined(__AVX2__) && defined(VALUE_FLOAT32)
#define SLEEF(name) Sleef_##name##f8_u10avx2
#elif defined(__AVX2__)
#define SLEEF(name) Sleef_##name##d4_u10avx2
#elif defined(VALUE_FLOAT32)
#define SLEEF(name) Sleef_##name##f4_u10sse2
#else
#define SLEEF(name) Sleef_##name##d2_u10sse2
#endif

/* SLEEF 3.5's double exp and pow overflow from 0.999998 of the largest double on, so the C library
 * has the last word on an infinity. */
SPECIALISED Vector confirm_overflow(Vector y, const Value *x, const Value *exponents) {
#ifdef VALUE_FLOAT64
    const Mask infinite = (Vector)((Mask)y & INT64_MAX) == VALUE_HIGHEST;
    for (unsigned lanes = mask_bits(infinite); lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        y[lane] = exponents ? pow(x[lane], exponents[lane]) : exp(x[lane]);
    }
#else
    (void)x, (void)exponents;
#endif
    return y;
}

static Vector evaluate(Elementary function, const Value *x, const Value *exponents) {
    switch (function) {
    case ELEMENTARY_EXP: return confirm_overflow(SLEEF(exp)(vector_load(x)), x, NULL);
    case ELEMENTARY_LOG: return SLEEF(log)(vector_load(x));
    case ELEMENTARY_TANH: return SLEEF(tanh)(vector_load(x));
    case ELEMENTARY_RSQRT: return 1 / INTRINSIC(sqrt)(vector_load(x));
    default:
        return confirm_overflow(SLEEF(pow)(vector_load(x), vector_load(exponents)), x, exponents);
    }
}

/* The tail goes through a vector too, so that a result does not depend on where its element lies.
 */
void elementary_run(Elementary function, Value *y, const Value *x, const Value *exponents,
                    int64_t count) {
    if (function == ELEMENTARY_ERF) { /* SLEEF's has other bits in 3.5 than in 3.8 */
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            y[i] = own_erf(x[i]);
        return;
    }
    if (function != ELEMENTARY_POW) exponents = x;
    int64_t i = 0;
    for (; i + VECTOR_LANES <= count; i += VECTOR_LANES)
        vector_store(y + i, evaluate(function, x + i, exponents + i));
    if (i == count) return;
    const size_t bytes = (size_t)(count - i) * sizeof(Value);
    Value tail[VECTOR_LANES] = {0}, tail_exponents[VECTOR_LANES] = {0};
    memcpy(tail, x + i, bytes);
    memcpy(tail_exponents, exponents + i, bytes);
    vector_store(tail, evaluate(function, tail, tail_exponents));
    memcpy(y + i, tail, bytes);
}
