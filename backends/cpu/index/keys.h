/* The integer work that the host's indexing kernels share. It is compiled once. */
#pragma once

#include "dispatch/kernel.h"
#include "ops/index/addressing.h"

tn_status check_indices(const Launch *launch, const Indices *indices);

/* For an index that has been checked. */
static inline int64_t place_of_index(int64_t index, int64_t size) {
    return index < 0 ? index + size : index;
}

/* Checks the indices, and sorts their keys into scratch memory. */
tn_status sort_keys(Launch *launch, SortedKeys *sorted, const Scatter *scatter);

/* Makes a scatter's output hold its input. */
void start_output(const Launch *launch, const Scatter *scatter);
/* The same on this thread, for some of its bytes. */
void start_output_part(const Scatter *scatter, int64_t offset, int64_t bytes);
