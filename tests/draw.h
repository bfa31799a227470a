/* Seeded random choices, layouts and tensors. */
#pragma once

#include "tests/harness.h"

/* The same seed gives the same draws. */
void seed_draws(uint64_t seed);
/* From `low` to `high`, both included. */
int64_t draw_between(int64_t low, int64_t high);
/* True one time in `n`. */
bool one_in(int n);

/* Strides that keep elements apart: in any order of dims, with or without gaps. Returns their span.
 */
int64_t draw_strides(int64_t *strides, tn_ints shape);
/* A guarded tensor with such strides, at any alignment. */
tn_tensor *draw_layout(tn_ints shape, tn_dtype dtype);

/* A guarded tensor in a random layout. */
tn_tensor *draw_tensor(const tn_sample_tensor *wanted);
