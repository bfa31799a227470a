/* What the definitions of this family share. */
#pragma once

#include "dispatch/op.h"
#include "ops/sort/problem.h"

/* The size of a dim, of which a 0-dim tensor has one. */
static inline int64_t slice_length(const View *input, int dim) {
    return input->shape.rank ? input->shape.sizes[dim] : 1;
}

/* Fails for bool. */
tn_status require_numbers(const View *input);

/* Fills in the problem's input: the slices along `dim`, laid out in `order`. */
tn_status describe_slices(Call *call, Sort *sort, const View *input, int dim, DimOrder order);

/* Asks for the values, unless the op has only one result, and for the indices. */
tn_status ask_for_results(Call *call, Sort *sort, View *indices, const Shape *shape, DimOrder order,
                          tn_dtype dtype);
