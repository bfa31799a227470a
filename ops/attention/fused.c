#include "ops/attention/fused.h"

#include "dispatch/iterator.h"
#include "dispatch/promotion.h"

#include <math.h>

Heads heads_in(const View *view) {
    const int64_t *strides = view->strides;
    return (Heads){view_data(view), view->dtype, view->shape.sizes[1], strides[0], strides[1],
                   strides[2],      strides[3]};
}

/* PyTorch gives cuDNN a finite bias in place of -inf (convert_boolean_attn_mask_cudnn). */
static tn_status describe_bias(Call *call, Attention *attention, const tn_tensor *mask) {
    const double hidden = attention->backend == BACKEND_CUDNN ? -65504 : -(double)INFINITY;
    const Shape scores = {
        4, {attention->batch, attention->query.count, attention->queries, attention->keys}};
    View bias;
    TRY(additive_mask(call, &mask, attention->query.dtype, hidden));
    TRY(broadcast_mask(&bias, &mask->view, &scores));
    attention->bias = heads_in(&bias);
    return TN_OK;
}

tn_status describe_attention(Call *call, Attention *attention, const AttentionArgs *args,
                             AttentionBackend backend) {
    const View *query = &args->query->view, *key = &args->key->view, *value = &args->value->view;
    *attention = (Attention){
        .backend = backend,
        .batch = query->shape.sizes[0],
        .queries = size_from_end(query, 2),
        .keys = size_from_end(key, 2),
        .head_size = size_from_end(query, 1),
        .value_size = size_from_end(value, 1),
        .query = heads_in(query),
        .key = heads_in(key),
        .value = heads_in(value),
        .scale = attention_scale(args),
        .is_causal = args->is_causal,
    };
    return args->attn_mask ? describe_bias(call, attention, args->attn_mask) : TN_OK;
}

DimOrder fused_order(AttentionBackend backend, const View *input) {
    return backend == BACKEND_EFFICIENT ? (DimOrder){{3, 1, 2, 0}} : stride_order_of(input);
}

tn_status attend_fused(Call *call, const AttentionArgs *args, AttentionBackend backend,
                       bool gives_logsumexp) {
    const View *query = &args->query->view;
    const tn_dtype wide = value_type(query->dtype);
    Attention attention;
    TRY(describe_attention(call, &attention, args, backend));
    Shape shape = query->shape;
    shape.sizes[3] = attention.value_size;
    View output, logsumexp;
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&shape, query->dtype, fused_order(backend, query), NEEDS_DENSE}));
    attention.output = heads_in(&output);
    if (gives_logsumexp) {
        shape.rank = 3;
        TRY(call_result(call, &logsumexp, 1,
                        (ResultSpec){&shape, wide, row_major(3), NEEDS_DENSE}));
        attention.logsumexp = view_data(&logsumexp);
    }
    return call_kernel(call, FAMILY_ATTENTION, wide, &attention);
}
