/* Elementwise work for other ops to build on. */
#pragma once

#include "dispatch/op.h"
#include "functions/names.h"
#include "ops/pointwise/problem.h"

Scalar scalar_of_double(double value);

/* Fills in the problem's loop and runs it. A NULL input takes the problem's constant. */
tn_status launch_pointwise(const Call *call, Pointwise *problem, tn_dtype value_dtype,
                           const View *output, const View *const *inputs, int count);

/* Copies `source`, broadcast, into `destination`, which may be of another dtype. */
tn_status launch_convert(const Call *call, const View *destination, const View *source);

/* Each points `view` at a temporary copy, unless it is already as asked. */
tn_status ensure_dtype(Call *call, View *view, tn_dtype dtype);
tn_status ensure_dense(Call *call, View *view, DimOrder order);
tn_status ensure_shape(Call *call, View *view, const Shape *shape);

/* For an op whose `dtype` argument converts the input first. Kernels do that as they read where
 * nothing is lost, so this copies only otherwise. */
tn_status ensure_readable_as(Call *call, View *view, tn_dtype dtype);

/* The address of `view`'s elements laid out in `order`, in a temporary copy if need be. */
tn_status dense_data(Call *call, const char **data, View view, DimOrder order);

tn_status launch_fill(const Call *call, const View *destination, double value);
