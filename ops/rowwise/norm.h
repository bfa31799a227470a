/* What layer_norm and its kin share with their backward op. */
#pragma once

#include "dispatch/op.h"
#include "ops/rowwise/problem.h"

/* Describes the rows made by `input`'s trailing dims, which `normalized` must repeat. */
tn_status trailing_rows(Rowwise *rows, Shape *row_shape, const View *input, tn_ints normalized);

/* Takes a weight or bias, which must be of `shape`. */
tn_status take_affine(Call *call, Rowwise *rows, const char **data, const tn_tensor *tensor,
                      const char *name, const Shape *shape);
