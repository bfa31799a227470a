/* An item is an element of the target. Positions and weights are fractions. Their numerators are
 * exact, and the division comes last, except in the backward op of antialiasing. */
#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "backends/exact/work.h"
#include "ops/interpolate/problem.h"

/* The inputs that an output reads along one axis. Those beyond an edge stand for the edge's. */
typedef struct Reach {
    int64_t first, last;
} Reach;

typedef struct ExactJob {
    const Interpolation *problem;
    Reach *reaches[SPATIAL_AXES]; /* for each output */
} ExactJob;

/* An output lies at input `position / unit`, and its filter is `width / unit` inputs to a lobe. */
typedef struct Placement {
    Real position, unit, width;
} Placement;

static bool has_one_tap(const Interpolation *problem, int axis) {
    return picks_nearest(problem) || !has_axis(problem, axis) || keeps_all_sizes(problem);
}

static Placement place(const Interpolation *problem, int axis, int64_t output) {
    const ResizedAxis *sizes = &problem->axes[axis];
    const int64_t ends = problem->align_corners;
    const bool is_lone = ends && sizes->outputs == 1, has_factor = sizes->factor > 0;
    Real step = whole(has_factor ? 2 : is_lone ? 0 : 2 * (sizes->inputs - ends));
    Real unit = has_factor ? real(2 * sizes->factor) : whole(2 * (sizes->outputs - ends + is_lone));
    const double centre = ends && !problem->antialias ? 0 : 0.5;
    Real position = sub(mul(step, real((double)output + centre)), mul(unit, real(centre)));
    if (problem->filter == FILTER_LINEAR && !problem->antialias && mpfr_sgn(position) < 0)
        position = whole(0);
    return (Placement){position, unit,
                       problem->antialias && mpfr_greater_p(step, unit) ? step : unit};
}

static int64_t floor_of(Real numerator, Real denominator) {
    return mpfr_get_si(quotient(numerator, denominator), MPFR_RNDD);
}

/* PyTorch defines the nearest input by this arithmetic in float. */
static int64_t nearest(const Interpolation *problem, const ResizedAxis *sizes, int64_t output) {
    const float centre = problem->filter == FILTER_NEAREST_EXACT ? 0.5F : 0;
    return min_i64((int64_t)(((float)output + centre) * (float)sizes->step), sizes->inputs - 1);
}

static Reach reach_of(const Interpolation *problem, int axis, int64_t output) {
    const ResizedAxis *sizes = &problem->axes[axis];
    if (has_one_tap(problem, axis)) {
        const int64_t input = keeps_all_sizes(problem) ? output : nearest(problem, sizes, output);
        return (Reach){input, input};
    }
    const Placement at = place(problem, axis, output);
    Real support = mul(at.width, whole(problem->filter == FILTER_CUBIC ? 2 : 1));
    const Reach reach = {floor_of(sub(at.position, support), at.unit) + 1,
                         floor_of(add(at.position, support), at.unit)};
    if (!problem->antialias) return reach;
    return (Reach){clamp_i64(reach.first, 0, sizes->inputs - 1),
                   min_i64(reach.last, sizes->inputs - 1)};
}

static void find_reaches(const void *context, int64_t axis, int worker) {
    (void)worker;
    const ExactJob *job = context;
    RealSlot *mark = reals_mark();
    for (int64_t output = 0; output < job->problem->axes[axis].outputs; output++) {
        job->reaches[axis][output] = reach_of(job->problem, (int)axis, output);
        reals_release(mark);
    }
}

/* The filter at a distance of d / w, times w for the triangle and w^3 for Keys's cubic. Each
 * polynomial is written by its roots. */
static Real numerator(const Interpolation *problem, const Placement *at, int64_t input) {
    Real offset = sub(mul(whole(input), at->unit), at->position), w = at->width;
    Real d = mpfr_sgn(offset) < 0 ? negative(offset) : offset, to_one = sub(w, d);
    if (problem->filter == FILTER_LINEAR) return to_one;
    const double a = problem->antialias ? -0.5 : -0.75;
    if (mpfr_sgn(to_one) <= 0) return mul(mul(real(-a), to_one), square(add(w, to_one)));
    return mul(to_one, sub(mul(w, add(w, d)), mul(real(a + 2), square(d))));
}

static Real sum_numerators(const Interpolation *problem, const Placement *at, Reach reach) {
    Real total = whole(0);
    for (int64_t input = reach.first; input <= reach.last; input++)
        total = replace(total, add(total, numerator(problem, at, input)));
    return total;
}

/* Without antialiasing, this is the same for all outputs. */
static Real denominator(const ExactJob *job, int axis, int64_t output) {
    const Interpolation *problem = job->problem;
    if (has_one_tap(problem, axis)) return whole(1);
    const Placement at = place(problem, axis, output);
    Real total = sum_numerators(problem, &at, job->reaches[axis][output]);
    return mpfr_zero_p(total) ? whole(1) : total;
}

static bool divides_early(const Interpolation *problem) {
    return problem->is_backward && problem->antialias;
}

/* What ties `output` to `input`, over all its taps that stand for that input. */
static Real weight(const ExactJob *job, int axis, int64_t output, int64_t input) {
    const Interpolation *problem = job->problem;
    Real result = whole(1);
    if (has_one_tap(problem, axis)) return result;
    const Reach reach = job->reaches[axis][output];
    const Placement at = place(problem, axis, output);
    const Reach own = {input == 0 ? reach.first : input,
                       input == problem->axes[axis].inputs - 1 ? reach.last : input};
    result = replace(result, sum_numerators(problem, &at, own));
    return divides_early(problem) ? quotient(result, denominator(job, axis, output)) : result;
}

/* Sums over the source's dims from `axis` on. `target` has an index for each axis. */
// NOLINTNEXTLINE(misc-no-recursion): once for each axis
static Real weigh(const ExactJob *job, const int64_t *target, int axis, const char *data) {
    const Interpolation *problem = job->problem;
    if (axis == SPATIAL_AXES) return real(load(data, problem->dtype, 0));
    const FeatureMap *source = &problem->source;
    const int64_t stride = (const int64_t[]){source->depth_stride, source->row_stride,
                                             source->column_stride}[axis],
                  edge = problem->axes[axis].inputs - 1;
    const bool is_backward = problem->is_backward;
    const Reach sources = is_backward ? (Reach){0, problem->axes[axis].outputs - 1}
                                      : job->reaches[axis][target[axis]];
    const int64_t last = is_backward ? sources.last : min_i64(sources.last, edge);
    Real total = real(is_backward ? 0 : -0.0);
    for (int64_t i = clamp_i64(sources.first, 0, last); i <= last; i++) {
        const int64_t output = is_backward ? i : target[axis],
                      input = is_backward ? target[axis] : i;
        const Reach reach = job->reaches[axis][output];
        if (input < min_i64(reach.first, edge) || input > max_i64(reach.last, 0)) continue;
        Real term = weigh(job, target, axis + 1, data + i * stride * dtype_size(problem->dtype));
        total = replace(total, add(total, mul(term, weight(job, axis, output, input))));
    }
    return total;
}

static void compute_element(const void *context, int64_t position, int worker) {
    (void)worker;
    const ExactJob *job = context;
    const Interpolation *problem = job->problem;
    const Voxel at = voxel_at(&problem->target, problem->channels_last, position);
    const int64_t target[SPATIAL_AXES] = {at.z, at.y, at.x};
    Real divisor = whole(1);
    for (int axis = 0; axis < SPATIAL_AXES && !divides_early(problem); axis++)
        divisor = replace(
            divisor, mul(divisor, denominator(job, axis, problem->is_backward ? 0 : target[axis])));
    const char *data =
        voxel_address(&problem->source, problem->dtype, at.sample, at.channel, 0, 0, 0);
    store(problem->target.data, problem->dtype, position,
          quotient(weigh(job, target, 0, data), divisor));
}

tn_status exact_interpolate(Launch *launch, const void *described) {
    const Interpolation *problem = described;
    ExactJob job = {.problem = problem};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        void *memory;
        TRY(launch->scratch(launch, &memory, problem->axes[axis].outputs * (int64_t)sizeof(Reach)));
        job.reaches[axis] = memory;
    }
    TRY(run_work(launch, (Work){"interpolate", SPATIAL_AXES, 1, find_reaches, &job}));
    const int64_t count = feature_count(&problem->target);
    return run_work(launch, (Work){"interpolate", count,
                                   16 * ceil_div(feature_count(&problem->source), count),
                                   compute_element, &job});
}
