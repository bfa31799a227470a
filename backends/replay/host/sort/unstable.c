#include "backends/replay/host/sort/unstable.h"

#include "backends/cpu/sort.h"

/* Replaces the item at `top` of a max-heap, by Floyd's method: the hole sinks to a leaf, taking the
 * right one of equal children, and the new item rises from there. */
static void replace_in_heap(SortItem *heap, int64_t size, int64_t top, SortItem item) {
    int64_t hole = top;
    for (int64_t child; (child = 2 * hole + 1) < size; hole = child) {
        child += child + 1 < size && heap[child + 1].key >= heap[child].key;
        heap[hole] = heap[child];
    }
    for (; hole > top && heap[(hole - 1) / 2].key < item.key; hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = item;
}

/* Exchanges the heap's highest item with one outside it. */
static void exchange_with_heap(SortItem *heap, int64_t size, SortItem *outside) {
    const SortItem item = *outside;
    *outside = *heap;
    replace_in_heap(heap, size, 0, item);
}

/* Makes a heap of the `size` lowest items. */
static void select_into_heap(SortItem *items, int64_t count, int64_t size) {
    for (int64_t parent = size / 2 - 1; parent >= 0; parent--)
        replace_in_heap(items, size, parent, items[parent]);
    for (int64_t i = size; i < count; i++)
        if (items[i].key < items->key) exchange_with_heap(items, size, &items[i]);
}

void std_partial_sort(SortItem *items, int64_t count, int64_t wanted) {
    select_into_heap(items, count, wanted);
    for (int64_t size = wanted - 1; size > 0; size--)
        exchange_with_heap(items, size, &items[size]);
}

static SortItem *median_of_three(SortItem *a, SortItem *b, SortItem *c) {
    if (a->key < b->key) return b->key < c->key ? b : a->key < c->key ? c : a;
    return a->key < c->key ? a : b->key < c->key ? c : b;
}

/* Where the two scans of Hoare's partition stopped, after they met or crossed. */
typedef struct Crossing {
    int64_t up, down;
} Crossing;

/* Partitions the items between `up` and `down`. Each scan must be sure to meet an item that stops
 * it. With `passes_centre`, scans that stop at one item both go on past it. */
static Crossing partition(SortItem *items, Crossing at, uint64_t pivot, bool passes_centre) {
    for (;;) {
        while (items[++at.up].key < pivot) {
        }
        while (items[--at.down].key > pivot) {
        }
        if (at.up >= at.down + passes_centre) return at;
        swap_items(&items[at.up], &items[at.down]);
    }
}

/* Returns where the upper part starts. */
static int64_t split(SortItem *items, int64_t count) {
    swap_items(items, median_of_three(&items[1], &items[count / 2], &items[count - 1]));
    return partition(items, (Crossing){0, count}, items->key, false).up;
}

/* After this many splits, Musser's introsort and introselect turn to a heap. */
static int most_splits(int64_t count) {
    return 2 * (ceil_log2(count + 1) - 1);
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than most_splits
static void introsort(SortItem *items, int64_t count, int splits_left) {
    enum { LONGEST_UNSPLIT = 16 };
    if (count <= LONGEST_UNSPLIT) {
        insertion_sort(items, count);
    } else if (splits_left == 0) {
        std_partial_sort(items, count, count);
    } else {
        const int64_t cut = split(items, count);
        introsort(items, cut, splits_left - 1);
        introsort(items + cut, count - cut, splits_left - 1);
    }
}

void std_sort(SortItem *items, int64_t count) {
    introsort(items, count, most_splits(count));
}

void std_nth_element(SortItem *items, int64_t count, int64_t rank) {
    for (int splits_left = most_splits(count); count > 3; splits_left--) {
        if (splits_left == 0) {
            select_into_heap(items, count, rank + 1);
            swap_items(items, &items[rank]);
            return;
        }
        const int64_t cut = split(items, count);
        if (cut > rank) {
            count = cut;
        } else {
            items += cut;
            count -= cut;
            rank -= cut;
        }
    }
    insertion_sort(items, count);
}

static void order_pair(SortItem *low, SortItem *high) {
    if (low->key > high->key) swap_items(low, high);
}

/* Sedgewick's quicksort (1978), kept to the part that holds the rank. */
void quickselect(SortItem *items, int64_t count, int64_t rank) {
    int64_t first = 0, last = count - 1;
    while (last > first + 1) {
        SortItem *pivot = &items[first], *lowest = pivot + 1, *highest = &items[last];
        swap_items(&items[(first + last) / 2], lowest);
        order_pair(lowest, highest);
        order_pair(pivot, highest);
        order_pair(lowest, pivot);
        const Crossing at = partition(items, (Crossing){first + 1, last}, pivot->key, true);
        swap_items(pivot, &items[at.down]);
        if (at.down <= rank) first = at.up;
        if (at.down >= rank) last = at.down - 1;
    }
    if (last > first) order_pair(&items[first], &items[last]);
}
