/* simd/extensions.h for aarch64. BFDOT is not used: it rounds to odd, and so gives other bits than
 * pairs_multiply_add promises. */
#pragma once

#include <stdbool.h>

#define VECTOR_HAS_PAIRS 0

static inline bool processor_multiplies_pairs(void) {
    return false;
}

static inline bool pairs_multiply_faster(void) {
    return false;
}

static inline bool processor_multiplies_shorts(void) {
    return false;
}
