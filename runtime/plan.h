/* The choices that the plans of several families are made of.
 *
 * A plan states how a kernel does its arithmetic. Each family has its own plan struct, in
 * ops/FAMILY/plan.h. A plan's fields are independent, so any mixture of two plans for one problem
 * can be carried out. */
#pragma once

#include "runtime/order.h"

#include <tenon/plan.h>

/* Where a multiplication and an addition fuse into an FMA. The values form a bit mask. */
typedef enum Fusion { FUSES_NOTHING, FUSES_SUMS, FUSES_RESULTS, FUSES_ALL } Fusion;

typedef enum MathLibrary {
    MATH_SLEEF,
    MATH_LIBM,
    MATH_ROUNDED,
    MATH_CUDA,
    MATH_PORTABLE
} MathLibrary;

/* The elements that PyTorch's CPU kernels leave to scalar code. In each row, and in each thread's
 * piece, they are the elements after the last whole group of vectors. */
typedef struct Tails {
    int64_t group; /* 0 if there is no scalar code */
    int64_t row, piece;
} Tails;

/* How sums are taken. The plans of reductions, norms and softmax each nest one. */
typedef struct SumPlan {
    tn_dtype accumulator;
    Order order;
    Fusion fma; /* also applies to the results that are made from the sums */
} SumPlan;

/* The most parts of a split-K GEMM. */
enum { MOST_SPLITS = 1 << 20 };
