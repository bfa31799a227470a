#pragma once

#include "runtime/base.h"

#include <inttypes.h>

/* output[o][i] = source[o][indices[i]], where each entry is a stretch of bytes. All are dense.
 * The kernel checks the indices before it writes. */
typedef struct Gather {
    int64_t outer, size, entry_bytes;
    int64_t count;
    const char *source;
    const int64_t *indices;
    char *output;
} Gather;

static inline tn_status fail_index(const Gather *gather, int64_t index) {
    return FAIL(TN_ERROR_ARGUMENT, "index %" PRId64 " is out of range for a dim of size %" PRId64,
                index, gather->size);
}
