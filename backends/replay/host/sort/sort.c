/* Sorts and selections that break ties as PyTorch's kernels do. */
#include "backends/cpu/sort.h"

#include "backends/replay/host/sort/unstable.h"
#include "dispatch/planner.h"
#include "ops/sort/plan.h"

/* sort_kernel, in ATen's native/cpu/SortingKernel.cpp, gives these to FBGEMM's radix sort. */
static bool cpu_sorts_by_radix(const Sort *sort) {
    return sort->is_vector && !sort->descending && sort->length >= CPU_GRAIN &&
           tn_dtype_describe(sort->dtype)->kind == TN_KIND_INTEGER;
}

static const SortItem *sort_as_cpu(const Workspace *space) {
    if (!space->sort->may_reorder_ties || cpu_sorts_by_radix(space->sort))
        return sort_stably(space);
    read_items(space, BY_VALUE);
    std_sort(space->items, space->sort->length);
    return space->items;
}

/* topk_impl_loop, in native/TopKImpl.h */
static const SortItem *top_k_as_cpu(const Workspace *space) {
    const Sort *sort = space->sort;
    read_items(space, BY_VALUE);
    if (sort->count <= sort->length / 64) {
        std_partial_sort(space->items, sort->length, sort->count);
    } else {
        std_nth_element(space->items, sort->length, sort->count - 1);
        if (!sort->may_stay_unsorted) std_sort(space->items, sort->count - 1);
    }
    return space->items;
}

static const SortItem *kth_as_cpu(const Workspace *space) {
    read_items(space, BY_VALUE);
    quickselect(space->items, space->sort->length, space->sort->count - 1);
    return &space->items[space->sort->count - 1];
}

/* Sorts the workspace's first `count` items, whose keys are by gpu_collation. */
static const SortItem *finish_as_gpu(const Workspace *space) {
    if (!gpu_sorts_bitonically(space->sort)) {
        stable_sort(space, space->sort->count);
        return space->items;
    }
    for (int64_t i = space->sort->count; i < BITONIC_ITEMS; i++)
        space->items[i] = (SortItem){0, PADDING};
    for (int size = 2; size <= BITONIC_ITEMS; size *= 2)
        for (int stride = size / 2; stride > 0; stride /= 2)
            for (int comparator = 0; comparator < BITONIC_ITEMS / 2; comparator++)
                bitonic_exchange(space->items, size, stride, comparator);
    return space->items;
}

static const SortItem *sort_as_gpu(const Workspace *space) {
    read_items(space, gpu_collation(space->sort));
    return finish_as_gpu(space);
}

/* gatherTopK, in native/cuda/TensorTopK.cu, writes the elements that beat the k-th in the order of
 * their indices, and then the first of those that equal it. */
static const SortItem *top_k_as_gpu(const Workspace *space) {
    const Sort *sort = space->sort;
    SortItem *items = space->items;
    keep_lowest(space, BY_RADIX_SELECT);
    const uint64_t kth = items[sort->count - 1].key;
    int64_t better = 0;
    for (; items[better].key < kth; better++)
        items[better].key = (uint64_t)items[better].index;
    stable_sort(space, better);
    if (sort->may_stay_unsorted) return items;
    for (int64_t i = 0; i < sort->count; i++)
        items[i].key = key_at(sort, space->slice, gpu_collation(sort), items[i].index);
    return finish_as_gpu(space);
}

/* The CPU's median compares the indices of equal elements. On a GPU, any of those may win. */
static SliceSorter *sorter_for(Ties ties, SortKind kind) {
    if (ties == TIES_STABLE) return sort_stably;
    switch (kind) {
    case SORT_ALL: return ties == TIES_CPU ? sort_as_cpu : sort_as_gpu;
    case SORT_TOP_K: return ties == TIES_CPU ? top_k_as_cpu : top_k_as_gpu;
    case SORT_KTH: return ties == TIES_CPU ? kth_as_cpu : sort_stably;
    case SORT_MEDIAN: break;
    }
    return sort_stably;
}

tn_status host_sort(Launch *launch, const void *problem) {
    const Sort *sort = problem;
    const SortPlan *plan = launch->plan;
    return sort_each_slice(launch, sort, sorter_for(plan->ties, sort->kind));
}
