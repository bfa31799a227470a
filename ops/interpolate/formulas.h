/* An interpolation is a sparse matrix along each axis, and its backward op has the transposed ones.
 * A kernel first lists the taps of every target index, and then each element gathers its own. */
#pragma once

#include "ops/interpolate/filters.h"

typedef struct Tap {
    int32_t index; /* in the source */
    Value weight;
} Tap;

/* In the order in which they are added. */
typedef struct TapList {
    const Tap *taps;
    int64_t count;
} TapList;

typedef struct TapTable {
    TapList *lists; /* one for each target index */
    Tap *taps;
} TapTable;

FORMULA int64_t target_size(const Interpolation *problem, int axis) {
    return problem->is_backward ? problem->axes[axis].inputs : problem->axes[axis].outputs;
}

/* Lays the axes' tables out in `memory`, and returns their bytes. With NULL it only counts. */
FORMULA int64_t place_tables(TapTable *tables, const Interpolation *problem, char *memory) {
    int64_t bytes = 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int64_t taps = problem->axes[axis].outputs * most_taps(problem, axis);
        if (memory) tables[axis].lists = (TapList *)(memory + bytes);
        bytes += target_size(problem, axis) * (int64_t)sizeof(TapList);
        if (memory) tables[axis].taps = (Tap *)(memory + bytes);
        bytes += taps * (int64_t)sizeof(Tap);
    }
    return bytes;
}

FORMULA int64_t tap_input(const Interpolation *problem, int axis, Footprint footprint,
                          int64_t tap) {
    if (repeats_tap(problem, axis)) return footprint.first;
    return clamp_i64(footprint.first + tap, 0, problem->axes[axis].inputs - 1);
}

/* A compiler turns a * b + c * d into fma(a, b, c * d), which starts from the second tap. */
FORMULA bool starts_from_second_tap(const Interpolation *problem, Footprint footprint) {
    return footprint.count > 1 && !problem->antialias &&
           (follows_gpu(problem) || problem->plan.variant == INTERPOLATION_CPU);
}

FORMULA TapList list_inputs(Tap *taps, const Interpolation *problem, int axis, int64_t output) {
    const Footprint footprint = footprint_of(problem, axis, output);
    const Value total = total_weight(problem, axis, footprint);
    const bool swaps = starts_from_second_tap(problem, footprint);
    taps += output * most_taps(problem, axis);
    for (int64_t tap = 0; tap < footprint.count; tap++) {
        const Tap entry = {(int32_t)tap_input(problem, axis, footprint, tap),
                           tap_weight(problem, axis, footprint, tap, total)};
        taps[swaps && tap < 2 ? 1 - tap : tap] = entry;
    }
    const TapList list = {taps, footprint.count};
    return list;
}

/* The first output whose last tap is `input` or a later one. */
FORMULA int64_t first_reader(const Interpolation *problem, int axis, int64_t input) {
    int64_t low = 0, high = problem->axes[axis].outputs;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        const Footprint footprint = footprint_of(problem, axis, middle);
        if (tap_input(problem, axis, footprint, footprint.count - 1) < input)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A list starts after room for all the taps of earlier inputs, which it can count by itself. So the
 * lists can be made side by side. */
FORMULA TapList list_readers(Tap *taps, const Interpolation *problem, int axis, int64_t input) {
    const ResizedAxis *sizes = &problem->axes[axis];
    const int64_t first = first_reader(problem, axis, input);
    const bool takes_rest = input == sizes->inputs - 1 || repeats_tap(problem, axis);
    int64_t end = first, count = 0;
    taps += first * most_taps(problem, axis);
    for (; end < sizes->outputs; end++) {
        const Footprint footprint = footprint_of(problem, axis, end);
        if (tap_input(problem, axis, footprint, 0) > input) break;
        if (input > 0) taps += input - footprint.first;
    }
    for (int64_t output = first; output < end; output++) {
        const Footprint footprint = footprint_of(problem, axis, output);
        const Value total = total_weight(problem, axis, footprint);
        const int64_t own = input - footprint.first, last = takes_rest ? footprint.count - 1 : own;
        for (int64_t tap = input == 0 ? 0 : own; tap <= last; tap++) {
            const Tap entry = {(int32_t)output, tap_weight(problem, axis, footprint, tap, total)};
            taps[count++] = entry;
        }
    }
    const TapList list = {taps, count};
    return list;
}

/* The GPU inverts the nearest input's formula in float, so at times it credits a neighbour. */
FORMULA int64_t first_nearest_reader(const Interpolation *problem, int axis, int64_t input) {
    const float shift = problem->filter == FILTER_NEAREST_EXACT ? -0.5F : 0;
    const float position = fmaf((float)input, (float)problem->axes[axis].stretch, shift);
    return min_i64((int64_t)ceilf(position), problem->axes[axis].outputs);
}

FORMULA TapList list_nearest_readers(Tap *taps, const Interpolation *problem, int axis,
                                     int64_t input) {
    const int64_t first = first_nearest_reader(problem, axis, input),
                  end = first_nearest_reader(problem, axis, input + 1);
    for (int64_t output = first; output < end; output++) {
        const Tap entry = {(int32_t)output, 1};
        taps[output] = entry;
    }
    const TapList list = {taps + first, end - first};
    return list;
}

FORMULA void list_taps(const TapTable *table, const Interpolation *problem, int axis,
                       int64_t index) {
    if (!problem->is_backward)
        table->lists[index] = list_inputs(table->taps, problem, axis, index);
    else if (picks_nearest(problem) && follows_gpu(problem) && !is_copied(problem, axis))
        table->lists[index] = list_nearest_readers(table->taps, problem, axis, index);
    else
        table->lists[index] = list_readers(table->taps, problem, axis, index);
}

/* With this start, the first FMA of a sum gives its product, even the sign of a zero. */
FORMULA Value empty_sum(TapList list) {
    return list.count > 0 ? -(Value)0 : 0;
}

/* Whether a plan asks for more than sums along x, then y and then z, in Values. */
FORMULA bool needs_plain_kernel(const Interpolation *problem) {
    const InterpolationVariant variant = problem->plan.variant;
    if (is_16_bit_float(problem->plan.accumulator)) return true;
    if (problem->is_backward)
        return follows_cpu(problem) || (follows_gpu(problem) && picks_nearest(problem));
    if (problem->antialias) return follows_cpu(problem) || weight_dtype(problem) != TN_NO_DTYPE;
    return problem->filter == FILTER_LINEAR &&
           (variant == INTERPOLATION_CPU_COLUMNS || variant == INTERPOLATION_GPU_COLUMNS);
}
