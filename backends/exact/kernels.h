/* The referee's kernels. They follow the ops' definitions, and share no formula with the kernels
 * that they judge. */
#pragma once

#include "dispatch/kernel.h"

Kernel exact_affine_gradients, exact_interpolate;
Kernel exact_pointwise, exact_reduce, exact_batch_norm, exact_batch_norm_backward, exact_gemm,
    exact_rowwise, exact_scan, exact_scatter, exact_conv, exact_pool, exact_sequence;
Kernel exact_scaled_gemm;
Kernel exact_histogram, exact_linspace;
Kernel exact_nll, exact_step;

/* For work with no rounding to avoid: runs the scalar CPU kernel that computes in `value_dtype`. */
tn_status borrow_cpu_kernel(Launch *launch, Family family, tn_dtype value_dtype,
                            const void *problem);
