/* What layer_norm and its kin share with each other, and with their backward ops. */
#pragma once

#include "dispatch/op.h"
#include "ops/rowwise/problem.h"

typedef struct NormArgs {
    const tn_tensor *input, *weight, *bias;
    double eps;
    tn_ints normalized_shape;
    int64_t num_groups;
} NormArgs;

typedef struct NormBackwardArgs {
    const tn_tensor *grad_out, *input, *mean, *rstd, *weight, *bias;
    tn_ints normalized_shape, output_mask;
    int64_t num_groups;
} NormBackwardArgs;

#define DEFAULT_EPS 1e-5

/* Describes the rows made by `input`'s trailing dims, which `normalized` must repeat. */
tn_status trailing_rows(Rowwise *rows, Shape *row_shape, const View *input, tn_ints normalized);

/* Takes a weight or bias, which must be of `shape`. */
tn_status take_affine(Call *call, Rowwise *rows, const char **data, const tn_tensor *tensor,
                      const char *name, const Shape *shape);

/* Takes the weight and the bias, and gives the first result. */
tn_status normalise_rows(Call *call, Rowwise *rows, const NormArgs *args, const Shape *affine_shape,
                         tn_memory_format format);

/* Gives those gradients of input, weight and bias that `output_mask` asks for. It may leave out the
 * bias, and the arguments may leave out the mean. `format` is that of the input's gradient. */
tn_status differentiate_rows(Call *call, Rowwise *rows, const NormBackwardArgs *args,
                             const Shape *affine_shape, tn_memory_format format);
