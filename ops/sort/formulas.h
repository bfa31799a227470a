/* How every backend compares, reads and writes the elements of a sort. */
#pragma once

#include "ops/sort/problem.h"

/* PyTorch's kernels agree on the order of numbers, but not on that of zeros and NaNs. */
typedef enum Collation {
    BY_VALUE,        /* zeros are equal, and NaNs are equal and above all numbers */
    BY_RADIX_SELECT, /* the same, but -0 is below 0: TopKTypeConfig, in SortingRadixSelect.cuh */
    BY_RADIX_SORT,   /* as CUB: zeros are equal, and NaNs go by their bits, so -NaN is lowest */
} Collation;

FORMULA uint64_t highest_key(KeyFormat format) {
    return UINT64_MAX >> (64 - 8 * format.bytes);
}

/* An unsigned number, as wide as the element, that rises with the element's rank. */
FORMULA uint64_t sort_key(KeyFormat format, Collation collation, bool descending, uint64_t bits) {
    const uint64_t ones = highest_key(format), magnitude = bits & ~format.sign;
    uint64_t key = bits ^ format.sign;
    if (format.infinity) {
        key = bits & format.sign ? bits ^ ones : key;
        key = magnitude == 0 && collation != BY_RADIX_SELECT ? format.sign : key;
        key = magnitude > format.infinity && collation != BY_RADIX_SORT ? ones : key;
    }
    return descending ? key ^ ones : key;
}

/* For the keys of a SORT_MEDIAN. */
FORMULA bool is_nan_key(KeyFormat format, uint64_t key) {
    return format.infinity && key == highest_key(format);
}

FORMULA uint64_t load_bits(const char *array, int bytes, int64_t position) {
    if (bytes == 4) return ((const uint32_t *)array)[position];
    if (bytes == 2) return ((const uint16_t *)array)[position];
    return bytes == 8 ? ((const uint64_t *)array)[position] : ((const uint8_t *)array)[position];
}

FORMULA void store_bits(char *array, int bytes, int64_t position, uint64_t bits) {
    if (bytes == 4)
        ((uint32_t *)array)[position] = (uint32_t)bits;
    else if (bytes == 2)
        ((uint16_t *)array)[position] = (uint16_t)bits;
    else if (bytes == 8)
        ((uint64_t *)array)[position] = bits;
    else
        ((uint8_t *)array)[position] = (uint8_t)bits;
}

/* The positions of a slice's first element, and of its first result. */
typedef struct Slice {
    int64_t input, output;
} Slice;

FORMULA Slice slice_at(const Sort *sort, int64_t number) {
    const int64_t row = sort->inner == 1 ? number : number / sort->inner,
                  column = number - row * sort->inner;
    const Slice slice = {row * sort->length * sort->inner + column,
                         row * results_per_slice(sort) * sort->inner + column};
    return slice;
}

FORMULA uint64_t element_bits(const Sort *sort, Slice slice, int64_t index) {
    return load_bits(sort->input, sort->format.bytes, slice.input + index * sort->inner);
}

FORMULA uint64_t key_at(const Sort *sort, Slice slice, Collation collation, int64_t index) {
    return sort_key(sort->format, collation, sort->descending, element_bits(sort, slice, index));
}

/* Makes the element at `index` the slice's result number `place`. */
FORMULA void store_result(const Sort *sort, Slice slice, int64_t place, int64_t index) {
    const int64_t position = slice.output + place * sort->inner;
    if (sort->indices) sort->indices[position] = index;
    if (sort->values)
        store_bits(sort->values, sort->format.bytes, position, element_bits(sort, slice, index));
}

/* FAMILY_PICK: a slice's one value, from the index that it already has. */
FORMULA void pick_value(const Sort *sort, int64_t number) {
    store_bits(sort->values, sort->format.bytes, number,
               element_bits(sort, slice_at(sort, number), sort->indices[number]));
}

typedef struct SortItem {
    uint64_t key;
    int64_t index;
} SortItem;

FORMULA void swap_items(SortItem *a, SortItem *b) {
    const SortItem first = *a;
    *a = *b;
    *b = first;
}

/* PyTorch's GPU takes a bitonic network for a short sort that need not be stable
 * (sortKeyValueInplace, in ATen's native/cuda/Sort.cu). All its others give a radix sort's order.
 */
enum { BITONIC_ITEMS = 32, PADDING = -1 };

FORMULA bool gpu_sorts_bitonically(const Sort *sort) {
    return sort->may_reorder_ties && sort->count <= BITONIC_ITEMS;
}

FORMULA Collation gpu_collation(const Sort *sort) {
    return gpu_sorts_bitonically(sort) ? BY_VALUE : BY_RADIX_SORT;
}

/* One of the 16 comparators of a stage of that network (bitonicSort, in SortUtils.cuh), which
 * merges runs into runs of `size`. Where it sorts upwards, it exchanges equal items. */
FORMULA void bitonic_exchange(SortItem *items, int size, int stride, int comparator) {
    SortItem *a = &items[2 * comparator - (comparator & (stride - 1))], *b = a + stride;
    const bool rises = b->index == PADDING || (a->index != PADDING && a->key < b->key);
    const bool should_fall = (comparator & size / 2) != 0;
    if (rises == should_fall) swap_items(a, b);
}
