#include "ops/attention/scores.h"

#include "ops/attention/plan.h"
#include "ops/index/triangle.h"
#include "ops/pointwise/launch.h"
#include "runtime/context.h"

#include <math.h>
#include <tenon/ops.h>

tn_status check_attention(const AttentionArgs *args) {
    const View *q = &args->query->view, *k = &args->key->view, *v = &args->value->view;
    const int fewest_dims = args->enable_gqa ? 3 : 2;
    const bool dtypes_fit = is_floating(q->dtype) && k->dtype == q->dtype && v->dtype == q->dtype;
    if (!dtypes_fit ||
        min_i64(q->shape.rank, min_i64(k->shape.rank, v->shape.rank)) < fewest_dims ||
        size_from_end(q, 1) != size_from_end(k, 1) || size_from_end(k, 2) != size_from_end(v, 2))
        return FAIL(dtypes_fit ? TN_ERROR_SHAPE : TN_ERROR_DTYPE,
                    "expected [..., L, E], [..., S, E] and [..., S, V] of one floating dtype, not "
                    "%s, %s and %s",
                    view_text(q).chars, view_text(k).chars, view_text(v).chars);
    const tn_dtype mask = tn_tensor_dtype(args->attn_mask);
    if (args->attn_mask && mask != TN_BOOL && mask != TN_FLOAT32 && mask != q->dtype)
        return FAIL(TN_ERROR_DTYPE, "'attn_mask' is %s, not bool, float32 or the query's dtype",
                    tn_dtype_name(mask));
    if (args->attn_mask && args->is_causal)
        return FAIL(TN_ERROR_ARGUMENT, "give 'attn_mask' or 'is_causal', not both");
    return args->dropout_p == 0 ? TN_OK : FAIL(TN_ERROR_UNSUPPORTED, "dropout is not supported");
}

double attention_scale(const AttentionArgs *args) {
    return isnan(args->scale) ? 1 / sqrt((double)size_from_end(&args->query->view, 1))
                              : args->scale;
}

/* The shape that repeat_heads gives. */
static tn_status repeated_shape(Shape *shape, const View *view, const View *query) {
    const int64_t heads = size_from_end(view, 3), wanted = size_from_end(query, 3);
    if (heads == 0 || wanted % heads != 0 || view->shape.rank == MAX_DIMS)
        return FAIL(TN_ERROR_SHAPE, "the heads of %s cannot be shared among those of %s",
                    view_text(view).chars, view_text(query).chars);
    *shape = view->shape;
    shape->sizes[shape->rank - 3] = wanted;
    return shape_check(shape);
}

/* Broadcasts the leading dims of `shape` with those of `other`, and sets the last to `columns`. */
static bool multiply_shapes(Shape *shape, Shape other, int64_t columns) {
    other.sizes[other.rank - 2] = 1;
    other.sizes[other.rank - 1] = shape->sizes[shape->rank - 1] = columns;
    return shape_broadcast(shape, &other);
}

tn_status find_attention_shapes(AttentionShapes *shapes, const AttentionArgs *args) {
    const View *q = &args->query->view, *k = &args->key->view, *v = &args->value->view;
    Shape keys = k->shape, values = v->shape;
    if (args->enable_gqa) {
        TRY(repeated_shape(&keys, k, q));
        TRY(repeated_shape(&values, v, q));
    }
    shapes->scores = q->shape;
    const bool scores_fit = multiply_shapes(&shapes->scores, keys, size_from_end(k, 2));
    shapes->result = shapes->scores;
    if (!scores_fit || !multiply_shapes(&shapes->result, values, size_from_end(v, 1)))
        return FAIL(TN_ERROR_SHAPE, "the leading dims of %s, %s and %s do not broadcast",
                    view_text(q).chars, view_text(k).chars, view_text(v).chars);
    TRY(shape_check(&shapes->scores));
    TRY(shape_check(&shapes->result));
    return args->attn_mask ? broadcast_mask(&(View){0}, &args->attn_mask->view, &shapes->scores)
                           : TN_OK;
}

tn_status repeat_heads(Call *call, View *view, const View *query) {
    const int dim = view->shape.rank - 3;
    const int64_t heads = view->shape.sizes[dim], wanted = size_from_end(query, 3);
    Shape shape;
    TRY(repeated_shape(&shape, view, query));
    view_insert_dim(view, dim + 1);
    view->shape.sizes[dim + 1] = wanted / heads;
    view->strides[dim + 1] = 0;
    return ensure_shape(call, view, &shape);
}

tn_status broadcast_mask(View *broadcast, const View *mask, const Shape *scores) {
    if (view_broadcast(broadcast, mask, scores)) return TN_OK;
    return FAIL(TN_ERROR_SHAPE, "'attn_mask' is %s, which does not broadcast to the scores' %s",
                view_text(mask).chars, ints_text(shape_ints(scores)).chars);
}

tn_status additive_mask(Call *call, const tn_tensor **mask, tn_dtype dtype, double hidden) {
    if ((*mask)->view.dtype != TN_BOOL) return TN_OK;
    tn_tensor **number = call_slot(call), **added = call_slot(call);
    View zero;
    TRY(call_temporary(call, &zero, &(Shape){0}, row_major(0), dtype));
    TRY(launch_fill(call, &zero, 0));
    TRY(tn_number_float(number, hidden));
    TRY(tn_where(call->context, added, *mask, AS_TENSOR(zero), *number));
    *mask = *added;
    return TN_OK;
}

static tn_status apply_mask(Call *call, tn_tensor **scores, const AttentionArgs *args) {
    const View *view = &(*scores)->view;
    tn_tensor *mask = (tn_tensor *)args->attn_mask, **excluded = call_slot(call);
    if (args->is_causal)
        TRY(lower_triangle(call, &mask, size_from_end(view, 2), size_from_end(view, 1),
                           args->first_query));
    if (!mask) return TN_OK;
    if (mask->view.dtype != TN_BOOL) return tn_add(call->context, scores, *scores, mask, 1);
    TRY(tn_number_float(excluded, -(double)INFINITY));
    return tn_where(call->context, scores, mask, *scores, *excluded);
}

/* 16-bit inputs are widened, since scores rounded to 16 bits would lose most of their digits. */
tn_status prepare_keys_and_values(Call *call, View *key, View *value, const AttentionArgs *args) {
    const View *query = &args->query->view;
    const tn_dtype wide = attention_dtype(call, query->dtype);
    *key = args->key->view;
    *value = args->value->view;
    TRY(ensure_dtype(call, key, wide));
    TRY(ensure_dtype(call, value, wide));
    if (!args->enable_gqa) return TN_OK;
    TRY(repeat_heads(call, key, query));
    return repeat_heads(call, value, query);
}

tn_status attention_matmul(const Call *call, tn_tensor **out, const tn_tensor *a,
                           const tn_tensor *b) {
    tn_context context;
    context_borrow(&context, call->context);
    context.settings.matmul_tf32 = attends_in_tf32(call);
    return tn_matmul(&context, out, a, b);
}

tn_status score_keys(Call *call, Scored *scored, const AttentionArgs *args) {
    View q = args->query->view, k, v;
    TRY(prepare_keys_and_values(call, &k, &v, args));
    TRY(ensure_dtype(call, &q, k.dtype));
    View transposed = k;
    view_transpose(&transposed, k.shape.rank - 1, k.shape.rank - 2);

    tn_tensor **scale = call_slot(call), **scaled = call_slot(call), **scores = call_slot(call);
    TRY(tn_number_float(scale, attention_scale(args)));
    TRY(tn_mul(call->context, scaled, AS_TENSOR(q), *scale));
    TRY(attention_matmul(call, scores, *scaled, AS_TENSOR(transposed)));
    TRY(apply_mask(call, scores, args));
    *scored = (Scored){(*scaled)->view, k, v, (*scores)->view, *scale};
    return TN_OK;
}
