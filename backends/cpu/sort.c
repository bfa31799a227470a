#include "backends/cpu/sort.h"

#include "runtime/parallel.h"

#include <string.h>

enum { DIGITS = 256, FEW_ITEMS = 48, KEYS_PER_RUN = 256, ITEMS_PER_TASK = 1 << 13 };

FORMULA void read_keys_of(int bytes, uint64_t *restrict keys, const Workspace *space,
                          Collation collation, int64_t first, int64_t count) {
    const Sort sort = *space->sort;
    const KeyFormat format = {bytes, sort.format.sign, sort.format.infinity};
    const int64_t start = space->slice.input + first * sort.inner;
    for (int64_t i = 0; i < count; i++)
        keys[i] = sort_key(format, collation, sort.descending,
                           load_bits(sort.input, bytes, start + i * sort.inner));
}

/* Reads a run of keys from index `first` on, and returns its length. */
static int64_t read_keys(uint64_t *keys, const Workspace *space, Collation collation,
                         int64_t first) {
    const int64_t count = min_i64(KEYS_PER_RUN, space->sort->length - first);
    const int bytes = space->sort->format.bytes;
    if (bytes == 4)
        read_keys_of(4, keys, space, collation, first, count);
    else if (bytes == 2)
        read_keys_of(2, keys, space, collation, first, count);
    else
        read_keys_of(bytes, keys, space, collation, first, count);
    return count;
}

void read_items(const Workspace *space, Collation collation) {
    uint64_t keys[KEYS_PER_RUN];
    SortItem *items = space->items;
    for (int64_t first = 0; first < space->sort->length; first += KEYS_PER_RUN)
        for (int64_t i = 0, count = read_keys(keys, space, collation, first); i < count; i++)
            items[first + i] = (SortItem){keys[i], first + i};
}

/* Puts `item` among the sorted items before `place`, after those that equal it. */
static inline void insert(SortItem *items, int64_t place, SortItem item) {
    for (; place > 0 && item.key < items[place - 1].key; place--)
        items[place] = items[place - 1];
    items[place] = item;
}

void insertion_sort(SortItem *items, int64_t count) {
    for (int64_t i = 1; i < count; i++)
        insert(items, i, items[i]);
}

static void count_digits(int64_t *counts, const SortItem *items, int64_t count, int shift) {
    memset(counts, 0, DIGITS * sizeof *counts);
    for (int64_t i = 0; i < count; i++)
        counts[items[i].key >> shift & (DIGITS - 1)]++;
}

/* The bits in which some keys differ. A radix pass over any others would change nothing. */
static uint64_t varying_bits(const SortItem *items, int64_t count) {
    uint64_t varying = 0;
    for (int64_t i = 1; i < count; i++)
        varying |= items[i].key ^ items[0].key;
    return varying;
}

/* A radix sort, from the least significant byte up. */
void stable_sort(const Workspace *space, int64_t count) {
    SortItem *from = space->items, *to = space->spare;
    if (count <= FEW_ITEMS) {
        insertion_sort(from, count);
        return;
    }
    const uint64_t varying = varying_bits(from, count);
    for (int shift = 0; shift < 64; shift += 8) {
        if ((varying >> shift & (DIGITS - 1)) == 0) continue;
        int64_t places[DIGITS];
        count_digits(places, from, count, shift);
        for (int64_t digit = 0, before = 0; digit < DIGITS; digit++) {
            before += places[digit];
            places[digit] = before - places[digit];
        }
        for (int64_t i = 0; i < count; i++)
            to[places[from[i].key >> shift & (DIGITS - 1)]++] = from[i];
        SortItem *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != space->items) memcpy(space->items, from, (size_t)count * sizeof *from);
}

/* Few elements of a long slice beat the worst that is kept so far. With a small `count` each such
 * element is inserted at once. Otherwise they pile up, and are sorted in together. */
void keep_lowest(const Workspace *space, Collation collation) {
    const int64_t wanted = space->sort->count, length = space->sort->length;
    const int64_t room = wanted <= FEW_ITEMS ? wanted : 2 * wanted;
    SortItem *items = space->items;
    uint64_t keys[KEYS_PER_RUN], worst = UINT64_MAX;
    int64_t kept = 0;
    for (int64_t first = 0; first < length; first += KEYS_PER_RUN) {
        for (int64_t i = 0, count = read_keys(keys, space, collation, first); i < count; i++) {
            if (keys[i] >= worst && first + i >= room) continue;
            const SortItem item = {keys[i], first + i};
            if (kept == room) {
                insert(items, room - 1, item);
            } else {
                items[kept++] = item;
                if (kept < room) continue;
                stable_sort(space, kept);
                kept = wanted;
            }
            worst = items[wanted - 1].key;
        }
    }
    if (room > wanted) stable_sort(space, kept);
}

/* A radix selection, from the most significant byte down. Each pass keeps only the items that share
 * a digit with the one that is wanted. */
static const SortItem *select_rank(SortItem *items, int64_t count, int bytes, int64_t rank) {
    for (int shift = 8 * (bytes - 1); shift >= 0 && count > FEW_ITEMS; shift -= 8) {
        int64_t counts[DIGITS], kept = 0;
        uint64_t digit = 0;
        count_digits(counts, items, count, shift);
        for (; rank >= counts[digit]; digit++)
            rank -= counts[digit];
        for (int64_t i = 0; i < count; i++) {
            const SortItem item = items[i];
            items[kept] = item;
            kept += (item.key >> shift & (DIGITS - 1)) == digit;
        }
        count = kept;
    }
    insertion_sort(items, count);
    return &items[rank];
}

const SortItem *sort_stably(const Workspace *space) {
    const Sort *sort = space->sort;
    if (!wants_one_rank(sort)) {
        keep_lowest(space, BY_VALUE);
        return space->items;
    }
    read_items(space, BY_VALUE);
    for (int64_t i = 0; sort->kind == SORT_MEDIAN && i < sort->length; i++)
        if (is_nan_key(sort->format, space->items[i].key)) return &space->items[i];
    return select_rank(space->items, sort->length, sort->format.bytes, sort->count - 1);
}

typedef struct SortJob {
    const Sort *sort;
    SliceSorter *sorter;
    int64_t slices_per_task, room;
    SortItem *memory; /* for each worker, the two arrays of a workspace */
} SortJob;

static void sort_slices(const void *context, int64_t task, int worker) {
    const SortJob *job = context;
    const Sort sort = *job->sort; /* a copy, which the stores below cannot alias */
    SortItem *items = job->memory + 2 * job->room * worker;
    const int64_t end = min_i64((task + 1) * job->slices_per_task, slice_count(&sort));
    for (int64_t number = task * job->slices_per_task; number < end; number++) {
        const Slice slice = slice_at(&sort, number);
        const SortItem *results =
            job->sorter(&(Workspace){job->sort, slice, items, items + job->room});
        for (int64_t place = 0; place < results_per_slice(&sort); place++)
            store_result(&sort, slice, place, results[place].index);
    }
}

tn_status sort_each_slice(Launch *launch, const Sort *sort, SliceSorter *sorter) {
    SortJob job = {sort, sorter, ceil_div(ITEMS_PER_TASK, sort->length),
                   .room = round_up(sort->length, BITONIC_ITEMS)};
    const int64_t tasks = ceil_div(slice_count(sort), job.slices_per_task),
                  threads = min_i64(launch->threads, tasks);
    void *memory;
    TRY(launch->scratch(launch, &memory, threads * 2 * job.room * (int64_t)sizeof(SortItem)));
    job.memory = memory;
    parallel_for((int)threads, tasks, sort_slices, &job);
    return TN_OK;
}

tn_status cpu_sort(Launch *launch, const void *problem) {
    return sort_each_slice(launch, problem, sort_stably);
}

static void pick_values(const void *problem, int64_t task, int worker) {
    (void)worker;
    const int64_t end = min_i64((task + 1) * ITEMS_PER_TASK, slice_count(problem));
    for (int64_t number = task * ITEMS_PER_TASK; number < end; number++)
        pick_value(problem, number);
}

tn_status cpu_pick(Launch *launch, const void *problem) {
    parallel_for(launch->threads, ceil_div(slice_count(problem), ITEMS_PER_TASK), pick_values,
                 problem);
    return TN_OK;
}
