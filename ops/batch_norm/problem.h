/* Batch norm, forward and backward, as kernels see it. */
#pragma once

#include "ops/reduce/problem.h"

#include <string.h>

/* A value for each channel. `data` is NULL where it is absent or not wanted. */
typedef struct PerChannel {
    char *data;
    tn_dtype dtype;
    int64_t stride; /* in bytes */
} PerChannel;

/* The big tensors are dense [outer, channels, inner] arrays of `dtype`. With channels last, inner
 * is 1; otherwise outer is the batch. */
typedef struct BatchNorm {
    int64_t batch;
    int64_t outer, channels, inner;
    tn_dtype dtype;
    const char *input;
    const char *grad_out; /* backward only */
    char *output;         /* backward: the input's gradient, or NULL */

    PerChannel weight, bias;
    PerChannel running_mean, running_var;
    PerChannel save_mean, save_invstd; /* written forward, read backward */
    PerChannel grad_weight, grad_bias;
    bool training;
    double momentum, eps;

    /* What PyTorch chooses its kernels by, of the input as it was given. */
    bool is_native_op; /* which never goes to cuDNN */
    int rank;
    int64_t width; /* the last dim */
    bool channels_are_adjacent;
    bool resembles_channels_last;
    bool gradient_lies_alike, input_lies_in_columns, gradient_lies_in_columns; /* backward only */
    const Reduction *scattered; /* down to its channels, if it was in no format that it knows */
} BatchNorm;

/* The input seen as [outer, columns, inner], and reduced down to its columns. */
static inline Reduction column_reduction(const BatchNorm *norm, ReduceOp reduce_op, int64_t inner) {
    const int64_t size = dtype_size(norm->dtype), row = norm->channels * norm->inner;
    Reduction reduction;
    memset(&reduction.formula, 0, sizeof reduction.formula);
    loop_clear(&reduction.kept, 2);
    loop_clear(&reduction.reduced, 1);
    reduction.formula.reduce_op = reduce_op;

    Loop *kept = &reduction.kept;
    kept->rank = 1;
    kept->operand_count = 2;
    kept->count = kept->sizes[0] = row / inner;
    kept->operands[1].data = (char *)norm->input;
    kept->operands[1].strides[0] = inner * size;

    Loop *reduced = &reduction.reduced;
    Operand *input = &reduced->operands[0];
    reduced->operand_count = 1;
    reduced->count = norm->outer * inner;
    input->data = (char *)norm->input;
    input->dtype = norm->dtype;
    if (inner > 1) {
        reduced->sizes[0] = inner;
        input->strides[reduced->rank++] = size;
    }
    reduced->sizes[reduced->rank] = norm->outer;
    input->strides[reduced->rank++] = row * size;
    return reduction;
}
