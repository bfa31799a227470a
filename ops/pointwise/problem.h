/* Elementwise work, as kernels see it. */
#pragma once

#include "dispatch/loop.h"

/* Each row is a function's name and its number of inputs. Kernels make a loop for each. */
// clang-format off
#define POINTWISE_FUNCTIONS(ROW) \
    ROW(CONVERT, 1)              \
    ROW(ADD, 2)                  \
    ROW(ADD_SCALED, 2)           \
    ROW(MUL, 2)                  \
    ROW(DIV, 2)
// clang-format on

#define POINTWISE_ENUMERATOR(name, arity) POINTWISE_##name,
typedef enum PointwiseFunction { POINTWISE_FUNCTIONS(POINTWISE_ENUMERATOR) } PointwiseFunction;
#undef POINTWISE_ENUMERATOR

enum { MAX_INPUTS = MAX_OPERANDS - 1 };

/* A number in both forms, since neither holds all of the other's values. */
typedef struct Scalar {
    double real;
    int64_t integer;
} Scalar;

typedef struct Pointwise {
    PointwiseFunction function;
    Scalar alpha;
    Scalar constants[MAX_INPUTS]; /* for the inputs that have no data */
    Loop loop;                    /* the output, then the inputs */
} Pointwise;
