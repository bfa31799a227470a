/* Elementwise work, as kernels see it. */
#pragma once

#include "dispatch/loop.h"
#include "ops/pointwise/function_flags.h"

enum { MAX_INPUTS = MAX_OPERANDS - 1 };

/* A number in both forms, since neither holds all of the other's values. */
typedef struct Scalar {
    double real;
    int64_t integer;
} Scalar;

#ifdef VALUE_INT64
#define SCALAR_VALUE(scalar) ((scalar).integer)
#else
#define SCALAR_VALUE(scalar) ((Value)(scalar).real)
#endif

typedef struct Pointwise {
    Function function;
    Scalar scalars[MAX_SCALARS];  /* the function's parameters, such as add's alpha */
    Scalar constants[MAX_INPUTS]; /* for the inputs that have no data */
    Loop loop;                    /* the output, then the inputs */
} Pointwise;

/* The sum of a SUMMED function's results, over `divisor`. The loop's output is one element. */
typedef struct PointwiseSum {
    Pointwise terms;
    double divisor;
} PointwiseSum;

/* Leaves out the loop and unused constants, since a small call would feel the cost of clearing
 * them. */
static inline void pointwise_init(Pointwise *problem, Function function, int input_count) {
    const Scalar zero = {0, 0};
    problem->function = function;
    for (int i = 0; i < MAX_SCALARS; i++)
        problem->scalars[i] = zero;
    for (int i = 0; i < input_count; i++)
        problem->constants[i] = zero;
}
