/* Sorting on the host. It compares elements by their bits, so one build serves every dtype and
 * instruction set. */
#pragma once

#include "dispatch/kernel.h"
#include "ops/sort/formulas.h"

/* A slice, with room to work on it. */
typedef struct Workspace {
    const Sort *sort;
    Slice slice;
    SortItem *items, *spare; /* each has room for the slice, and for a bitonic network */
} Workspace;

/* Returns the slice's results, in their order. Only their indices matter. */
typedef const SortItem *SliceSorter(const Workspace *space);

tn_status sort_each_slice(Launch *launch, const Sort *sort, SliceSorter *sorter);

/* Reads the whole slice into the workspace's items. */
void read_items(const Workspace *space, Collation collation);

/* These are stable. The second sorts the workspace's first `count` items. */
void insertion_sort(SortItem *items, int64_t count);
void stable_sort(const Workspace *space, int64_t count);

/* Leaves the problem's `count` lowest items at the start of the workspace, stably sorted. */
void keep_lowest(const Workspace *space, Collation collation);

/* Solves any problem, with ties in the order of their indices. */
SliceSorter sort_stably;

Kernel cpu_sort, cpu_pick, host_sort;
