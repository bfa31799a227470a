/* The ops are those of _scaled_dot_product_attention_math, in ATen's
 * native/transformers/attention.cpp. Their operands keep its layouts, by which cuBLAS chooses. */
#include "ops/attention/unfused.h"

#include "dispatch/promotion.h"
#include "ops/index/triangle.h"

#include <math.h>
#include <tenon/nn.h>
#include <tenon/ops.h>

static tn_status widen(Call *call, View *view) {
    if (!is_16_bit_float(view->dtype)) return TN_OK;
    tn_tensor **wide = call_slot(call);
    TRY(tn_to(call->context, wide, AS_TENSOR(*view), TN_FLOAT32));
    *view = (*wide)->view;
    return TN_OK;
}

static tn_status scale_by(Call *call, View *view, double factor) {
    tn_tensor **number = call_slot(call), **scaled = call_slot(call);
    TRY(tn_number_float(number, factor));
    TRY(tn_mul(call->context, scaled, AS_TENSOR(*view), *number));
    *view = (*scaled)->view;
    return TN_OK;
}

static tn_status add_mask(Call *call, tn_tensor **scores, const AttentionArgs *args) {
    const View *view = &(*scores)->view;
    tn_tensor *triangle = NULL;
    if (args->is_causal)
        TRY(lower_triangle(call, &triangle, size_from_end(view, 2), size_from_end(view, 1), 0));
    const tn_tensor *mask = triangle ? triangle : args->attn_mask;
    if (!mask) return TN_OK;
    TRY(additive_mask(call, &mask, view->dtype, -(double)INFINITY));
    return tn_add(call->context, scores, *scores, mask, 1);
}

/* _safe_softmax, in place: a row that is all -inf gives zeros. */
static tn_status safe_softmax(Call *call, tn_tensor **scores) {
    if (view_numel(&(*scores)->view) == 0) return TN_OK;
    const tn_context *context = call->context;
    tn_tensor **largest = call_slot(call), **lowest = call_slot(call), **masked = call_slot(call),
              **zero = call_slot(call);
    TRY(tn_amax(context, largest, *scores, TN_INTS(-1), true));
    TRY(tn_number_float(lowest, -(double)INFINITY));
    TRY(tn_eq(context, masked, *largest, *lowest));
    TRY(tn_softmax(context, scores, *scores, -1, TN_NO_DTYPE));
    TRY(tn_number_float(zero, 0));
    return tn_where(context, scores, *masked, *zero, *scores);
}

tn_status attend_unfused(Call *call, View *result, const AttentionArgs *args) {
    View q = args->query->view, k = args->key->view, v = args->value->view;
    TRY(widen(call, &q));
    TRY(widen(call, &k));
    TRY(widen(call, &v));
    if (args->enable_gqa) {
        TRY(repeat_heads(call, &k, &q));
        TRY(repeat_heads(call, &v, &q));
    }
    const double scale = attention_scale(args), root = sqrt(fabs(scale));
    view_transpose(&k, k.shape.rank - 1, k.shape.rank - 2);
    TRY(scale_by(call, &q, scale < 0 ? -root : root));
    TRY(scale_by(call, &k, root));

    tn_tensor **scores = call_slot(call), **mixed = call_slot(call);
    TRY(tn_matmul(call->context, scores, AS_TENSOR(q), AS_TENSOR(k)));
    TRY(add_mask(call, scores, args));
    TRY(safe_softmax(call, scores));
    TRY(tn_matmul(call->context, mixed, *scores, AS_TENSOR(v)));
    *result = (*mixed)->view;
    return TN_OK;
}
