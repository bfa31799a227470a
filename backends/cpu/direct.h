/* Dense elements read and written as Vectors, and converted in registers.
 *
 * A loop that converts for itself computes while it waits for memory, which one behind a run's
 * buffer cannot. So the hottest loops are compiled for each *direct* dtype: the Value's own, and
 * those that accumulate in it by default and convert in hardware. Other dtypes reach the same loops
 * as runs of Values. */
#pragma once

#include "backends/cpu/run.h"
#include "backends/cpu/simd/combine.h"

/* Calls a SPECIALISED function with a direct dtype as its constant first argument. */
#if defined(VALUE_FLOAT32) && VECTOR_HAS_HALVES
enum { WIDENS_HALVES = true, WIDENS_FLOATS = false };
#define AS_DIRECT(dtype, function, ...)                                                            \
    ((dtype) == TN_FLOAT32   ? function(TN_FLOAT32, __VA_ARGS__)                                   \
     : (dtype) == TN_FLOAT16 ? function(TN_FLOAT16, __VA_ARGS__)                                   \
                             : function(TN_BFLOAT16, __VA_ARGS__))
#elif defined(VALUE_FLOAT64)
enum { WIDENS_HALVES = false, WIDENS_FLOATS = true };
#define AS_DIRECT(dtype, function, ...)                                                            \
    ((dtype) == TN_FLOAT32 ? function(TN_FLOAT32, __VA_ARGS__) : function(TN_FLOAT64, __VA_ARGS__))
#else
enum { WIDENS_HALVES = false, WIDENS_FLOATS = false };
#define AS_DIRECT(dtype, function, ...) function(VALUE_DTYPE, __VA_ARGS__)
#endif

/* Whether these are floats that become doubles as they are read. */
SPECIALISED bool widens_floats(tn_dtype dtype) {
    return WIDENS_FLOATS && dtype == TN_FLOAT32;
}

static inline bool is_direct(tn_dtype dtype) {
    return dtype == VALUE_DTYPE || widens_floats(dtype) ||
           (WIDENS_HALVES && is_16_bit_float(dtype));
}

/* What the direct loops see of dense elements of `dtype`. */
static inline tn_dtype direct_dtype(tn_dtype dtype) {
    return is_direct(dtype) ? dtype : VALUE_DTYPE;
}

/* `dtype` is a direct dtype that is narrower than the Value. */
SPECIALISED Vector widen_vector(tn_dtype dtype, NarrowVector narrow) {
#if defined(VALUE_FLOAT64)
    (void)dtype;
    return vector_from_float32(narrow);
#elif defined(VALUE_FLOAT32) && VECTOR_HAS_HALVES
    if (dtype == TN_FLOAT16) return vector_from_float16(narrow);
    return (Vector)(bits_from_uint16(narrow) << 16);
#else
    (void)dtype;
    (void)narrow;
    __builtin_unreachable();
#endif
}

SPECIALISED NarrowVector narrow_vector(tn_dtype dtype, Vector x) {
#if defined(VALUE_FLOAT64)
    (void)dtype;
    return vector_to_float32(x);
#elif defined(VALUE_FLOAT32) && VECTOR_HAS_HALVES
    if (dtype == TN_FLOAT16) return vector_to_float16(x);
    const VectorBits bits = (VectorBits)x, nearest_even = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    const Vector rounded =
        vector_select(lanes_with_nan(x), (Vector)((VectorBits){0} + 0x7fc0), (Vector)nearest_even);
    return bits_to_uint16((VectorBits)rounded);
#else
    (void)dtype;
    (void)x;
    __builtin_unreachable();
#endif
}

/* Copies in pieces of constant sizes, since masked stores and calls of memcpy are slow. */
SPECIALISED void copy_some_lanes(char *to, const void *lanes, int64_t size, int64_t count) {
    const char *from = lanes;
    if (count >= VECTOR_LANES) {
        memcpy(to, from, (size_t)(VECTOR_LANES * size));
        return;
    }
#pragma GCC unroll 4
    for (int64_t piece = VECTOR_LANES / 2; piece > 0; piece /= 2) {
        if (!(count & piece)) continue;
        memcpy(to, from, (size_t)(piece * size));
        to += piece * size;
        from += piece * size;
    }
}

/* The first `count` elements, and zeros. Nothing beyond them is touched. */
SPECIALISED Vector read_some_lanes(tn_dtype dtype, const char *at, int64_t count) {
#if VECTOR_MASKS_LOADS
    if (dtype == VALUE_DTYPE) return vector_load_first(at, count);
    return widen_vector(dtype, narrow_load_first(at, count));
#else
    Value values[VECTOR_LANES] = {0};
    copy_run(values, at, dtype, dtype_size(dtype), count);
    return vector_load(values);
#endif
}

/* Reads a vector from element `i` on. If only `count` elements exist, the other lanes are zeros. */
SPECIALISED Vector vector_read(tn_dtype dtype, const void *data, int64_t i, int64_t count) {
    const char *at = (const char *)data + i * dtype_size(dtype);
    if (count < VECTOR_LANES) return read_some_lanes(dtype, at, count);
    if (dtype == VALUE_DTYPE) return vector_load((const Value *)at);
    NarrowVector narrow = {0};
    memcpy(&narrow, at, VECTOR_BYTES / 2);
    return widen_vector(dtype, narrow);
}

/* Reads an element for each lane, `offset` bytes on from that lane's address. */
SPECIALISED Vector vector_gather(tn_dtype dtype, const char *const *lanes, int64_t offset) {
    typedef float NarrowFloats __attribute__((vector_size(NARROW_BYTES)));
    typedef uint16_t NarrowShorts __attribute__((vector_size(NARROW_BYTES)));
    Vector values = {0};
    NarrowFloats floats = {0};
    NarrowShorts shorts = {0};
#pragma GCC unroll 16
    for (int lane = 0; lane < VECTOR_LANES; lane++) {
        if (dtype == VALUE_DTYPE)
            values[lane] = *(const Value *)(lanes[lane] + offset);
        else if (widens_floats(dtype))
            floats[lane] = *(const float *)(lanes[lane] + offset);
        else
            shorts[lane] = *(const uint16_t *)(lanes[lane] + offset);
    }
    if (dtype == VALUE_DTYPE) return values;
    return widen_vector(dtype, widens_floats(dtype) ? (NarrowVector)floats : (NarrowVector)shorts);
}

SPECIALISED void vector_write(tn_dtype dtype, void *data, int64_t i, int64_t count, Vector x) {
    char *at = (char *)data + i * dtype_size(dtype);
    if (dtype != VALUE_DTYPE) {
        const NarrowVector narrow = narrow_vector(dtype, x);
        copy_some_lanes(at, &narrow, dtype_size(dtype), count);
    } else {
        copy_some_lanes(at, &x, sizeof(Value), count);
    }
}

/* Writes a whole vector, with a streaming store if `streams` is set: see streaming.h. */
SPECIALISED void vector_send(tn_dtype dtype, void *data, int64_t i, bool streams, Vector x) {
    char *at = (char *)data + i * dtype_size(dtype);
    if (!streams || (dtype != VALUE_DTYPE && VECTOR_BYTES / 2 < NARROW_BYTES)) {
        vector_write(dtype, data, i, VECTOR_LANES, x);
    } else if (dtype == VALUE_DTYPE) {
        vector_stream(at, x);
    } else {
        narrow_stream(at, narrow_vector(dtype, x));
    }
}

/* Like vector_combine, for an `x` that was read as `dtype`. Conversions keep the adders busy, so
 * converted elements are added by the multiply-add units, which give the same bits. */
SPECIALISED Vector combine_read(tn_dtype dtype, ReduceOp reduce_op, Vector total, Vector x) {
    if (reduce_op == REDUCE_SUM && widens_floats(dtype))
        return vector_multiply_add(x, vector_broadcast(1), total);
    return vector_combine(reduce_op, total, x);
}

/* Computes x - centre, in the multiply-add units for the same reason. */
SPECIALISED Vector centre_read(tn_dtype dtype, Vector x, Value centre) {
    if (!widens_floats(dtype)) return x - centre;
    return vector_multiply_add(x, vector_broadcast(1), vector_broadcast(-centre));
}

/* The elements of `dtype` in a cache line, which is a whole number of vectors. */
SPECIALISED int64_t line_length(tn_dtype dtype) {
    return CACHE_LINE / dtype_size(dtype);
}
