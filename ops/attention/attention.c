/* scaled_dot_product_attention, built from other ops. */
#include "dispatch/op_table.h"
#include "ops/attention/plan.h"
#include "ops/attention/weighing.h"
#include "ops/index/triangle.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <math.h>
#include <tenon/nn.h>

typedef struct AttentionArgs {
    const tn_tensor *query, *key, *value, *attn_mask;
    double dropout_p;
    bool is_causal;
    double scale;
    bool enable_gqa;
} AttentionArgs;

static const Param attention_params[] = {
    PARAM(AttentionArgs, query, TENSOR, REQUIRED), PARAM(AttentionArgs, key, TENSOR, REQUIRED),
    PARAM(AttentionArgs, value, TENSOR, REQUIRED), PARAM(AttentionArgs, attn_mask, TENSOR, "none"),
    PARAM(AttentionArgs, dropout_p, FLOAT, "0"),   PARAM(AttentionArgs, is_causal, BOOL, "false"),
    PARAM(AttentionArgs, scale, FLOAT, "none"),    PARAM(AttentionArgs, enable_gqa, BOOL, "false"),
};

static tn_status check_arguments(const AttentionArgs *args) {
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

/* Repeats each head (dim -3) in place, until there are as many as the query has. */
static tn_status repeat_heads(Call *call, View *view, const View *query) {
    const int dim = view->shape.rank - 3;
    const int64_t heads = view->shape.sizes[dim], wanted = size_from_end(query, 3);
    if (heads == 0 || wanted % heads != 0 || view->shape.rank == MAX_DIMS)
        return FAIL(TN_ERROR_SHAPE, "the heads of %s cannot be shared among those of %s",
                    view_text(view).chars, view_text(query).chars);
    Shape shape = view->shape;
    shape.sizes[dim] = wanted;
    TRY(shape_check(&shape));
    view_insert_dim(view, dim + 1);
    view->shape.sizes[dim + 1] = wanted / heads;
    view->strides[dim + 1] = 0;
    return ensure_shape(call, view, &shape);
}

static tn_status apply_mask(Call *call, tn_tensor **scores, const AttentionArgs *args) {
    const View *view = &(*scores)->view;
    tn_tensor *mask = (tn_tensor *)args->attn_mask, **excluded = call_slot(call);
    if (args->is_causal)
        TRY(lower_triangle(call, &mask, size_from_end(view, 2), size_from_end(view, 1), 0));
    if (!mask) return TN_OK;
    View broadcast;
    if (!view_broadcast(&broadcast, &mask->view, &view->shape))
        return FAIL(TN_ERROR_SHAPE, "'attn_mask' is %s, which does not broadcast to the scores' %s",
                    view_text(&mask->view).chars, ints_text(shape_ints(&view->shape)).chars);
    if (mask->view.dtype != TN_BOOL) return tn_add(call->context, scores, *scores, mask, 1);
    TRY(tn_number_float(excluded, -(double)INFINITY));
    return tn_where(call->context, scores, mask, *scores, *excluded);
}

/* 16-bit inputs are widened, since scores rounded to 16 bits would lose most of their digits. */
static tn_status define_attention(Call *call, const void *arguments) {
    const AttentionArgs *args = arguments;
    TRY(check_arguments(args));
    View q = args->query->view, k = args->key->view, v = args->value->view, output;
    const tn_dtype dtype = q.dtype;
    const tn_dtype wide = attention_dtype(call, dtype);
    TRY(ensure_dtype(call, &q, wide));
    TRY(ensure_dtype(call, &k, wide));
    TRY(ensure_dtype(call, &v, wide));
    if (args->enable_gqa) {
        TRY(repeat_heads(call, &k, &q));
        TRY(repeat_heads(call, &v, &q));
    }
    view_transpose(&k, k.shape.rank - 1, k.shape.rank - 2);

    tn_tensor **scale = call_slot(call), **scaled = call_slot(call), **scores = call_slot(call);
    TRY(tn_number_float(scale,
                        isnan(args->scale) ? 1 / sqrt((double)size_from_end(&q, 1)) : args->scale));
    TRY(tn_mul(call->context, scaled, AS_TENSOR(q), *scale));
    TRY(tn_matmul(call->context, scores, *scaled, AS_TENSOR(k)));
    TRY(apply_mask(call, scores, args));
    View mixed;
    TRY(weigh_values(call, &mixed, &(*scores)->view, &v, args->attn_mask));
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&mixed.shape, dtype, row_major(mixed.shape.rank), TAKES_ANY}));
    return launch_convert(call, &output, &mixed);
}

/* Each element of the query, and each of the result, meets every key. */
static tn_cost attention_cost(const FinishedCall *call) {
    const AttentionArgs *args = call->arguments;
    const double elements = elements_in(args->query) + elements_in(call->results[0]);
    return cost_of_multiply_adds(call, elements * trailing_size(args->key, 2));
}

static const tn_workload_shape_info heads_shape = {
    "BxHxLxD", 4, {(const int64_t[]){1, 12, 512, 64}, 4}, {(const int64_t[]){8, 12, 1024, 64}, 4}};

static const tn_workload_info attention_workload = {
    &heads_shape,
    ARGUMENTS(SIZED("query", "*", NORMAL), SIZED("key", "*", NORMAL), SIZED("value", "*", NORMAL))};

static void draw_attention(const Sampler *s) {
    const Shape batch = sample_shape(s, 0, 1, 2), lengths = sample_shape(s, 2, 2, 150);
    const int64_t heads = sample_int(s, 1, 2), head_size = sample_int(s, 1, 17),
                  queries = lengths.sizes[0], keys = lengths.sizes[1];
    const int64_t query_heads = put_flag(s, "enable_gqa") ? 2 * heads : heads;
    put_floats(s, "query", joined_shape(batch, SHAPE(query_heads, queries, head_size)));
    put_floats(s, "key", joined_shape(batch, SHAPE(heads, keys, head_size)));
    put_floats(s, "value", joined_shape(batch, SHAPE(heads, keys, sample_int(s, 1, 17))));
    if (sample_one_in(s, 3)) put_text(s, "scale", "0.25");
    if (put_flag(s, "is_causal") || sample_one_in(s, 3)) return;
    const Shape mask =
        sample_broadcastable(s, joined_shape(batch, SHAPE(query_heads, queries, keys)));
    put_typed(s, "attn_mask", mask, sample_one_in(s, 2) ? TN_BOOL : s->dtype);
}

const Op op_scaled_dot_product_attention = {
    .info =
        {"scaled_dot_product_attention", "softmax(query @ key^T * scale + mask) @ value", 1,
         .aten =
             "scaled_dot_product_attention|"
             "_scaled_dot_product_flash_attention_for_cpu|"
             "_scaled_dot_product_flash_attention(return_debug_mask=)|"
             "_scaled_dot_product_efficient_attention(attn_bias=attn_mask, compute_log_sumexp=)|"
             "_scaled_dot_product_cudnn_attention(attn_bias=attn_mask, compute_log_sumexp=, "
             "return_debug_mask=)",
         AUTOCAST(TO_16_BITS, TO_16_BITS), .rounding = TN_ROUNDS, .noise = TN_NOISE_ATTENTION,
         .workload = &attention_workload},
    .define = define_attention,
    PARAMS(attention_params),
    .cost = attention_cost,
    .draw_sample = draw_attention,
};

tn_status tn_scaled_dot_product_attention(const tn_context *context, tn_tensor **out,
                                          const tn_tensor *query, const tn_tensor *key,
                                          const tn_tensor *value, const tn_tensor *attn_mask,
                                          bool is_causal, double scale, bool enable_gqa) {
    const AttentionArgs args = {query, key, value, attn_mask, 0, is_causal, scale, enable_gqa};
    return dispatch(&op_scaled_dot_product_attention, context, &out, &args);
}
