#include "backends/cpu/run.h"

#include "backends/cpu/simd/vector.h"

/* Each converts whole vectors of float16 in hardware, and returns the elements that it covered. */
#if VECTOR_HAS_HALVES && (defined(VALUE_FLOAT32) || defined(VALUE_FLOAT64))
static int64_t read_float16_vectors(Value *values, const char *data, int64_t count) {
    int64_t i = 0;
    for (; i + 8 <= count; i += 8)
        widen_float16_vec8(values + i, data + 2 * i);
    return i;
}

static int64_t write_float16_vectors(char *data, const Value *values, int64_t count) {
#ifdef VALUE_FLOAT32
    const float *floats = values;
#else
    float floats[RUN];
    for (int64_t i = 0; i < count; i++)
        floats[i] = before_16_bits(values[i]);
#endif
    int64_t i = 0;
    for (; i + 8 <= count; i += 8)
        narrow_to_float16_vec8(data + 2 * i, floats + i);
    return i;
}
#else
#define read_float16_vectors(values, data, count) 0
#define write_float16_vectors(data, values, count) 0
#endif

SPECIALISED void read_as(tn_dtype dtype, Value *restrict values, const char *restrict data,
                         int64_t stride, int64_t count) {
    int64_t i = 0;
    if (stride != dtype_size(dtype)) {
        for (; i < count; i++)
            values[i] = load_value(data + i * stride, dtype);
        return;
    }
    if (dtype == TN_FLOAT16) i = read_float16_vectors(values, data, count);
    /* Asking for the next run keeps memory busy while this one is worked on. */
    for (const int64_t line = CACHE_LINE / dtype_size(dtype); i + line <= count; i += line) {
        __builtin_prefetch(data + (i + RUN) * dtype_size(dtype));
#pragma omp simd
        for (int64_t j = i; j < i + line; j++)
            values[j] = load_value(data + j * dtype_size(dtype), dtype);
    }
    for (; i < count; i++)
        values[i] = load_value(data + i * dtype_size(dtype), dtype);
}

const Value *read_run(Value *buffer, const char *data, tn_dtype dtype, int64_t stride,
                      int64_t count) {
    if (dtype == VALUE_DTYPE && stride == sizeof(Value)) return (const Value *)data;
    if (stride == 0) {
        const Value x = load_value(data, dtype);
        for (int64_t i = 0; i < count; i++)
            buffer[i] = x;
        return buffer;
    }
    switch (dtype) {
#ifndef VALUE_INT64
    case TN_FLOAT64: read_as(TN_FLOAT64, buffer, data, stride, count); break;
    case TN_FLOAT32: read_as(TN_FLOAT32, buffer, data, stride, count); break;
    case TN_FLOAT16: read_as(TN_FLOAT16, buffer, data, stride, count); break;
    case TN_BFLOAT16: read_as(TN_BFLOAT16, buffer, data, stride, count); break;
#else
    case TN_FLOAT64:
    case TN_FLOAT32:
    case TN_FLOAT16:
    case TN_BFLOAT16: impossible_dtype();
#endif
    case TN_INT64: read_as(TN_INT64, buffer, data, stride, count); break;
    case TN_INT32: read_as(TN_INT32, buffer, data, stride, count); break;
    case TN_INT16: read_as(TN_INT16, buffer, data, stride, count); break;
    case TN_INT8: read_as(TN_INT8, buffer, data, stride, count); break;
    case TN_UINT8: read_as(TN_UINT8, buffer, data, stride, count); break;
    case TN_BOOL:
        read_as(TN_BOOL, buffer, data, stride, count);
        break;
    NON_ARITHMETIC_CASES:
        impossible_dtype();
    }
    return buffer;
}

SPECIALISED void write_as(tn_dtype dtype, char *restrict data, int64_t stride,
                          const Value *restrict values, int64_t count) {
    int64_t i = 0;
    if (stride != dtype_size(dtype)) {
        for (; i < count; i++)
            store_value(data + i * stride, dtype, values[i]);
        return;
    }
    if (dtype == TN_FLOAT16) i = write_float16_vectors(data, values, count);
    for (; i < count; i++)
        store_value(data + i * dtype_size(dtype), dtype, values[i]);
}

void write_run(char *data, tn_dtype dtype, int64_t stride, const Value *values, int64_t count) {
    if ((const char *)values == data) return;
    switch (dtype) {
    case TN_FLOAT64: write_as(TN_FLOAT64, data, stride, values, count); break;
    case TN_FLOAT32: write_as(TN_FLOAT32, data, stride, values, count); break;
    case TN_FLOAT16: write_as(TN_FLOAT16, data, stride, values, count); break;
    case TN_BFLOAT16: write_as(TN_BFLOAT16, data, stride, values, count); break;
    case TN_INT64: write_as(TN_INT64, data, stride, values, count); break;
    case TN_INT32: write_as(TN_INT32, data, stride, values, count); break;
    case TN_INT16: write_as(TN_INT16, data, stride, values, count); break;
    case TN_INT8:
    case TN_UINT8: write_as(TN_UINT8, data, stride, values, count); break;
    case TN_BOOL:
        write_as(TN_BOOL, data, stride, values, count);
        break;
    NON_ARITHMETIC_CASES:
        impossible_dtype();
    }
}
