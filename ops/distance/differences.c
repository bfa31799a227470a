#include "ops/distance/differences.h"

#include "dispatch/iterator.h"
#include "dispatch/promotion.h"
#include "ops/distance/plan.h"
#include "ops/pointwise/launch.h"
#include "ops/reduce/problem.h"

#include <math.h>
#include <tenon/elementwise.h>
#include <tenon/ops.h>

enum { BATCHES, FIRSTS, SECONDS, COORDINATES, DIFFERENCE_DIMS };
enum { MOST_DIFFERENCES = 1 << 22 };

/* Some whole batches, or some first points of one batch. */
typedef struct Part {
    int64_t batch, batches, first, firsts;
} Part;

/* Room for the largest part. Only an unusual p needs more than the differences. */
typedef struct Workspace {
    View differences, sizes, flags;
    tn_tensor **exponent, **zero, **one;
} Workspace;

static View part_of(View view, Part part) {
    view_narrow(&view, BATCHES, part.batch, part.batches);
    view_narrow(&view, FIRSTS, part.first, part.firsts);
    return view;
}

static View room_for(View view, Part part) {
    return part_of(view, (Part){0, part.batches, 0, part.firsts});
}

static View with_dim(View view, int dim) {
    view_insert_dim(&view, dim);
    return view;
}

static tn_status subtract(const Call *call, View differences, const PointSets *sets, Part part) {
    View seconds = sets->x2;
    view_narrow(&seconds, BATCHES, part.batch, part.batches);
    return tn_sub(call->context, &(tn_tensor *){AS_TENSOR(differences)},
                  AS_TENSOR(with_dim(part_of(sets->x1, part), SECONDS)),
                  AS_TENSOR(with_dim(seconds, FIRSTS)), 1);
}

static bool has_simple_slope(const PointSets *sets) {
    return sets->p == 1 || sets->p == 2;
}

/* Replaces each difference d with sign(d) * |d|^(p - 1), which is 0 for a d of 0. For an infinite
 * p, that is the sign of a pair's largest differences, and 0 for its others. */
static tn_status take_slopes(const Call *call, tn_tensor *slopes, const Workspace *space,
                             const PointSets *sets, Part part) {
    const tn_context *context = call->context;
    if (has_simple_slope(sets)) return sets->p == 1 ? tn_sign(context, &slopes, slopes) : TN_OK;
    tn_tensor *sizes = AS_TENSOR(room_for(space->sizes, part)),
              *is_flat = AS_TENSOR(room_for(space->flags, part));
    TRY(tn_abs(context, &sizes, slopes));
    TRY(tn_sign(context, &slopes, slopes));
    if (isinf(sets->p)) {
        TRY(tn_ne(context, &is_flat, sizes,
                  AS_TENSOR(with_dim(part_of(sets->distances, part), COORDINATES))));
    } else {
        TRY(tn_eq(context, &is_flat, sizes, *space->zero));
        TRY(tn_pow(context, &sizes, sizes, *space->exponent));
        TRY(tn_mul(context, &slopes, slopes, sizes));
    }
    return tn_where(context, &slopes, is_flat, *space->zero, slopes);
}

/* A NaN stays, where vector_norm would count it. */
static tn_status mark_nonzeros(const Call *call, tn_tensor *terms, const Workspace *space) {
    TRY(tn_abs(call->context, &terms, terms));
    TRY(tn_ceil(call->context, &terms, terms));
    return tn_minimum(call->context, &terms, terms, *space->one);
}

static tn_status reduce_dim(const Call *call, const View *output, View terms, int dim,
                            Formula formula) {
    View reduced = terms;
    for (int other = DIFFERENCE_DIMS - 1; other >= 0; other--)
        if (other != dim) view_remove_dim(&reduced, other);
    view_remove_dim(&terms, dim);
    Reduction problem = {.formula = formula};
    problem.formula.is_distance = true;
    loop_build(&problem.kept, &terms.shape, row_major(terms.shape.rank),
               (const View *[]){output, &terms}, 2);
    loop_build(&problem.reduced, &reduced.shape, row_major(1), (const View *[]){&reduced}, 1);
    return call_kernel(call, FAMILY_REDUCE,
                       formula.reduce_op == REDUCE_SUM
                           ? accumulator_type(terms.dtype, call->device, call->settings)
                           : terms.dtype,
                       &problem);
}

static tn_status reduce_part(const Call *call, View output, const Workspace *space,
                             const PointSets *sets, Part part, int dim) {
    const View differences = room_for(space->differences, part);
    output = part_of(output, part);
    TRY(subtract(call, differences, sets, part));
    tn_tensor *terms = AS_TENSOR(differences);
    if (sets->p == 0) TRY(mark_nonzeros(call, terms, space));
    if (dim == COORDINATES)
        return reduce_dim(call, &output, differences, dim,
                          norm_formula(sets->p == 0 ? 1 : sets->p));
    TRY(take_slopes(call, terms, space, sets, part));
    TRY(tn_mul(call->context, &terms, terms,
               AS_TENSOR(with_dim(part_of(sets->factors, part), COORDINATES))));
    return reduce_dim(call, &output, differences, dim,
                      (Formula){REDUCE_SUM, .divisor = 1, .root = 1});
}

/* A few coordinates would not fill a vector, so the second points then lie side by side. */
static bool lies_by_coordinate(const Call *call, const PointSets *sets) {
    enum { FEW_COORDINATES = 32 };
    const int64_t coordinates = size_from_end(&sets->x2, 1);
    return may_lay_out_differences(call) && coordinates < FEW_COORDINATES &&
           coordinates < size_from_end(&sets->x2, 2);
}

static tn_status make_workspace(Call *call, Workspace *space, const Shape *shape,
                                const PointSets *sets, bool for_slopes) {
    const DimOrder order = !for_slopes && lies_by_coordinate(call, sets)
                               ? (DimOrder){{SECONDS, COORDINATES, FIRSTS, BATCHES}}
                               : row_major(DIFFERENCE_DIMS);
    TRY(shape_check(shape));
    TRY(call_temporary(call, &space->differences, shape, order, sets->x1.dtype));
    if (sets->p == 0) return tn_number_float(space->one = call_slot(call), 1);
    if (!for_slopes || has_simple_slope(sets)) return TN_OK;
    TRY(call_temporary(call, &space->sizes, shape, order, sets->x1.dtype));
    TRY(call_temporary(call, &space->flags, shape, order, TN_BOOL));
    TRY(tn_number_float(space->exponent = call_slot(call), sets->p - 1));
    return tn_number_float(space->zero = call_slot(call), 0);
}

/* `dim` is the dim of the differences that the result lacks. */
static tn_status reduce_in_parts(Call *call, View *result, const PointSets *sets, int dim) {
    const int64_t batches = sets->x1.shape.sizes[BATCHES], firsts = size_from_end(&sets->x1, 2),
                  seconds = size_from_end(&sets->x2, 2), coordinates = size_from_end(&sets->x2, 1);
    const int64_t room = max_i64(MOST_DIFFERENCES / (seconds * coordinates), 1);
    const Part most = {0, clamp_i64(room / firsts, 1, batches), 0, min_i64(room, firsts)};
    const Shape shape = {3, {batches, firsts, dim == SECONDS ? coordinates : seconds}};
    Workspace space;
    TRY(call_temporary(call, result, &shape, row_major(shape.rank), sets->x1.dtype));
    TRY(make_workspace(call, &space,
                       &(Shape){DIFFERENCE_DIMS, {most.batches, most.firsts, seconds, coordinates}},
                       sets, dim == SECONDS));
    for (int64_t batch = 0; batch < batches; batch += most.batches) {
        for (int64_t first = 0; first < firsts; first += most.firsts) {
            const Part part = {batch, min_i64(most.batches, batches - batch), first,
                               min_i64(most.firsts, firsts - first)};
            TRY(reduce_part(call, *result, &space, sets, part, dim));
        }
    }
    return TN_OK;
}

tn_status measure_differences(Call *call, View *distances, const PointSets *sets) {
    PointSets laid_out = *sets;
    if (lies_by_coordinate(call, sets))
        TRY(ensure_dense(call, &laid_out.x2, (DimOrder){{1, 2, 0}}));
    return reduce_in_parts(call, distances, &laid_out, COORDINATES);
}

tn_status sum_slopes(Call *call, View *sums, const PointSets *sets) {
    return reduce_in_parts(call, sums, sets, SECONDS);
}
