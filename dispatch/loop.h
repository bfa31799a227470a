/* A loop nest over several operands at once: what the iterator hands to kernels. */
#pragma once

#include "runtime/dtype.h"
#include "runtime/shape.h"

#include <string.h>

/* An output, and as many inputs as an elementwise function can have. CUDA kernels are not launched
 * with a whole Loop, but with the operands that they use. */
enum { MAX_OPERANDS = 9 };

typedef struct Operand {
    char *data;
    tn_dtype dtype;
    int64_t strides[MAX_DIMS]; /* in bytes; 0 where it is broadcast */
} Operand;

/* Dim 0 is the innermost, and there always is one. Dims that could be merged have been. */
typedef struct Loop {
    int rank;
    int operand_count;
    int64_t count; /* the product of the sizes */
    int64_t sizes[MAX_DIMS];
    Operand operands[MAX_OPERANDS];
} Loop;

/* Clears only this many operands, since a small call would feel the cost of clearing them all. */
static inline void loop_clear(Loop *loop, int operand_count) {
    memset(loop, 0, offsetof(Loop, operands) + (size_t)operand_count * sizeof(Operand));
}
