/* How a device takes a matmul whose operands differ in dtype. */
#pragma once

#include "dispatch/op.h"

/* Whether the call's GEMM reads a narrower b as it lies, and writes any floating dtype. */
bool multiplies_mixed_dtypes(const Call *call);

/* Whether a GPU's kernel widens the weight as it reads it, and scales the sums too. */
bool streams_narrow_weight(const Call *call, const View *input, tn_dtype weight);

/* The dtype that holds a matmul's sums until they are scaled, for an input of `dtype`. */
tn_dtype unscaled_sums_dtype(const Call *call, tn_dtype dtype);
