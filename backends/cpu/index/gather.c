/* Gathers of slices, and lookups of single elements and of keys. */
#include "backends/cpu/index/kernels.h"
#include "backends/cpu/streaming.h"
#include "backends/cpu/walk.h"
#include "runtime/parallel.h"

#include <stdatomic.h>

static int64_t entries_per_task(const Gather *gather) {
    return ceil_div(4 * (int64_t)GRAIN, gather->entry_bytes);
}

SPECIALISED void copy_entries(int64_t bytes, char *restrict output, const char *source,
                              const int64_t *indices, int64_t count, int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(output + i * bytes, source + place_of_index(indices[i], size) * bytes,
               (size_t)bytes);
}

static void gather_entries(const void *problem, int64_t task, int worker) {
    (void)worker;
    const Gather *gather = problem;
    const Indices *indices = &gather->indices;
    const int64_t bytes = gather->entry_bytes;
    int64_t entry = task * entries_per_task(gather);
    const int64_t end = min_i64(entry + entries_per_task(gather), gather->outer * indices->count);
    for (int64_t outer = entry / indices->count; entry < end; outer++) {
        const int64_t first = entry - outer * indices->count;
        const int64_t count = min_i64(indices->count - first, end - entry);
        WITH_CONSTANT_SIZE(copy_entries, bytes, gather->output + entry * bytes,
                           gather->source + outer * indices->size * bytes, indices->values + first,
                           count, indices->size);
        entry += count;
    }
}

/* Indices that count upwards, as most of a padded image's do, name one stretch of the source. */
typedef struct Streaks {
    const Gather *gather;
    int64_t *ends; /* among the indices */
    int64_t count, outers_per_task;
} Streaks;

static void find_streaks(Streaks *streaks) {
    const Indices *indices = &streaks->gather->indices;
    for (int64_t i = 1; i <= indices->count; i++)
        if (i == indices->count || indices->values[i] != indices->values[i - 1] + 1 ||
            indices->values[i] == 0)
            streaks->ends[streaks->count++] = i;
}

SPECIALISED void copy_streaks(int64_t bytes, const Streaks *streaks, char *output,
                              const char *source) {
    const Indices indices = streaks->gather->indices;
    for (int64_t s = 0, begin = 0; s < streaks->count; begin = streaks->ends[s++]) {
        const char *from = source + place_of_index(indices.values[begin], indices.size) * bytes;
        char *to = output + begin * bytes;
        const int64_t length = (streaks->ends[s] - begin) * bytes;
        if (length == bytes) {
            memcpy(to, from, (size_t)bytes);
            continue;
        }
        for (int64_t line = 0; line < min_i64(length, PREFETCH_BYTES); line += CACHE_LINE) {
            __builtin_prefetch(from + line + PREFETCH_BYTES);
            __builtin_prefetch(to + line + PREFETCH_BYTES, 1);
        }
        memcpy(to, from, (size_t)length);
    }
}

static void gather_streaks(const void *job, int64_t task, int worker) {
    (void)worker;
    const Streaks *streaks = job;
    const Gather *gather = streaks->gather;
    const int64_t bytes = gather->entry_bytes, first = task * streaks->outers_per_task;
    for (int64_t o = first; o < min_i64(first + streaks->outers_per_task, gather->outer); o++)
        WITH_CONSTANT_SIZE(copy_streaks, bytes, streaks,
                           gather->output + o * gather->indices.count * bytes,
                           gather->source + o * gather->indices.size * bytes);
}

tn_status cpu_gather(Launch *launch, const void *problem) {
    enum { FEWEST_OUTERS = 8, SHORTEST_STREAK = 4 }; /* the latter on average */
    const Gather *gather = problem;
    const int64_t count = gather->indices.count;
    TRY(check_indices(launch, &gather->indices));
    if (gather->outer >= max_i64(FEWEST_OUTERS, launch->threads)) {
        void *memory;
        TRY(launch->scratch(launch, &memory, count * (int64_t)sizeof(int64_t)));
        Streaks streaks = {gather, memory, 0, ceil_div(entries_per_task(gather), count)};
        find_streaks(&streaks);
        if (streaks.count * SHORTEST_STREAK <= count) {
            parallel_for(launch->threads, ceil_div(gather->outer, streaks.outers_per_task),
                         gather_streaks, &streaks);
            return TN_OK;
        }
    }
    parallel_for(launch->threads, ceil_div(gather->outer * count, entries_per_task(gather)),
                 gather_entries, gather);
    return TN_OK;
}

/* One stretch along a lookup's innermost dim. */
typedef struct Stretch {
    char *output;
    const char *index;
    int64_t origin; /* an offset */
    int64_t steps[LOOKUP_OPERANDS], count;
} Stretch;

static inline int64_t index_in(const Stretch *stretch, int64_t i) {
    return *(const int64_t *)(stretch->index + i * stretch->steps[LOOKUP_INDEX]);
}

typedef struct LookupJob {
    const Lookup *lookup;
    atomic_bool *found_bad; /* elements are checked as they move, which can spare a pass */
} LookupJob;

SPECIALISED void look_up_elements(int64_t bytes, const LookupJob *job, Stretch stretch) {
    const Lookup *lookup = job->lookup;
    const char *origin = lookup->loop.operands[LOOKUP_ORIGIN].data + stretch.origin;
    const int64_t stride = lookup->stride, size = lookup->indices.size;
    for (int64_t i = 0; i < stretch.count; i++, origin += stretch.steps[LOOKUP_ORIGIN]) {
        const int64_t index = index_in(&stretch, i);
        if ((uint64_t)index >= (uint64_t)size) {
            atomic_store(job->found_bad, true);
            return;
        }
        memcpy(stretch.output + i * stretch.steps[LOOKUP_OUTPUT], origin + index * stride,
               (size_t)bytes);
    }
}

static void look_up_keys(const Lookup *restrict lookup, Stretch stretch) {
    for (int64_t i = 0; i < stretch.count; i++)
        store_key(lookup, (int64_t *)(stretch.output + i * stretch.steps[LOOKUP_OUTPUT]),
                  index_in(&stretch, i), stretch.origin + i * stretch.steps[LOOKUP_ORIGIN]);
}

static void look_up_tile(const void *context, const Tile *tile) {
    const LookupJob *job = context;
    const Lookup *lookup = job->lookup;
    const Operand *operands = lookup->loop.operands;
    const int64_t bytes = dtype_size(operands[LOOKUP_OUTPUT].dtype);
    Stretch stretch = {.count = tile->count};
    for (int64_t row = 0; row < tile->rows; row++) {
        int64_t offsets[LOOKUP_OPERANDS];
        for (int i = 0; i < LOOKUP_OPERANDS; i++) {
            offsets[i] = tile->offsets[i] + row * row_stride(&operands[i], tile);
            stretch.steps[i] = operands[i].strides[0];
        }
        stretch.output = operands[LOOKUP_OUTPUT].data + offsets[LOOKUP_OUTPUT];
        stretch.index = operands[LOOKUP_INDEX].data + offsets[LOOKUP_INDEX];
        stretch.origin = offsets[LOOKUP_ORIGIN];
        if (lookup->result == LOOKUP_ELEMENTS)
            WITH_CONSTANT_SIZE(look_up_elements, bytes, job, stretch);
        else
            look_up_keys(lookup, stretch);
    }
}

tn_status cpu_lookup(Launch *launch, const void *problem) {
    const Lookup *lookup = problem;
    atomic_bool found_bad = false;
    if (lookup->result != LOOKUP_ELEMENTS || !lookup->indices.may_write_first)
        TRY(check_indices(launch, &lookup->indices));
    walk_in_parallel(launch, &lookup->loop, GRAIN, look_up_tile, &(LookupJob){lookup, &found_bad});
    return found_bad ? check_indices(launch, &lookup->indices) : TN_OK;
}
