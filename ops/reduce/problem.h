/* A reduction, as kernels see it: out = finish(reduce(term(x) for each reduced x)). */
#pragma once

#include "dispatch/loop.h"

typedef enum ReduceOp {
    REDUCE_SUM,
    REDUCE_PRODUCT,
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCE_ARGMAX,
    REDUCE_MOMENTS,  /* the mean, and the squared deviations from it */
    REDUCE_SUM_PAIR, /* two sums side by side, for backward passes */
} ReduceOp;

typedef enum Term {
    TERM_ITSELF,
    TERM_SQUARE,
    TERM_MAGNITUDE,
    TERM_OPPOSITE, /* reverses the order, which makes argmax argmin */
    TERM_NONZERO,
    TERM_POWER,
    TERM_ALL_BYTES, /* whether no byte of an int64 is zero */
} Term;

typedef struct Formula {
    ReduceOp reduce_op;
    Term term;
    double power;   /* of TERM_POWER */
    double divisor; /* the finish divides by this, */
    double root;    /* and then takes this root */
    bool is_mean;
    bool is_distance; /* PyTorch has kernels of its own for cdist and its backward op */
    bool is_foreach;  /* a norm that PyTorch would take with _foreach_norm */
} Formula;

/* That of vector_norm. */
Formula norm_formula(double ord);

FORMULA bool is_plain_sum(const Formula *formula) {
    return formula->reduce_op == REDUCE_SUM && formula->term == TERM_ITSELF;
}

typedef struct Reduction {
    Formula formula;
    Loop kept;    /* over the outputs: the output, then the input */
    Loop reduced; /* over one output's inputs, maybe none; for REDUCE_ARGMAX in row-major order */
} Reduction;

/* Whether neighbours in memory belong to different outputs, as when summing a matrix's columns. */
FORMULA bool reduces_across(const Reduction *reduction) {
    const int64_t between_outputs = reduction->kept.operands[1].strides[0];
    const int64_t within_output = reduction->reduced.operands[0].strides[0];
    return reduction->kept.count > 1 &&
           (reduction->reduced.count <= 1 || between_outputs < within_output);
}
