/* Instructions that only some processors of an instruction set have, so that a kernel which uses
 * them is chosen at run time. The architecture defines VECTOR_HAS_PAIRS as 1 if the instruction set
 * that is being compiled can have narrow.h's operations on pairs. */
#pragma once

#include <stdbool.h>

/* Whether this processor has pairs_multiply_add, and whether that beats two multiply-adds. */
static inline bool processor_multiplies_pairs(void);
static inline bool pairs_multiply_faster(void);

/* Whether this processor has shorts_multiply_add. */
static inline bool processor_multiplies_shorts(void);

#ifdef __x86_64__
#include "backends/cpu/simd/x86/extensions.h"
#elif defined(__aarch64__)
#include "backends/cpu/simd/aarch64/extensions.h"
#endif
