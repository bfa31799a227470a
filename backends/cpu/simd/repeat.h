/* Broadcasting a few consecutive Values. */
#pragma once

#include "backends/cpu/simd/vector.h"

/* Lane i is values[i % count]. The count is a power of two, and the values fit a segment. */
SPECIALISED Vector vector_repeat(int64_t count, const Value *values) {
    typedef uint64_t Words __attribute__((vector_size(VECTOR_BYTES)));
    if (count == 1) return vector_broadcast(*values);
    if (count == sizeof(uint64_t) / sizeof(Value)) {
        uint64_t word;
        memcpy(&word, values, sizeof word);
        return (Vector)((Words){0} + word);
    }
#if defined(__AVX512F__)
    return (Vector)_mm512_broadcast_i32x4(*(const UnalignedSegment *)values);
#elif defined(__AVX2__)
    return (Vector)_mm256_broadcastsi128_si256(*(const UnalignedSegment *)values);
#else
    Vector repeated;
    for (int lane = 0; lane < VECTOR_LANES; lane++)
        repeated[lane] = values[lane % count];
    return repeated;
#endif
}
