/* Which inputs an output reads along one axis, and with what weights. C and CUDA share this. */
#pragma once

#include "ops/interpolate/problem.h"
#include "ops/value.h"

/* An output's taps are `count` neighbouring inputs. Those beyond an edge repeat the edge's input.
 * Neither the first tap nor the last moves back from one output to the next. */
typedef struct Footprint {
    int64_t first, count;
    Value position; /* between the two middle taps; with antialiasing, past the first one's edge */
} Footprint;

FORMULA bool follows_cpu(const Interpolation *problem) {
    return problem->plan.variant == INTERPOLATION_CPU ||
           problem->plan.variant == INTERPOLATION_CPU_COLUMNS;
}

FORMULA bool follows_gpu(const Interpolation *problem) {
    return problem->plan.variant == INTERPOLATION_GPU ||
           problem->plan.variant == INTERPOLATION_GPU_COLUMNS;
}

/* Whether each output is its own input, whatever the scale factor says. */
FORMULA bool is_copied(const Interpolation *problem, int axis) {
    const bool keeps_size = problem->axes[axis].inputs == problem->axes[axis].outputs;
    if (!has_axis(problem, axis)) return true;
    switch (problem->plan.variant) {
    case INTERPOLATION_PORTABLE: return keeps_all_sizes(problem);
    case INTERPOLATION_CPU:
    case INTERPOLATION_CPU_COLUMNS:
        if (!problem->is_backward) return problem->antialias && keeps_size;
        return problem->filter == FILTER_CUBIC && !problem->antialias && keeps_all_sizes(problem);
    case INTERPOLATION_GPU:
    case INTERPOLATION_GPU_COLUMNS: break;
    }
    if (problem->antialias && !problem->is_backward) return false;
    if (!picks_nearest(problem)) return keeps_all_sizes(problem);
    return problem->spatial_rank == 2 &&
           (problem->is_backward ? keeps_all_sizes(problem) : keeps_size);
}

/* PyTorch finds the nearest input in float for every dtype, which at times picks its neighbour. */
FORMULA int64_t nearest_input(const Interpolation *problem, const ResizedAxis *axis,
                              int64_t output) {
    const bool is_centred = problem->filter == FILTER_NEAREST_EXACT;
    const bool is_generic = problem->plan.variant == INTERPOLATION_CPU && !problem->is_backward;
    if (is_generic) {
        const Value step = (Value)axis->step, half = (Value)0.5;
        const Value shifted = maximum(times_plus(step, (Value)output + half, -half), 0);
        return (int64_t)(float)(is_centred ? shifted + half : step * (Value)output);
    }
    if (follows_cpu(problem) && !is_centred && axis->outputs == axis->inputs) return output;
    if (follows_cpu(problem) && !is_centred && axis->outputs == 2 * axis->inputs) return output / 2;
    return (int64_t)(((float)output + (is_centred ? 0.5F : 0)) * (float)axis->step);
}

/* How much wider antialiasing makes the filter. */
FORMULA Value filter_width(const ResizedAxis *axis) {
    return maximum((Value)axis->step, 1);
}

FORMULA int filter_radius(const Interpolation *problem) {
    return problem->filter == FILTER_CUBIC ? 2 : 1;
}

FORMULA int64_t most_taps(const Interpolation *problem, int axis) {
    if (picks_nearest(problem) || is_copied(problem, axis)) return 1;
    if (!problem->antialias) return INT64_C(2) * filter_radius(problem);
    const Value support = (Value)filter_radius(problem) * filter_width(&problem->axes[axis]);
    return min_i64(2 * (int64_t)ceil(support) + 1, problem->axes[axis].inputs);
}

/* The CPU adds the half in double, where that is exact. */
FORMULA int64_t round_to_input(const Interpolation *problem, Value x) {
    if (follows_cpu(problem)) return (int64_t)floor(x) + (x - floor(x) >= (Value)0.5);
    return (int64_t)(x + (Value)0.5);
}

/* `shift` plus the distance from the axis's edge to the output's centre. */
FORMULA Value past_centre(const Interpolation *problem, int axis, int64_t output, Value shift) {
    return multiply_add(!follows_cpu(problem), (Value)problem->axes[axis].step,
                        (Value)output + (Value)0.5, shift);
}

FORMULA Footprint widened_footprint(const Interpolation *problem, int axis, int64_t output) {
    const int64_t inputs = problem->axes[axis].inputs;
    const Value support = (Value)filter_radius(problem) * filter_width(&problem->axes[axis]);
    const int64_t begin = round_to_input(problem, past_centre(problem, axis, output, -support)),
                  end = round_to_input(problem, past_centre(problem, axis, output, support));
    const int64_t first = clamp_i64(begin, 0, inputs - 1);
    const Footprint footprint = {
        first, clamp_i64(min_i64(end, inputs) - first, 1, most_taps(problem, axis)),
        past_centre(problem, axis, output, -(Value)first)};
    return footprint;
}

/* Along a dim that keeps its size, both of the CPU's linear taps read the output's own input. */
FORMULA bool repeats_tap(const Interpolation *problem, int axis) {
    return follows_cpu(problem) && problem->filter == FILTER_LINEAR &&
           problem->axes[axis].inputs == problem->axes[axis].outputs && !problem->antialias;
}

FORMULA Value source_position(const Interpolation *problem, const ResizedAxis *axis,
                              int64_t output) {
    if (problem->align_corners) return (Value)axis->step * (Value)output;
    const Value position = times_plus((Value)axis->step, (Value)output + (Value)0.5, (Value)-0.5);
    return problem->filter == FILTER_LINEAR ? maximum(position, 0) : position;
}

FORMULA Footprint footprint_of(const Interpolation *problem, int axis, int64_t output) {
    const ResizedAxis *sizes = &problem->axes[axis];
    Footprint footprint = {output, most_taps(problem, axis), 0};
    if (is_copied(problem, axis) || repeats_tap(problem, axis)) return footprint;
    if (problem->antialias) return widened_footprint(problem, axis, output);
    if (picks_nearest(problem)) {
        footprint.first = min_i64(nearest_input(problem, sizes, output), sizes->inputs - 1);
        return footprint;
    }
    const Value position = source_position(problem, sizes, output);
    /* Most of PyTorch's kernels take the floor in float, even of a double. */
    const bool in_float =
        follows_cpu(problem) || (follows_gpu(problem) && problem->filter == FILTER_CUBIC);
    const int64_t below = min_i64(
        (int64_t)floor(in_float ? round_as(TN_FLOAT32, position) : position), sizes->inputs - 1);
    footprint.first = below + 1 - filter_radius(problem);
    footprint.position = minimum(position - (Value)below, 1);
    if (follows_cpu(problem)) footprint.position = maximum(footprint.position, 0);
    return footprint;
}

/* The two pieces of Keys's cubic, for distances up to 1 and from 1 to 2. */
FORMULA Value cubic_near(Value x, Value a, bool ends_fused) {
    return multiply_add(ends_fused, times_plus(a + 2, x, -(a + 3)) * x, x, 1);
}

FORMULA Value cubic_far(Value x, Value a, bool ends_fused) {
    return multiply_add(ends_fused, times_plus(times_plus(a, x, -5 * a), x, 8 * a), x, -4 * a);
}

/* Before the taps' weights are scaled to add up to 1. */
FORMULA Value widened_weight(const Interpolation *problem, int axis, Footprint footprint,
                             int64_t tap) {
    const Value shrink = 1 / filter_width(&problem->axes[axis]), half = (Value)0.5;
    const Value offset = (Value)tap - footprint.position;
    Value x = (offset + half) * shrink;
    if (follows_cpu(problem))
        x = (Value)(((double)offset + 0.5) * (double)shrink); /* audit: deliberate */
    x = fabs(x);
    if (problem->filter == FILTER_LINEAR) return maximum(1 - x, 0);
    return x < 1 ? cubic_near(x, -half, true) : x < 2 ? cubic_far(x, -half, true) : 0;
}

/* What tap_weight divides by. */
FORMULA Value total_weight(const Interpolation *problem, int axis, Footprint footprint) {
    if (!problem->antialias || is_copied(problem, axis)) return 1;
    Value total = 0;
    for (int64_t tap = 0; tap < footprint.count; tap++)
        total += widened_weight(problem, axis, footprint, tap);
    return total == 0 ? 1 : total;
}

/* The dtype that PyTorch's kernel stores its weights in, if that is a narrow one. */
FORMULA tn_dtype weight_dtype(const Interpolation *problem) {
    const bool is_tabled =
        problem->antialias ? follows_gpu(problem) : problem->plan.variant == INTERPOLATION_CPU;
    return is_tabled && !problem->is_backward && is_16_bit_float(problem->dtype) ? problem->dtype
                                                                                 : TN_NO_DTYPE;
}

FORMULA Value tap_weight(const Interpolation *problem, int axis, Footprint footprint, int64_t tap,
                         Value total) {
    const tn_dtype stored = weight_dtype(problem);
    if (picks_nearest(problem) || is_copied(problem, axis)) return 1;
    if (problem->antialias)
        return round_as(stored, round_as(stored, widened_weight(problem, axis, footprint, tap)) /
                                    round_as(stored, total));
    if (problem->filter == FILTER_LINEAR) {
        const Value fraction = round_as(stored, footprint.position);
        return tap == 0 ? round_as(stored, 1 - fraction) : fraction;
    }
    const Value x = tap < 2 ? footprint.position : 1 - footprint.position, a = (Value)-0.75;
    const bool fused = !follows_cpu(problem);
    return round_as(stored,
                    tap == 1 || tap == 2 ? cubic_near(x, a, fused) : cubic_far(x + 1, a, fused));
}
