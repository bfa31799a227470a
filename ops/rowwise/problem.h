/* Work on rows, as kernels see it: reduce each row, then map its elements by the result. */
#pragma once

#include "runtime/dtype.h"

typedef enum RowFunction {
    ROW_SOFTMAX,
    ROW_LOG_SOFTMAX,
    ROW_LOGSUMEXP, /* writes only `centre` */
    ROW_LAYER_NORM,
    ROW_RMS_NORM,
    ROW_WEIGHT_NORM,      /* each row is a group, and has one weight */
    ROW_SOFTMAX_BACKWARD, /* these two take the forward output as their input */
    ROW_LOG_SOFTMAX_BACKWARD,
    ROW_LAYER_NORM_BACKWARD, /* also of group norm */
    ROW_RMS_NORM_BACKWARD,
    ROW_WEIGHT_NORM_BACKWARD, /* also writes `grad_weight` */
} RowFunction;

/* The big tensors are dense [rows, length] arrays of `dtype`. */
typedef struct Rowwise {
    RowFunction function;
    int64_t rows, length;
    tn_dtype dtype;
    const char *input, *gradient;
    char *output;

    /* Dense, or NULL. Element i of a row takes entry ((row % groups) * length + i) / plane. */
    tn_dtype affine_dtype;
    const char *weight, *bias;
    char *grad_weight, *grad_bias;
    int64_t groups, plane;

    /* A value per row, or NULL: written forward, and read backward. */
    tn_dtype statistic_dtype;
    char *centre, *rstd, *norm;

    double eps;
    /* What PyTorch chooses its kernels by. */
    bool is_group_norm, has_later_dims; /* the latter also for weight norm along the last dim */
    int64_t inner;        /* a softmax's elements in later dims, before its rows were gathered */
    tn_dtype given_dtype; /* a softmax's, before its `dtype` argument */

    bool masked_rows_are_zero; /* attention's softmax of a row that is all -inf */
} Rowwise;

FORMULA bool is_backward(RowFunction function) {
    return function >= ROW_SOFTMAX_BACKWARD;
}

/* The entries of a weight or a bias. */
FORMULA int64_t affine_count(const Rowwise *rows) {
    return rows->groups * rows->length / rows->plane;
}
