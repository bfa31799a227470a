/* Which dtype an op gives, and which it computes in. */
#pragma once

#include "runtime/settings.h"
#include "runtime/view.h"

tn_dtype_kind kind_of(tn_dtype dtype);

/* PyTorch's result_type. */
tn_status result_type(tn_dtype *dtype, const View *const *views, int count);

/* The narrowest type that kernels compute in and that holds every value of `dtype`. */
tn_dtype value_type(tn_dtype dtype);

/* What a sum of `dtype` accumulates in, once the settings have had their say. */
tn_dtype accumulator_type(tn_dtype dtype, tn_device device, const Settings *settings);
