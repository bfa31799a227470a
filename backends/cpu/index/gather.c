/* Gathers of slices, and lookups of single elements and of keys. */
#include "backends/cpu/index/kernels.h"
#include "backends/cpu/walk.h"
#include "runtime/parallel.h"

static int64_t entries_per_task(const Gather *gather) {
    return ceil_div(4 * (int64_t)GRAIN, gather->entry_bytes);
}

SPECIALISED void copy_entries(int64_t bytes, char *restrict output, const char *source,
                              const int64_t *indices, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        memcpy(output + i * bytes, source + indices[i] * bytes, (size_t)bytes);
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
                           count);
        entry += count;
    }
}

tn_status cpu_gather(Launch *launch, const void *problem) {
    const Gather *gather = problem;
    TRY(check_indices(launch, &gather->indices));
    parallel_for(launch->threads,
                 ceil_div(gather->outer * gather->indices.count, entries_per_task(gather)),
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

SPECIALISED void look_up_elements(int64_t bytes, const Lookup *lookup, Stretch stretch) {
    const char *origin = lookup->loop.operands[LOOKUP_ORIGIN].data + stretch.origin;
    const int64_t stride = lookup->stride;
    for (int64_t i = 0; i < stretch.count; i++)
        memcpy(stretch.output + i * stretch.steps[LOOKUP_OUTPUT],
               origin + i * stretch.steps[LOOKUP_ORIGIN] + index_in(&stretch, i) * stride,
               (size_t)bytes);
}

static void look_up_keys(const Lookup *restrict lookup, Stretch stretch) {
    for (int64_t i = 0; i < stretch.count; i++)
        store_key(lookup, (int64_t *)(stretch.output + i * stretch.steps[LOOKUP_OUTPUT]),
                  index_in(&stretch, i), stretch.origin + i * stretch.steps[LOOKUP_ORIGIN]);
}

static void look_up_tile(const void *problem, const Tile *tile) {
    const Lookup *lookup = problem;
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
            WITH_CONSTANT_SIZE(look_up_elements, bytes, lookup, stretch);
        else
            look_up_keys(lookup, stretch);
    }
}

tn_status cpu_lookup(Launch *launch, const void *problem) {
    const Lookup *lookup = problem;
    TRY(check_indices(launch, &lookup->indices));
    walk_in_parallel(launch, &lookup->loop, GRAIN, look_up_tile, lookup);
    return TN_OK;
}
