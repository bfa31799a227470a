/* Runs: up to RUN elements of any dtype and stride, presented as a plain array of Values.
 *
 * A run is converted through a buffer that stays in the first-level cache, or used where it lies if
 * it needs no conversion. So a kernel's arithmetic is one simple loop, which the compiler
 * vectorises. */
#pragma once

#include "backends/cpu/streaming.h"
#include "backends/cpu/variant.h"

#define read_run VARIANT(read_run)
#define write_run VARIANT(write_run)

enum { RUN = 1024 };

typedef struct RunBuffer {
    _Alignas(CACHE_LINE) Value values[RUN];
} RunBuffer;

/* Strides are in bytes. Returns `buffer` or `data`. With a longer buffer it reads more than RUN. */
const Value *read_run(Value *buffer, const char *data, tn_dtype dtype, int64_t stride,
                      int64_t count);

/* Like read_run, but always into `values`. */
static inline void copy_run(Value *values, const char *data, tn_dtype dtype, int64_t stride,
                            int64_t count) {
    const Value *read = read_run(values, data, dtype, stride, count);
    if (read != values) memcpy(values, read, (size_t)count * sizeof(Value));
}

/* Where to compute the Values that write_run will be given. */
static inline Value *run_target(Value *buffer, char *data, tn_dtype dtype, int64_t stride) {
    return dtype == VALUE_DTYPE && stride == sizeof(Value) ? (Value *)data : buffer;
}

void write_run(char *data, tn_dtype dtype, int64_t stride, const Value *values, int64_t count);
