/* Reading elements as they are, and writing them with the one rounding. */
#pragma once

#include "backends/exact/real.h"
#include "dispatch/loop.h"

#define VALUE_FLOAT64
#include "ops/value.h"

static inline double load(const char *array, tn_dtype dtype, int64_t index) {
    return load_value(array + index * dtype_size(dtype), dtype);
}

static inline void store(char *array, tn_dtype dtype, int64_t index, Real x) {
    store_value(array + index * dtype_size(dtype), dtype,
                dtype == TN_FLOAT64 ? nearest_double(x) : odd_double(x));
}

/* The bytes from an operand's first element to the one at a position in the loop. */
static inline int64_t loop_offset(const Loop *loop, int operand, int64_t position) {
    int64_t offset = 0;
    for (int dim = 0; position > 0; position /= loop->sizes[dim++])
        offset += position % loop->sizes[dim] * loop->operands[operand].strides[dim];
    return offset;
}

static inline char *loop_element(const Loop *loop, int operand, int64_t position) {
    return loop->operands[operand].data + loop_offset(loop, operand, position);
}
