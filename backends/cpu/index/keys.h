/* The integer work that the host's indexing kernels share. It is compiled once. */
#pragma once

#include "dispatch/kernel.h"
#include "ops/index/addressing.h"

tn_status check_indices(const Launch *launch, const Indices *indices);

/* Into scratch memory. */
tn_status sort_keys(Launch *launch, SortedKeys *sorted, const Scatter *scatter);

/* Makes a scatter's output hold its input. */
void start_output(const Launch *launch, const Scatter *scatter);
/* The same on this thread, for some of its bytes. */
void start_output_part(const Scatter *scatter, int64_t offset, int64_t bytes);
