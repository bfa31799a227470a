/* From indices to elements, for every backend. Nothing here rounds. */
#pragma once

#include "ops/index/problem.h"

/* From 0 to size - 1, or NO_KEY. A reflected index lies less than `size` outside the dim, and a
 * circular one at most that far. */
FORMULA int64_t resolved_index(IndexRule rule, int64_t index, int64_t size) {
    switch (rule) {
    case INDEX_STRICT: break;
    case INDEX_FROM_END: index += index < 0 ? size : 0; break;
    case INDEX_REFLECTED: return index < 0 ? -index : min_i64(index, 2 * (size - 1) - index);
    case INDEX_CLAMPED: return clamp_i64(index, 0, size - 1);
    case INDEX_CIRCULAR: return index < 0 ? index + size : index < size ? index : index - size;
    }
    return (uint64_t)index < (uint64_t)size ? index : (int64_t)NO_KEY;
}

FORMULA void store_key(const Lookup *lookup, int64_t *key, int64_t index, int64_t origin) {
    const int64_t place = resolved_index(lookup->indices.rule, index, lookup->indices.size);
    const int64_t start = lookup->result == LOOKUP_ADDED_KEYS ? *key : 0;
    *key = place < 0 || start < 0 ? (int64_t)NO_KEY : start + origin + place * lookup->stride;
}

/* The key of a scatter's entry, which lies in this block. */
FORMULA int64_t key_of(const Scatter *scatter, int64_t block, int64_t entry) {
    const Indices *indices = &scatter->indices;
    const int64_t place = resolved_index(indices->rule, indices->values[entry], indices->size);
    return place == NO_KEY ? place : block * indices->size + place;
}

/* A line is one block of one outer position. This says whether passing whole lines of single
 * elements through a buffer would do, and would cost less than sorting the keys. */
FORMULA bool suits_lines(const Scatter *scatter) {
    enum { MOST_ELEMENTS_PER_KEY = 32 };
    const bool only_adds = scatter->op == SCATTER_SUM && !scatter->excludes_input &&
                           scatter->scale == 1 && !scatter->scales_by_frequency;
    return scatter->inner == 1 && scatter->size / MOST_ELEMENTS_PER_KEY <= scatter->count &&
           scatter->skipped_key == NO_KEY && (scatter->op == SCATTER_ASSIGN || only_adds);
}

/* The entries of a scatter that share a key, in the source's order. */
typedef struct KeyGroup {
    int64_t key, count;
    const int64_t *positions;
} KeyGroup;

FORMULA bool is_skipped(const Scatter *scatter, int64_t key) {
    return key == NO_KEY || key == scatter->skipped_key;
}

/* Whether a group of more than `terms` entries starts at or covers this place. */
FORMULA bool group_exceeds(const Scatter *scatter, SortedKeys sorted, int64_t at, int64_t terms) {
    return at + terms < scatter->count && sorted.keys[at + terms] == sorted.keys[at] &&
           !is_skipped(scatter, sorted.keys[at]);
}

/* The group that starts at this place among the sorted keys. It is empty if none does. */
FORMULA KeyGroup group_at(const Scatter *scatter, SortedKeys sorted, int64_t at) {
    KeyGroup group = {sorted.keys[at], 0, sorted.positions + at};
    if ((at > 0 && sorted.keys[at - 1] == group.key) || is_skipped(scatter, group.key))
        return group;
    int64_t step = 1; /* most groups are short, so the search gallops */
    while (group_exceeds(scatter, sorted, at, step))
        step *= 2;
    for (step /= 2; step > 0; step /= 2)
        if (group_exceeds(scatter, sorted, at, group.count + step)) group.count += step;
    group.count++;
    return group;
}

FORMULA char *output_row(const Scatter *scatter, int64_t outer, int64_t key) {
    return scatter->output +
           (outer * scatter->size + key) * scatter->inner * dtype_size(scatter->dtype);
}

FORMULA const char *source_row(const Scatter *scatter, int64_t outer, int64_t position) {
    return scatter->source +
           (outer * scatter->count + position) * scatter->inner * dtype_size(scatter->dtype);
}

/* Whether this element of a 16-bit input is -0. */
FORMULA bool is_negative_zero(const Scatter *scatter, int64_t at) {
    return ((const uint16_t *)scatter->input)[at] == 0x8000;
}

FORMULA int64_t output_elements(const Scatter *scatter) {
    return scatter->outer * scatter->size * scatter->inner;
}

FORMULA int64_t output_bytes(const Scatter *scatter) {
    return output_elements(scatter) * dtype_size(scatter->dtype);
}

typedef struct ByteRange {
    int64_t begin, end;
} ByteRange;

/* What a triangle keeps of this row of a matrix. */
FORMULA ByteRange kept_bytes(const Triangle *triangle, int64_t row) {
    const int64_t edge = row + triangle->diagonal + !triangle->is_upper,
                  offset = clamp_i64(edge, 0, triangle->columns) * triangle->element_bytes;
    const ByteRange upper = {offset, triangle->columns * triangle->element_bytes},
                    lower = {0, offset};
    return triangle->is_upper ? upper : lower;
}
