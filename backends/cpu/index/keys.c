#include "backends/cpu/index/keys.h"

#include "runtime/interrupt.h"
#include "runtime/parallel.h"

#include <stdatomic.h>

enum { INDICES_PER_TASK = 1 << 15, BYTES_PER_TASK = 1 << 18 };

typedef struct IndexCheck {
    const Indices *indices;
    atomic_bool *found_bad;
} IndexCheck;

static void check_part(const void *job, int64_t task, int worker) {
    (void)worker;
    const IndexCheck *check = job;
    const Indices *indices = check->indices;
    const uint64_t lowest = indices->rule == INDEX_FROM_END ? (uint64_t)-indices->size : 0;
    const uint64_t highest = (uint64_t)indices->size - 1;
    const int64_t end = min_i64((task + 1) * INDICES_PER_TASK, indices->count);
    uint64_t signs = 0; /* differences, since the baseline ISA cannot compare 64-bit lanes */
    for (int64_t i = task * INDICES_PER_TASK; i < end; i++)
        signs |= ((uint64_t)indices->values[i] - lowest) | (highest - (uint64_t)indices->values[i]);
    if (signs >> 63) atomic_store(check->found_bad, true);
}

tn_status check_indices(const Launch *launch, const Indices *indices) {
    if (indices->are_valid) return TN_OK;
    atomic_bool found_bad = false;
    parallel_for(launch->threads, ceil_div(indices->count, INDICES_PER_TASK), check_part,
                 &(IndexCheck){indices, &found_bad});
    for (int64_t i = 0; found_bad && i < indices->count; i++)
        if (resolved_index(indices->rule, indices->values[i], indices->size) == NO_KEY)
            return fail_index(indices, indices->values[i]);
    return interrupt_status(); /* which may have cut the check short */
}

/* A radix sort, from the lowest digit up. Each pass is stable. */
tn_status sort_keys(Launch *launch, SortedKeys *sorted, const Scatter *scatter) {
    enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };
    const int64_t count = scatter->count;
    void *memory;
    TRY(check_indices(launch, &scatter->indices));
    TRY(launch->scratch(launch, &memory, 4 * count * (int64_t)sizeof(int64_t)));
    int64_t *unsorted = (int64_t *)memory + 2 * count;
    for (int64_t block = 0, i = 0; block < scatter->blocks; block++)
        for (const int64_t end = i + count / scatter->blocks; i < end; i++)
            unsorted[i] = key_of(scatter, block, i);
    SortedKeys from = {unsorted, NULL};
    for (int pass = 0; pass == 0 || pass * DIGIT_BITS < ceil_log2(scatter->size); pass++) {
        int64_t *keys = (int64_t *)memory + pass % 2 * (2 * count), *positions = keys + count;
        const int shift = pass * DIGIT_BITS;
        int64_t next[DIGITS + 1] = {0};
        for (int64_t i = 0; i < count; i++)
            next[(from.keys[i] >> shift & (DIGITS - 1)) + 1]++;
        for (int digit = 1; digit < DIGITS; digit++)
            next[digit] += next[digit - 1];
        for (int64_t i = 0; i < count; i++) {
            const int64_t place = next[from.keys[i] >> shift & (DIGITS - 1)]++;
            keys[place] = from.keys[i];
            positions[place] = from.positions ? from.positions[i] : i;
        }
        from = (SortedKeys){keys, positions};
    }
    *sorted = from;
    return TN_OK;
}

void start_output_part(const Scatter *scatter, int64_t offset, int64_t bytes) {
    if (!scatter->input)
        memset(scatter->output + offset, 0, (size_t)bytes);
    else if (scatter->input != scatter->output)
        memcpy(scatter->output + offset, scatter->input + offset, (size_t)bytes);
}

static void start_task(const void *problem, int64_t task, int worker) {
    (void)worker;
    const int64_t offset = task * BYTES_PER_TASK;
    start_output_part(problem, offset, min_i64(BYTES_PER_TASK, output_bytes(problem) - offset));
}

void start_output(const Launch *launch, const Scatter *scatter) {
    if (scatter->input == scatter->output) return;
    parallel_for(launch->threads, ceil_div(output_bytes(scatter), BYTES_PER_TASK), start_task,
                 scatter);
}
