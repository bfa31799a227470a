/* PyTorch's orders for a reduction, which its norms use too. */
#pragma once

#include "dispatch/planner.h"
#include "ops/reduce/problem.h"

/* A reduction's dims as PyTorch's iterator lists them: the reduced ones by rising stride, and then
 * the kept ones from last to first. Strides count elements. */
typedef struct ReductionLayout {
    struct Dim {
        int64_t size, stride;
        int64_t output_stride; /* 0 if it is reduced */
        int64_t repeat;        /* how many of the problem's outputs pass before its index changes */
    } dims[2 * MAX_DIMS];
    int rank, reduced_rank;
    int64_t per_output, outputs;
    int64_t address; /* in elements */
    tn_dtype dtype;
} ReductionLayout;

ReductionLayout layout_of(const Reduction *reduction);
/* Dense rows, each reduced to one value. */
ReductionLayout row_layout(int64_t rows, int64_t length, tn_dtype dtype);
/* PyTorch lists dims with a stride of 0 in an order that is not modelled. */
bool is_expanded(const ReductionLayout *layout);
/* The layout after PyTorch has converted the input into a dense copy. */
ReductionLayout converted(ReductionLayout layout, tn_dtype dtype);

/* A thread keeps `depth` accumulators, or `pack` where it can load so many elements at once. */
Order gpu_reduction_order(const ReductionLayout *layout, const tn_device_info *gpu, int depth,
                          int pack);
Order gpu_sum_order(const ReductionLayout *layout, const tn_device_info *gpu);
Order gpu_moments_order(const ReductionLayout *layout, const tn_device_info *gpu);
Order gpu_foreach_order(const ReductionLayout *layout);

Order cpu_sum_order(const ReductionLayout *layout, const EmulationTarget *target);
