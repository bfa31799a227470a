/* One element of an interpolation, in each of the orders that plans may ask for. */
#pragma once

#include "ops/interpolate/formulas.h"

/* The taps of one target element. */
typedef struct Stencil {
    int64_t sample, channel;
    TapList z, y, x;
} Stencil;

FORMULA Value source_value(const Interpolation *problem, const Stencil *stencil, int64_t z,
                           int64_t y, int64_t x) {
    return load_value(voxel_address(&problem->source, problem->dtype, stencil->sample,
                                    stencil->channel, stencil->z.taps[z].index,
                                    stencil->y.taps[y].index, stencil->x.taps[x].index),
                      problem->dtype);
}

FORMULA Value accumulated(const Interpolation *problem, Value weight, Value x, Value sum) {
    return round_as(problem->plan.accumulator, times_plus(weight, x, sum));
}

/* After its first tap, the CPU's antialiasing multiplies 16 bytes at a time, and adds the products
 * singly. Only the taps that are left over get FMAs. */
FORMULA Value add_weighted(const Interpolation *problem, TapList list, int64_t tap, Value x,
                           Value sum) {
    const int64_t lanes = 16 / dtype_size(problem->dtype);
    if (problem->antialias && follows_cpu(problem) && tap <= round_down(list.count - 1, lanes))
        return accumulated(problem, 1, list.taps[tap].weight * x, sum);
    return accumulated(problem, list.taps[tap].weight, x, sum);
}

/* The GPU's antialiasing keeps the sums along x in the dtype of its weights. Its kernel for
 * channels last has the FMA of one of its two rows the other way round. */
FORMULA Value weigh_by_axes(const Interpolation *problem, const Stencil *s) {
    const tn_dtype between_axes = problem->antialias ? weight_dtype(problem) : TN_NO_DTYPE;
    Value total = empty_sum(s->z);
    for (int64_t z = 0; z < s->z.count; z++) {
        Value plane = empty_sum(s->y);
        for (int64_t y = 0; y < s->y.count; y++) {
            Value row = empty_sum(s->x);
            const bool reverses = problem->plan.variant == INTERPOLATION_GPU_COLUMNS && y == 1;
            for (int64_t i = 0; i < s->x.count; i++) {
                const int64_t x = reverses ? s->x.count - 1 - i : i;
                row = add_weighted(problem, s->x, x, source_value(problem, s, z, y, x), row);
            }
            plane = add_weighted(problem, s->y, y, round_as(between_axes, row), plane);
        }
        total = add_weighted(problem, s->z, z, plane, total);
    }
    return total;
}

/* Adds one of the stencil's elements, which are numbered row-major. */
FORMULA Value add_corner(const Interpolation *problem, const Stencil *s, int64_t corner,
                         Value sum) {
    const int64_t x = corner % s->x.count, y = corner / s->x.count % s->y.count,
                  z = corner / s->x.count / s->y.count;
    const Value weight = s->z.taps[z].weight * s->y.taps[y].weight * s->x.taps[x].weight;
    return accumulated(problem, weight, source_value(problem, s, z, y, x), sum);
}

FORMULA int64_t corner_count(const Stencil *s) {
    return s->z.count * s->y.count * s->x.count;
}

/* The CPU's vectors nest their sum to the right, and its scalar tail to the left. Which of the
 * innermost two products is rounded, and which is fused, depends on the dtype. */
FORMULA Value weigh_corners(const Interpolation *problem, const Stencil *s) {
    const int64_t count = corner_count(s), group = problem->plan.tails.group;
    const bool is_tail = group > 0 && s->channel >= round_down(problem->source.channels, group);
    const bool swaps = problem->dtype != TN_FLOAT16 && (is_tail || problem->dtype != TN_BFLOAT16);
    Value total = -(Value)0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t place = i < 2 && swaps ? 1 - i : i;
        total = add_corner(problem, s, is_tail ? place : count - 1 - place, total);
    }
    return total;
}

/* Moves `part` on to the next taps of `list` that have one index. It starts empty, at the list. */
FORMULA bool next_reader(TapList *part, TapList list) {
    part->taps += part->count;
    const int64_t left = list.taps + list.count - part->taps;
    part->count = 0;
    while (part->count < left && part->taps[part->count].index == part->taps->index)
        part->count++;
    return left > 0;
}

FORMULA TapList start_of(TapList list) {
    list.count = 0;
    return list;
}

/* As a serial loop over the outputs would add their gradients into this input's. */
FORMULA Value weigh_readers_in_turn(const Interpolation *problem, const Stencil *s) {
    Stencil one = *s;
    Value total = 0;
    for (one.z = start_of(s->z); next_reader(&one.z, s->z);)
        for (one.y = start_of(s->y); next_reader(&one.y, s->y);)
            for (one.x = start_of(s->x); next_reader(&one.x, s->x);)
                for (int64_t corner = 0; corner < corner_count(&one); corner++)
                    total = add_corner(problem, &one, corner, total);
    return total;
}

/* The target's element at a position in its memory. */
FORMULA Value interpolate_element(const Interpolation *problem, const TapTable *tables,
                                  int64_t position) {
    const InterpolationVariant variant = problem->plan.variant;
    const Voxel at = voxel_at(&problem->target, problem->channels_last, position);
    const Stencil stencil = {at.sample, at.channel, tables[AXIS_Z].lists[at.z],
                             tables[AXIS_Y].lists[at.y], tables[AXIS_X].lists[at.x]};
    const bool has_corners = variant == INTERPOLATION_CPU_COLUMNS &&
                             problem->filter == FILTER_LINEAR && !problem->antialias;
    if (problem->is_backward && variant != INTERPOLATION_PORTABLE)
        return weigh_readers_in_turn(problem, &stencil);
    return has_corners ? weigh_corners(problem, &stencil) : weigh_by_axes(problem, &stencil);
}
