#pragma once

#include "dispatch/op.h"

/* Whether the call's device and profile have kernels for the problems of problem.h. */
bool fuses_transformer_ops(const Call *call, tn_dtype dtype);
