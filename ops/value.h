/* The type that a kernel computes in.
 *
 * Each kernel file is compiled once for float32, once for float64 and, where that has a meaning,
 * once for int64 or the x87's float80. So kernels are plain code over `Value`, whatever their
 * tensors' dtypes, and the choice of accumulator is the dispatcher's choice among those builds. */
#pragma once

#include "runtime/dtype.h"
#include "runtime/rounding.h"

#ifndef __cplusplus
#include <tgmath.h>
#endif

#if defined(VALUE_FLOAT32)
typedef float Value;
#define VALUE_DTYPE TN_FLOAT32
#define VALUE_NAME float32
#elif defined(VALUE_FLOAT64)
typedef double Value;
#define VALUE_DTYPE TN_FLOAT64
#define VALUE_NAME float64
#elif defined(VALUE_FLOAT80)
typedef long double Value;
#define VALUE_DTYPE TN_FLOAT80
#define VALUE_NAME float80
#elif defined(VALUE_INT64)
typedef int64_t Value;
#define VALUE_DTYPE TN_INT64
#define VALUE_NAME int64
#else
#error "the build must choose a value type"
#endif

#define JOIN_TOKENS(a, b) a##_##b
#define JOIN(a, b) JOIN_TOKENS(a, b)

/* Integers wrap round on overflow, which in C only unsigned ones do. */
#ifdef VALUE_INT64
#define VALUE_HIGHEST INT64_MAX
#define VALUE_LOWEST INT64_MIN
FORMULA Value plus(Value a, Value b) {
    return (Value)((uint64_t)a + (uint64_t)b);
}
FORMULA Value times(Value a, Value b) {
    return (Value)((uint64_t)a * (uint64_t)b);
}
FORMULA Value times_plus(Value a, Value b, Value c) {
    return plus(times(a, b), c);
}
FORMULA bool is_nan(Value x) {
    (void)x;
    return false;
}
FORMULA int64_t value_to_int64(Value x) {
    return x;
}
FORMULA int32_t value_to_int32(Value x) {
    return (int32_t)x;
}
#else
#define VALUE_HIGHEST ((Value)INFINITY)
#define VALUE_LOWEST (-VALUE_HIGHEST)
FORMULA Value plus(Value a, Value b) {
    return a + b;
}
FORMULA Value times(Value a, Value b) {
    return a * b;
}
FORMULA Value times_plus(Value a, Value b, Value c) {
#ifdef VALUE_FLOAT80
    return a * b + c; /* the x87 has no FMA */
#else
    return fma(a, b, c);
#endif
}
FORMULA bool is_nan(Value x) {
    return x != x;
}
FORMULA int64_t value_to_int64(Value x) {
    return truncate_to_int64((double)x); /* audit: deliberate */
}
FORMULA int32_t value_to_int32(Value x) {
    return truncate_to_int32((double)x); /* audit: deliberate */
}
#endif

/* NaN wins. */
FORMULA Value maximum(Value a, Value b) {
    return ((b > a) | is_nan(b)) ? b : a;
}
FORMULA Value minimum(Value a, Value b) {
    return ((b < a) | is_nan(b)) ? b : a;
}

/* Processors differ in the sign and payload that they give a NaN. */
FORMULA Value with_canonical_nan(Value x) {
#ifdef VALUE_INT64
    return x;
#else
    return is_nan(x) ? (Value)NAN : x;
#endif
}

/* A float that rounds to 16 bits as `x` itself would. */
FORMULA float before_16_bits(Value x) {
#ifdef VALUE_FLOAT32
    return x;
#else
    return round_to_odd_float((double)x);
#endif
}

/* Rounds `x` to float32, float16 or bfloat16. Any other dtype leaves it as it is. */
FORMULA Value round_as(tn_dtype dtype, Value x) {
    switch (dtype) {
    case TN_FLOAT32: return (Value)(float)x;
    case TN_FLOAT16: return (Value)widen_float16(round_to_float16(before_16_bits(x)));
    case TN_BFLOAT16: return (Value)widen_bfloat16(round_to_bfloat16(before_16_bits(x)));
    case TN_FLOAT64:
    case TN_INT64:
    case TN_INT32:
    case TN_INT16:
    case TN_INT8:
    case TN_UINT8:
    case TN_BOOL:
    NON_ARITHMETIC_CASES:
        break;
    }
    return x;
}

FORMULA Value multiply_add(bool fused, Value a, Value b, Value c) {
    return fused ? times_plus(a, b, c) : plus(times(a, b), c);
}

FORMULA bool is_value_type(tn_dtype dtype) {
    return dtype == VALUE_DTYPE;
}

/* A GPU takes longer to jump through a switch's table than to move an element. The empty statement
 * keeps the compiler from putting this case back among the others. */
FORMULA bool takes_shortcut(tn_dtype dtype) {
#ifdef __CUDA_ARCH__
    int difference = dtype - VALUE_DTYPE;
    asm("" : "+r"(difference));
    return __builtin_expect(difference == 0, 1);
#else
    (void)dtype;
    return false;
#endif
}

/* The dispatcher lets no dtype but bool leave the two switches below. On a GPU the trap is hidden
 * in assembly, because one more way out would change how nvcc unrolls its loops. */
FORMULA void expect_bool(tn_dtype dtype) {
#ifdef __CUDA_ARCH__
    asm volatile("{ .reg .pred p; setp.ne.s32 p, %0, %1; @p trap; }" ::"r"(int(dtype)),
                 "n"(int(TN_BOOL)));
#else
    if (dtype != TN_BOOL) impossible_dtype();
#endif
}

FORMULA Value load_value(const void *at, tn_dtype dtype) {
    if (takes_shortcut(dtype)) return *(const Value *)at;
    switch (dtype) {
    case TN_FLOAT64: return (Value) * (const double *)at;
    case TN_FLOAT32: return (Value) * (const float *)at;
    case TN_FLOAT16: return (Value)widen_float16(*(const uint16_t *)at);
    case TN_BFLOAT16: return (Value)widen_bfloat16(*(const uint16_t *)at);
    case TN_INT64: return (Value) * (const int64_t *)at;
    case TN_INT32: return (Value) * (const int32_t *)at;
    case TN_INT16: return (Value) * (const int16_t *)at;
    case TN_INT8: return (Value) * (const int8_t *)at;
    case TN_UINT8: return (Value) * (const uint8_t *)at;
    case TN_BOOL:
    NON_ARITHMETIC_CASES:
        break;
    }
    expect_bool(dtype);
    return (Value)(*(const uint8_t *)at != 0);
}

FORMULA void store_value(void *at, tn_dtype dtype, Value x) {
    if (takes_shortcut(dtype)) {
        *(Value *)at = x;
        return;
    }
    switch (dtype) {
    case TN_FLOAT64: *(double *)at = (double)x; return;
    case TN_FLOAT32: *(float *)at = (float)x; return;
    case TN_FLOAT16: *(uint16_t *)at = round_to_float16(before_16_bits(x)); return;
    case TN_BFLOAT16: *(uint16_t *)at = round_to_bfloat16(before_16_bits(x)); return;
    case TN_INT64: *(int64_t *)at = value_to_int64(x); return;
    case TN_INT32: *(int32_t *)at = value_to_int32(x); return;
    case TN_INT16: *(uint16_t *)at = (uint16_t)value_to_int64(x); return;
    case TN_INT8:
    case TN_UINT8: *(uint8_t *)at = (uint8_t)value_to_int64(x); return;
    case TN_BOOL:
    NON_ARITHMETIC_CASES:
        break;
    }
    expect_bool(dtype);
    *(uint8_t *)at = x != 0;
}
