/* Loads and stores for every dtype, the storage-only ones included. */
#pragma once

#include "ops/cast/float8.h"
#include "ops/cast/problem.h"
#include "ops/value.h"

/* Gathers the bits that a double would round away into a sticky one, unless a double is the goal.
 */
FORMULA Value uint64_to_value(uint64_t x, tn_dtype destination) {
    const uint64_t dropped = 0x7ff;
    const bool rounds_again = is_value_type(TN_FLOAT64) && destination != TN_FLOAT64 && x >> 53;
    return (Value)(rounds_again ? (x | ((x & dropped) + dropped)) & ~dropped : x);
}

FORMULA Value load_any(const void *at, tn_dtype dtype, tn_dtype destination) {
    if (is_float8(dtype)) return (Value)widen_float8(dtype, *(const uint8_t *)at);
    if (dtype == TN_UINT16) return (Value) * (const uint16_t *)at;
    if (dtype == TN_UINT32) return (Value) * (const uint32_t *)at;
    if (dtype == TN_UINT64) return uint64_to_value(*(const uint64_t *)at, destination);
    return load_value(at, dtype);
}

FORMULA void store_low_bits(void *at, tn_dtype dtype, uint64_t bits) {
    const int64_t size = dtype_size(dtype);
    if (size == 8) *(uint64_t *)at = bits;
    if (size == 4) *(uint32_t *)at = (uint32_t)bits;
    if (size == 2) *(uint16_t *)at = (uint16_t)bits;
    if (size == 1) *(uint8_t *)at = (uint8_t)bits;
}

#ifdef VALUE_INT64
FORMULA uint64_t integer_bits(Value x, tn_dtype dtype, const Conversion *conversion) {
    (void)dtype, (void)conversion;
    return (uint64_t)x;
}
#else
/* The processor's conversion behind a C++ cast has this many bits. c10::convert takes uint8 by way
 * of int64 (c10/util/TypeCast.h). */
FORMULA int conversion_width(tn_dtype dtype) {
    return dtype_size(dtype) == 8 || dtype == TN_UINT8 ? 64 : 32;
}

/* Whatever is out of range becomes the lowest integer. For the two wide unsigned dtypes, compilers
 * move the upper half of the range down first. */
FORMULA uint64_t cast_as_x86(Value x, tn_dtype dtype) {
    const uint64_t top_bit = UINT64_C(1) << (conversion_width(dtype) - 1);
    const Value limit = (Value)top_bit;
    const bool is_moved = (dtype == TN_UINT32 || dtype == TN_UINT64) && x >= limit;
    if (is_moved) x -= limit;
    return (x >= -limit && x < limit ? (uint64_t)(int64_t)x : top_bit) ^ (is_moved ? top_bit : 0);
}

/* PTX's cvt saturates. It makes NaN 0 only if the source and the result both have 32 bits. */
FORMULA uint64_t cast_as_cuda(Value x, tn_dtype dtype, tn_dtype source) {
    const int width = conversion_width(dtype);
    const uint64_t top_bit = UINT64_C(1) << (width - 1);
    const Value limit = (Value)top_bit;
    if (is_nan(x)) return width == 64 || source == TN_FLOAT64 ? top_bit : 0;
    if (is_storage_only(dtype)) return x <= 0 ? 0 : x >= 2 * limit ? UINT64_MAX : (uint64_t)x;
    return x >= limit ? top_bit - 1 : x <= -limit ? top_bit : (uint64_t)(int64_t)x;
}

FORMULA uint64_t cast_saturating(Value x, tn_dtype dtype) {
    if (dtype == TN_UINT64 && x >= (Value)0x1p63)
        return x < (Value)0x1p64 ? (uint64_t)x : UINT64_MAX;
    return (uint64_t)(dtype == TN_INT32 ? value_to_int32(x) : value_to_int64(x));
}

FORMULA uint64_t integer_bits(Value x, tn_dtype dtype, const Conversion *conversion) {
    return conversion->cast == CAST_X86 ? cast_as_x86(x, dtype)
           : conversion->cast == CAST_CUDA
               ? cast_as_cuda(x, dtype, conversion->loop.operands[1].dtype)
               : cast_saturating(x, dtype);
}
#endif

FORMULA void store_any(void *at, tn_dtype dtype, Value x, const Conversion *conversion) {
    if (is_float8(dtype)) {
        const uint8_t bits = round_to_float8(dtype, before_16_bits(x));
        *(uint8_t *)at =
            conversion->canonicalises_nans ? with_canonical_float8_nan(dtype, bits) : bits;
    } else if (is_floating(dtype) || dtype == TN_BOOL) {
        store_value(at, dtype, conversion->canonicalises_nans ? with_canonical_nan(x) : x);
    } else {
        store_low_bits(at, dtype, integer_bits(x, dtype, conversion));
    }
}
