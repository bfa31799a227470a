/* Distances are built from other ops, which have the plans. These are their own choices. */
#pragma once

#include "dispatch/op.h"

/* The dtype of the differences between points of `dtype`. */
tn_dtype difference_dtype(const Call *call, tn_dtype dtype);

/* The referee never takes the matmul, whose terms cancel. */
bool may_measure_by_matmul(const Call *call);

/* Plans follow the layout of what they reduce, and so only native calls may choose it. */
bool may_lay_out_differences(const Call *call);
