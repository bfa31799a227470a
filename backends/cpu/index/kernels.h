/* The CPU's kernels that indices steer, beyond those of variant.h. */
#pragma once

#include "backends/cpu/index/keys.h"
#include "backends/cpu/variant.h"
#include "ops/index/plan.h"

#define cpu_lookup VARIANT(cpu_lookup)
#define cpu_scatter VARIANT(cpu_scatter)
#define cpu_scatter_elements VARIANT(cpu_scatter_elements)
#define scatter_needs_no_sort VARIANT(scatter_needs_no_sort)
#define combine_group VARIANT_FOR(scalar, combine_group)

Kernel cpu_lookup, cpu_scatter, cpu_scatter_elements;
KernelPredicate scatter_needs_no_sort;

/* Gives the row of the output that a group lands on its final values. */
void combine_group(const Scatter *scatter, const ScatterPlan *plan, KeyGroup group, int64_t outer);

/* Calls a SPECIALISED function whose first argument is a number of bytes, with that as a constant
 * if it is an element's size. */
#define WITH_CONSTANT_SIZE(function, bytes, ...)                                                   \
    ((bytes) == 4   ? function(4, __VA_ARGS__)                                                     \
     : (bytes) == 2 ? function(2, __VA_ARGS__)                                                     \
     : (bytes) == 8 ? function(8, __VA_ARGS__)                                                     \
     : (bytes) == 1 ? function(1, __VA_ARGS__)                                                     \
                    : function(bytes, __VA_ARGS__))
