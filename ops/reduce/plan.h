/* The plan of a reduction. */
#pragma once

#include "ops/reduce/problem.h"
#include "runtime/plan.h"

struct Call;

/* The variants differ in how they take a variance. Upstream files are named from PyTorch's
 * aten/src/ATen/native. */
typedef enum ReduceVariant {
    REDUCE_CPU,          /* Welford's: std_var_kernel_impl, in cpu/ReduceOpsKernel.cpp */
    REDUCE_CPU_TWO_PASS, /* std_var_all_cpu, in ReduceOps.cpp */
    REDUCE_GPU,          /* Welford's: gpu_reduce_kernel, in cuda/Reduce.cuh */
    REDUCE_PORTABLE,     /* docs/portable.md */
} ReduceVariant;

typedef struct ReducePlan {
    SumPlan sums;
    Order mean_order; /* of the first pass, where there are two */
    ReduceVariant variant;
    MathLibrary math_function;
    bool reciprocal;
} ReducePlan;

extern const struct Planner reduce_planner;

/* The front end asks these before it builds the problem. */

/* The dtype that the elements are converted to. `dims_are_apart` means that a kept dim lies between
 * two reduced ones. */
tn_dtype reduced_element_dtype(const struct Call *call, const Formula *formula,
                               tn_dtype output_dtype, bool dims_are_apart);
/* Whether an output's elements are taken in the order of their indices, whatever their strides. */
bool reduces_in_index_order(const struct Call *call);
/* Whether the norm of one element is its magnitude, whatever its powers would round to. */
bool takes_magnitude_as_norm(const struct Call *call);
