/* Elementary functions, through SLEEF. */
#include "backends/cpu/elementary.h"

#include "backends/cpu/vector.h"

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

static Vector evaluate(Elementary function, const Value *x, const Value *exponents) {
    switch (function) {
    case ELEMENTARY_EXP: return SLEEF(exp)(vector_load(x));
    case ELEMENTARY_LOG: return SLEEF(log)(vector_load(x));
    case ELEMENTARY_TANH: return SLEEF(tanh)(vector_load(x));
    case ELEMENTARY_ERF: return SLEEF(erf)(vector_load(x));
    case ELEMENTARY_RSQRT: return 1 / INTRINSIC(sqrt)(vector_load(x));
    default: return SLEEF(pow)(vector_load(x), vector_load(exponents));
    }
}

/* The tail goes through a vector too, so that a result does not depend on where its element lies.
 */
void elementary_run(Elementary function, Value *y, const Value *x, const Value *exponents,
                    int64_t count) {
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
