/* Elementwise work, as kernels see it. */
#pragma once

#include "dispatch/loop.h"

/* The dtypes that a function meets, which spares kernels the others. */
typedef enum Domain { DOMAIN_ANY, DOMAIN_FLOATING, DOMAIN_WITH_BOOL } Domain;

/* Each row is a function's name, number of inputs and domain. Kernels make a loop for each. */
// clang-format off
#define POINTWISE_FUNCTIONS(ROW) \
    ROW(CONVERT, 1, ANY)         \
    ROW(ADD, 2, ANY)             \
    ROW(ADD_SCALED, 2, ANY)      \
    ROW(MUL, 2, ANY)             \
    ROW(DIV, 2, FLOATING)        \
    ROW(POW, 2, ANY)             \
    ROW(ADDCMUL, 3, ANY)         \
    ROW(NEG, 1, ANY)             \
    ROW(ABS, 1, ANY)             \
    ROW(EXP, 1, FLOATING)        \
    ROW(LOG, 1, FLOATING)        \
    ROW(SQRT, 1, FLOATING)       \
    ROW(RSQRT, 1, FLOATING)      \
    ROW(TANH, 1, FLOATING)       \
    ROW(SIGMOID, 1, FLOATING)    \
    ROW(ERF, 1, FLOATING)        \
    ROW(GELU, 1, FLOATING)       \
    ROW(GELU_TANH, 1, FLOATING)  \
    ROW(SILU, 1, FLOATING)       \
    ROW(MAXIMUM, 2, ANY)         \
    ROW(MINIMUM, 2, ANY)         \
    ROW(CLAMP, 3, ANY)           \
    ROW(EQ, 2, WITH_BOOL)        \
    ROW(NE, 2, WITH_BOOL)        \
    ROW(LT, 2, WITH_BOOL)        \
    ROW(LE, 2, WITH_BOOL)        \
    ROW(GT, 2, WITH_BOOL)        \
    ROW(GE, 2, WITH_BOOL)        \
    ROW(WHERE, 3, WITH_BOOL)
// clang-format on

#define POINTWISE_ENUMERATOR(name, arity, domain) POINTWISE_##name,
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

/* Those that every profile rounds alike, given a fused multiply-add. */
FORMULA bool is_plain_arithmetic(PointwiseFunction function) {
    return function == POINTWISE_ADD || function == POINTWISE_ADD_SCALED ||
           function == POINTWISE_MUL || function == POINTWISE_DIV;
}
