// Stores that canonicalise NaN: they write the one bit pattern that a CPU would.
#pragma once

#include "ops/value.h"

// As store_value, but with the NaN that a CPU would write. A GPU's conversions choose another.
static __device__ inline void store_canonical(char *at, tn_dtype dtype, Value x) {
    if (!is_nan(x) || !is_floating(dtype))
        store_value(at, dtype, x);
    else if (dtype == TN_FLOAT64)
        *reinterpret_cast<uint64_t *>(at) = 0x7ff8000000000000;
    else if (dtype == TN_FLOAT32)
        *reinterpret_cast<uint32_t *>(at) = 0x7fc00000;
    else
        *reinterpret_cast<uint16_t *>(at) = dtype == TN_FLOAT16 ? 0x7e00 : 0x7fc0;
}

[[maybe_unused]] static __device__ __noinline__ void rewrite_nans(char *at, tn_dtype dtype,
                                                                  int count) {
    asm volatile("" ::: "memory"); // they were written as another type
    for (; count > 0; count--, at += dtype_size(dtype))
        store_canonical(at, dtype, load_value(at, dtype));
}

// Rewrites any NaNs among values that have just been stored side by side. NaNs are rare, so this
// costs little.
template <int COUNT>
__device__ void canonicalise_nans(char *at, tn_dtype dtype, const Value (&values)[COUNT]) {
    bool has_nan = false;
    for (const Value x : values)
        has_nan |= is_nan(x);
    if (has_nan) rewrite_nans(at, dtype, COUNT);
}
