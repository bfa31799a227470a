/* A sequence of elements in memory, for the steps of a replay to read or write. */
#pragma once

#include "dispatch/loop.h"

/* Dim 0 is the innermost. Past its end the sequence starts again, and a stride of 0 repeats an
 * element, so a value per row or per channel lines up with a whole tensor. */
typedef struct Elements {
    char *data; /* NULL for `constant` throughout */
    tn_dtype dtype;
    int rank;
    int64_t sizes[MAX_DIMS], strides[MAX_DIMS]; /* strides are in bytes */
    double constant;
} Elements;

FORMULA int64_t element_count(const Elements *elements) {
    int64_t count = 1;
    for (int d = 0; d < elements->rank; d++)
        count *= elements->sizes[d];
    return count;
}

FORMULA int64_t element_offset(const Elements *elements, int64_t position) {
    int64_t offset = 0;
    for (int d = 0; d < elements->rank; position /= elements->sizes[d++]) {
        if (position < elements->sizes[d]) return offset + position * elements->strides[d];
        offset += position % elements->sizes[d] * elements->strides[d];
    }
    return offset;
}
