/* cdist and its backward op, built from other ops. */
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/distance/differences.h"
#include "ops/distance/plan.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <math.h>
#include <tenon/nn.h>

typedef struct CdistArgs {
    const tn_tensor *x1, *x2;
    double p;
    int compute_mode;
    const tn_tensor *grad, *cdist;
} CdistArgs;

#define IF_LARGE "use_mm_for_euclid_dist_if_necessary"
#define MODES IF_LARGE "|use_mm_for_euclid_dist|donot_use_mm_for_euclid_dist"

static const Param forward_params[] = {
    PARAM(CdistArgs, x1, TENSOR, REQUIRED),
    PARAM(CdistArgs, x2, TENSOR, REQUIRED),
    PARAM(CdistArgs, p, FLOAT, "2"),
    CHOICE_PARAM(CdistArgs, compute_mode, MODES, IF_LARGE),
};

static const Param backward_params[] = {
    PARAM(CdistArgs, grad, TENSOR, REQUIRED),  PARAM(CdistArgs, x1, TENSOR, REQUIRED),
    PARAM(CdistArgs, x2, TENSOR, REQUIRED),    PARAM(CdistArgs, p, FLOAT, REQUIRED),
    PARAM(CdistArgs, cdist, TENSOR, REQUIRED),
};

static tn_status find_pairs(Shape *pairs, const CdistArgs *args) {
    const View *x1 = &args->x1->view, *x2 = &args->x2->view;
    TRY(require_floating(x1->dtype));
    if (!(args->p >= 0)) return FAIL(TN_ERROR_ARGUMENT, "'p' is %g, not 0 or more", args->p);
    Shape other = x2->shape;
    *pairs = x1->shape;
    pairs->rank -= 2;
    other.rank -= 2;
    if (x1->dtype != x2->dtype || pairs->rank < 0 || other.rank < 0 ||
        size_from_end(x1, 1) != size_from_end(x2, 1) || !shape_broadcast(pairs, &other))
        return FAIL(x1->dtype != x2->dtype ? TN_ERROR_DTYPE : TN_ERROR_SHAPE,
                    "expected [..., P, M] and [..., R, M] of one dtype, not %s and %s",
                    view_text(x1).chars, view_text(x2).chars);
    pairs->sizes[pairs->rank++] = size_from_end(x1, 2);
    pairs->sizes[pairs->rank++] = size_from_end(x2, 2);
    return shape_check(pairs);
}

/* The batch dims of `pairs`, and the last two of `view`. */
static Shape in_batches_of(const Shape *pairs, const View *view) {
    Shape shape = *pairs;
    shape.sizes[shape.rank - 2] = size_from_end(view, 2);
    shape.sizes[shape.rank - 1] = size_from_end(view, 1);
    return shape;
}

/* Gives the tensor the batch dims of `pairs`, as one dim, and the differences' dtype. */
static tn_status take_batches(Call *call, View *batches, const tn_tensor *tensor,
                              const Shape *pairs) {
    View view = tensor->view;
    const Shape shape = in_batches_of(pairs, &view);
    TRY(shape_check(&shape));
    TRY(ensure_dtype(call, &view, difference_dtype(call, view.dtype)));
    view_broadcast(batches, &view, &shape);
    return ensure_shape(call, batches,
                        &SHAPE(shape_span(pairs, 0, pairs->rank - 2), size_from_end(&view, 2),
                               size_from_end(&view, 1)));
}

static tn_status take_sets(Call *call, PointSets *sets, const CdistArgs *args, const Shape *pairs) {
    sets->p = args->p;
    TRY(take_batches(call, &sets->x1, args->x1, pairs));
    return take_batches(call, &sets->x2, args->x2, pairs);
}

/* The first points become [-2 x, |x|^2, 1], and the second ones [x, 1, |x|^2]. */
static tn_status extend_points(Call *call, tn_tensor **extended, const tn_tensor *points,
                               bool are_first) {
    const tn_context *context = call->context;
    tn_tensor **terms = call_slot(call), **squares = call_slot(call), **ones = call_slot(call),
              **factor = call_slot(call);
    TRY(tn_mul(context, terms, points, points));
    TRY(tn_sum(context, squares, *terms, TN_INTS(-1), true, TN_NO_DTYPE));
    TRY(tn_full(context, ones, tn_tensor_shape(*squares), 1, points->view.dtype, call->device));
    if (!are_first)
        return tn_cat(context, extended,
                      (tn_tensors){(const tn_tensor *[]){points, *ones, *squares}, 3}, -1);
    TRY(tn_number_float(factor, -2));
    TRY(tn_mul(context, terms, points, *factor));
    return tn_cat(context, extended,
                  (tn_tensors){(const tn_tensor *[]){*terms, *squares, *ones}, 3}, -1);
}

/* _euclidean_dist, in ATen's native/Distance.cpp */
static tn_status measure_by_matmul(Call *call, View distances, const CdistArgs *args) {
    tn_tensor **firsts = call_slot(call), **seconds = call_slot(call), **found = call_slot(call),
              **zero = call_slot(call);
    TRY(extend_points(call, firsts, args->x1, true));
    TRY(extend_points(call, seconds, args->x2, false));
    View transposed = (*seconds)->view;
    view_transpose(&transposed, transposed.shape.rank - 1, transposed.shape.rank - 2);
    TRY(tn_matmul(call->context, found, *firsts, AS_TENSOR(transposed)));
    TRY(tn_number_float(zero, 0));
    TRY(tn_clamp(call->context, found, *found, *zero, NULL));
    return tn_sqrt(call->context, &(tn_tensor *){AS_TENSOR(distances)}, *found);
}

static bool wants_matmul(const CdistArgs *args) {
    enum { MOST_WITHOUT_MATMUL = 25 };
    const bool is_large = max_i64(size_from_end(&args->x1->view, 2),
                                  size_from_end(&args->x2->view, 2)) > MOST_WITHOUT_MATMUL;
    return args->p == 2 && (args->compute_mode == TN_CDIST_MATMUL ||
                            (args->compute_mode == TN_CDIST_MATMUL_IF_LARGE && is_large));
}

static tn_status define_cdist(Call *call, const void *arguments) {
    const CdistArgs *args = arguments;
    Shape pairs;
    View result, distances;
    TRY(find_pairs(&pairs, args));
    TRY(call_result(call, &result, 0,
                    (ResultSpec){&pairs, args->x1->view.dtype, row_major(pairs.rank), TAKES_ANY}));
    if (view_numel(&result) == 0 || view_numel(&args->x1->view) == 0)
        return launch_fill(call, &result, 0);
    if (wants_matmul(args) && may_measure_by_matmul(call))
        return measure_by_matmul(call, result, args);
    PointSets sets;
    TRY(take_sets(call, &sets, args, &pairs));
    TRY(measure_differences(call, &distances, &sets));
    TRY(ensure_shape(call, &distances, &pairs));
    return launch_convert(call, &result, &distances);
}

/* Divides each pair's gradient by its distance^(p - 1). A distance of 0 passes no gradient on. */
static tn_status scale_factors(Call *call, PointSets *sets) {
    const tn_context *context = call->context;
    const tn_tensor *distances = AS_TENSOR(sets->distances);
    tn_tensor **exponent = call_slot(call), **zero = call_slot(call), **factors = call_slot(call),
              **coincide = call_slot(call);
    TRY(tn_number_float(exponent, sets->p - 1));
    TRY(tn_number_float(zero, 0));
    TRY(tn_pow(context, factors, distances, *exponent));
    TRY(tn_div(context, factors, AS_TENSOR(sets->factors), *factors));
    TRY(tn_eq(context, coincide, distances, *zero));
    TRY(tn_where(context, factors, *coincide, *zero, *factors));
    sets->factors = (*factors)->view;
    return TN_OK;
}

static tn_status define_backward(Call *call, const void *arguments) {
    const CdistArgs *args = arguments;
    View pairs = {.dtype = args->x1->view.dtype}, result, sums;
    TRY(find_pairs(&pairs.shape, args));
    TRY(check_alike(&args->grad->view, "grad", &pairs, "the distances"));
    TRY(check_alike(&args->cdist->view, "cdist", &pairs, "the distances"));
    const Shape shape = in_batches_of(&pairs.shape, &args->x1->view);
    TRY(call_result(call, &result, 0,
                    (ResultSpec){&shape, pairs.dtype, row_major(shape.rank), TAKES_ANY}));
    if (args->p == 0 || view_numel(&result) == 0 || view_numel(&pairs) == 0)
        return launch_fill(call, &result, 0);

    PointSets sets;
    TRY(take_sets(call, &sets, args, &pairs.shape));
    TRY(take_batches(call, &sets.factors, args->grad, &pairs.shape));
    TRY(take_batches(call, &sets.distances, args->cdist, &pairs.shape));
    if (args->p != 1 && !isinf(args->p)) TRY(scale_factors(call, &sets));
    TRY(sum_slopes(call, &sums, &sets));
    TRY(ensure_shape(call, &sums, &shape));
    return launch_convert(call, &result, &sums);
}

/* Each pair meets every coordinate. */
static tn_cost cdist_cost(const FinishedCall *call) {
    const CdistArgs *args = call->arguments;
    return cost_of_multiply_adds(call, elements_in(args->grad ? args->grad : call->results[0]) *
                                           trailing_size(args->x1, 1));
}

static const tn_workload_shape_info points_shape = {
    "PxMxR", 3, {(const int64_t[]){1024, 64, 1024}, 3}, {(const int64_t[]){4096, 128, 4096}, 3}};

static const tn_workload_info forward_workload = {
    &points_shape, ARGUMENTS(SIZED("x1", "ab", NORMAL), SIZED("x2", "cb", NORMAL))};

static const tn_workload_info backward_workload = {
    &points_shape,
    ARGUMENTS(SIZED("x1", "ab", NORMAL), SIZED("x2", "cb", NORMAL), SIZED("grad", "ac", NORMAL),
              SIZED("cdist", "ac", POSITIVE), FIXED("p", "2"))};

/* In 16 bits, the matmul's terms would be rounded before they cancel. */
static void draw_cdist(const Sampler *s) {
    static const char *const orders[] = {"0", "1", "2", "2", "2", "1.5", "3", "inf"};
    const Shape batch = sample_shape(s, 0, 2, 3), counts = sample_shape(s, 2, 2, 24);
    const int64_t coordinates = sample_int(s, 1, 9);
    put_floats(s, "x1", joined_shape(batch, SHAPE(counts.sizes[0], coordinates)));
    put_floats(s, "x2",
               joined_shape(sample_broadcastable(s, batch), SHAPE(counts.sizes[1], coordinates)));
    put_text(s, "p", "%s", orders[sample_int(s, 0, COUNT_OF(orders) - 1)]);
    if (has_param(s, "grad")) {
        put_floats(s, "grad", joined_shape(batch, counts));
        put_positive(s, "cdist", joined_shape(batch, counts));
    } else if (!is_16_bit_float(s->dtype)) {
        put_text(s, "compute_mode", "%s", choice_at(MODES, (int)sample_int(s, 0, 2)).chars);
    }
}

const Op op_cdist = {
    .info = {"cdist", "the p-norm distance between each pair of rows", 1,
             .aten = "cdist|_cdist_forward|_euclidean_dist", AUTOCAST(TO_FLOAT32, TO_FLOAT32),
             .rounding = TN_ROUNDS, .workload = &forward_workload},
    .define = define_cdist,
    PARAMS(forward_params),
    .cost = cdist_cost,
    .draw_sample = draw_cdist,
};

const Op op_cdist_backward = {
    .info = {"_cdist_backward", "the gradient of x1", 1, .aten = "_cdist_backward",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &backward_workload},
    .define = define_backward,
    PARAMS(backward_params),
    .cost = cdist_cost,
    .draw_sample = draw_cdist,
};

tn_status tn_cdist(const tn_context *context, tn_tensor **out, const tn_tensor *x1,
                   const tn_tensor *x2, double p, tn_cdist_mode compute_mode) {
    return dispatch(&op_cdist, context, &out,
                    &(CdistArgs){x1, x2, p, .compute_mode = (int)compute_mode});
}

tn_status tn_cdist_backward(const tn_context *context, tn_tensor **grad_x1, const tn_tensor *grad,
                            const tn_tensor *x1, const tn_tensor *x2, double p,
                            const tn_tensor *cdist) {
    return dispatch(&op_cdist_backward, context, &grad_x1,
                    &(CdistArgs){x1, x2, p, .grad = grad, .cdist = cdist});
}
