/* The NaN of a GPU's own arithmetic and conversions, which the invariant profile's tensor-core ops
 * keep: every bit is set but the sign. */
#pragma once

#include "ops/cast/float8.h"

/* Replaces the NaNs among `count` dense elements of a floating dtype, float32 or narrower. */
static inline void write_gpu_nans(char *data, tn_dtype dtype, int64_t count) {
    typedef uint32_t __attribute__((may_alias)) Word; /* they were written as floats */
    Word *words = (Word *)data;
    uint16_t *halves = (uint16_t *)data;
    uint8_t *bytes = (uint8_t *)data;
    const int infinity = dtype == TN_FLOAT16 ? 0x7c00 : 0x7f80;
    for (int64_t i = 0; i < count; i++)
        if (dtype == TN_FLOAT32)
            words[i] = (words[i] & INT32_MAX) > 0x7f800000 ? INT32_MAX : words[i];
        else if (is_16_bit_float(dtype))
            halves[i] = (halves[i] & INT16_MAX) > infinity ? INT16_MAX : halves[i];
        else
            bytes[i] = with_canonical_float8_nan(dtype, bytes[i]);
}
