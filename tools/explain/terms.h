/* How many terms a call's sums have. */
#pragma once

#include "tools/explain/outcome.h"

/* A matmul's K, or for a convolution that of its forward pass. */
int64_t k_of(const tn_call *call);

/* For any op. `gpu` is the call's outcome on the default GPU. */
int64_t longest_sum(Study *study, const Outcome *gpu);
