/* Seeded random choices, shapes and tensors. */
#pragma once

#include "tests/harness.h"

/* The same seed gives the same draws. */
void seed_draws(uint64_t seed);
/* From `low` to `high`, both included. */
int64_t draw_between(int64_t low, int64_t high);
/* True one time in `n`. */
bool one_in(int n);

/* Mostly small, at times 0 or 1, and at times long enough to fill vectors and leave a tail. */
int64_t draw_size(void);
Dims draw_dims(int fewest, int most, int64_t most_elements);
/* A shape that broadcasts to `dims`. */
Dims draw_narrowing(Dims dims);

/* Strides that keep elements apart: in any order of dims, with or without gaps. Returns their span.
 */
int64_t draw_strides(int64_t *strides, tn_ints shape);
/* A guarded tensor with such strides, at any alignment. */
tn_tensor *draw_layout(tn_ints shape, tn_dtype dtype);

/* Multiples of 1/4, or whole numbers for the other dtypes, so that sums of their products are exact
 * in any order and accumulator. Some dims may be expanded, unless it must be `writable`. */
tn_tensor *draw_tensor(Dims dims, tn_dtype dtype, double low, double high, bool writable);
