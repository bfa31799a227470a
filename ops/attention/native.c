#include "ops/attention/native.h"

#include "dispatch/iterator.h"
#include "dispatch/profile.h"
#include "dispatch/promotion.h"
#include "ops/attention/fused.h"
#include "ops/attention/plan.h"
#include "ops/pointwise/launch.h"

#include <string.h>

tn_status as_heads(Call *call, Heads *heads, View view, const Shape *result) {
    while (view.shape.rank < max_i64(result->rank, 4))
        view_insert_dim(&view, 0);
    const int batch_dims = view.shape.rank - 3;
    int64_t *own = view.shape.sizes + batch_dims;
    for (int d = 0; d < 3; d++)
        if (view.strides[batch_dims + d] == 0) own[d] = 1;
    if (batch_dims > 1) {
        Shape whole = *result;
        memcpy(whole.sizes + batch_dims, own, 3 * sizeof *own);
        TRY(shape_check(&whole));
        view_broadcast(&view, &view, &whole);
        TRY(ensure_shape(call, &view,
                         &(Shape){4, {shape_span(result, 0, batch_dims), own[0], own[1], own[2]}}));
    }
    for (int d = 0; d < 4; d++)
        if (view.shape.sizes[d] == 1) view.strides[d] = 0;
    *heads = heads_in(&view);
    return TN_OK;
}

tn_status describe_natively(Call *call, Attention *problem, const AttentionArgs *args,
                            const Shape *shape) {
    const View *query = &args->query->view, *key = &args->key->view, *value = &args->value->view;
    const int rank = shape->rank;
    Attention attention = {
        .backend = BACKEND_NONE,
        .batch = rank > 3 ? shape_span(shape, 0, rank - 3) : 1,
        .queries = size_from_end(query, 2),
        .keys = size_from_end(key, 2),
        .head_size = size_from_end(query, 1),
        .value_size = size_from_end(value, 1),
        .scale = attention_scale(args),
        .is_causal = args->is_causal,
    };
    TRY(as_heads(call, &attention.query, *query, shape));
    TRY(as_heads(call, &attention.key, *key, shape));
    TRY(as_heads(call, &attention.value, *value, shape));
    if (args->attn_mask) TRY(as_heads(call, &attention.bias, args->attn_mask->view, shape));
    attention.query.count = rank > 2 ? shape->sizes[rank - 3] : 1;
    *problem = attention;
    return TN_OK;
}

/* On a GPU the output's dims lie in the order of the query's, as under PyTorch's fused kernels. So
 * where a projection left the heads inside the rows, the next one needs no copy. Portable attention
 * has the same layout on every device. */
static DimOrder output_order(const Call *call, const View *query, int rank) {
    const DimOrder own = stride_order_of(query);
    const bool is_fused_on_gpu =
        is_native_on_gpu(call) || has_invariant_attention(call, query->dtype);
    return is_fused_on_gpu && query->shape.rank == rank && rank <= 4 && own.dims[0] == rank - 1
               ? own
               : row_major(rank);
}

tn_status attend_natively(Call *call, const AttentionArgs *args, const AttentionShapes *shapes,
                          bool gives_logsumexp) {
    const View *query = &args->query->view;
    const Shape *shape = &shapes->result;
    const int rank = shape->rank;
    Attention attention;
    TRY(describe_natively(call, &attention, args, shape));

    View output, logsumexp;
    TRY(call_result(call, &output, 0,
                    (ResultSpec){shape, query->dtype, output_order(call, query, rank),
                                 rank > 4 ? NEEDS_DENSE : TAKES_STRIDES}));
    TRY(as_heads(call, &attention.output, output, shape));
    if (gives_logsumexp) {
        Shape rows = *shape;
        rows.rank--;
        TRY(call_result(
            call, &logsumexp, 1,
            (ResultSpec){&rows, value_type(query->dtype), row_major(rows.rank), NEEDS_DENSE}));
        attention.logsumexp = view_data(&logsumexp);
    }
    return call_kernel(call, FAMILY_ATTENTION,
                       accumulator_type(query->dtype, call->device, call->settings), &attention);
}
