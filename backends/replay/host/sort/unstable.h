/* The unstable algorithms behind PyTorch's CPU kernels. Each moves equal items exactly as its
 * original does. The first three are named after their originals in GCC's libstdc++. */
#pragma once

#include "ops/sort/formulas.h"

void std_sort(SortItem *items, int64_t count);
/* Brings the `wanted` lowest items to the front, sorted. */
void std_partial_sort(SortItem *items, int64_t count, int64_t wanted);

/* These two bring the item of a rank to that place, with no higher one before it. */
void std_nth_element(SortItem *items, int64_t count, int64_t rank);
/* quick_select_template, in ATen's native/Sorting.cpp */
void quickselect(SortItem *items, int64_t count, int64_t rank);
