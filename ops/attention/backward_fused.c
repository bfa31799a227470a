/* PyTorch's backward ops read the output and the log-sum-exp that the forward op saved. Fused
 * forward kernels are repeatable, so here they simply run again. */
#include "ops/attention/backward_fused.h"

#include "ops/attention/fused.h"

#include <tenon/ops.h>

static const DimOrder heads_inside = {{3, 1, 2, 0}};

static tn_status rerun_forward(Call *call, Attention *attention, View *output,
                               const AttentionArgs *args) {
    const View *query = &args->query->view;
    const Shape rows = {3, {attention->batch, attention->query.count, attention->queries}};
    View logsumexp;
    TRY(call_temporary(call, output, &args->grad_out->view.shape,
                       fused_order(attention->backend, query), query->dtype));
    TRY(call_temporary(call, &logsumexp, &rows, row_major(rows.rank), TN_FLOAT32));
    attention->output = heads_in(output);
    attention->logsumexp = view_data(&logsumexp);
    return call_kernel(call, FAMILY_ATTENTION, TN_FLOAT32, attention);
}

/* ATen's kernels see [batch, rows, heads, columns], and the order of a sum depends on that. */
static View rows_first(View view) {
    view_transpose(&view, 1, 2);
    return view;
}

/* For float32, _efficient_attention_backward leaves delta to ordinary ops. */
static tn_status find_delta(Call *call, Heads *delta, View output, View grad_output) {
    View products;
    TRY(call_temporary(call, &products, &output.shape, heads_inside, output.dtype));
    tn_tensor *into = AS_TENSOR(rows_first(products)), **sums = call_slot(call);
    TRY(tn_mul(call->context, &into, AS_TENSOR(rows_first(grad_output)),
               AS_TENSOR(rows_first(output))));
    TRY(tn_sum(call->context, sums, into, TN_INTS(-1), true, TN_NO_DTYPE));
    const View by_head = rows_first((*sums)->view);
    *delta = heads_in(&by_head);
    return TN_OK;
}

/* FlashAttention's mha_bwd adds up the query heads that share a head with an ordinary sum. */
static tn_status sum_groups(Call *call, View *gradient, const View *model) {
    const int64_t heads = model->shape.sizes[1], group = gradient->shape.sizes[1] / heads;
    if (group == 1) return TN_OK;
    View groups = rows_first(*gradient);
    view_insert_dim(&groups, 2);
    groups.shape.sizes[2] = heads;
    groups.shape.sizes[3] = group;
    groups.strides[2] = group * groups.strides[3];
    TRY(call_temporary(call, gradient, &model->shape, fused_order(BACKEND_FLASH, model),
                       model->dtype));
    tn_tensor *into = AS_TENSOR(rows_first(*gradient));
    return tn_sum(call->context, &into, AS_TENSOR(groups), TN_INTS(3), false, TN_NO_DTYPE);
}

static tn_status make_gradient(Call *call, View *gradient, const Attention *attention,
                               const View *model) {
    Shape shape = model->shape;
    DimOrder order = fused_order(attention->backend, model);
    if (attention->backend == BACKEND_FLASH && shape.sizes[1] != attention->query.count) {
        shape.sizes[1] = attention->query.count;
        order = heads_inside;
    }
    return call_temporary(call, gradient, &shape, order, model->dtype);
}

/* PyTorch pads the rows, which shapes the order of the sums that undo a broadcast. */
static tn_status make_mask_gradient(Call *call, View *gradient, const Attention *attention) {
    const Shape padded = {4,
                          {attention->batch, attention->query.count, attention->queries,
                           round_up(attention->keys, 16)}};
    TRY(shape_check(&padded));
    TRY(call_temporary(call, gradient, &padded, row_major(4), attention->query.dtype));
    view_narrow(gradient, 3, 0, attention->keys);
    return TN_OK;
}

tn_status differentiate_fused(Call *call, View found[GRADIENTS], const AttentionArgs *args,
                              AttentionBackend backend) {
    const View *const models[OF_MASK] = {&args->query->view, &args->key->view, &args->value->view};
    AttentionBackward problem = {.grad_output = heads_in(&args->grad_out->view)};
    View output;
    TRY(describe_attention(call, &problem.forward, args, backend));
    TRY(rerun_forward(call, &problem.forward, &output, args));
    if (output.dtype == TN_FLOAT32)
        TRY(find_delta(call, &problem.delta, output, args->grad_out->view));
    for (int i = 0; i < OF_MASK; i++) {
        TRY(make_gradient(call, &found[i], &problem.forward, models[i]));
        problem.gradients[i] = heads_in(&found[i]);
    }
    if (args->output_mask.values[OF_MASK]) {
        TRY(make_mask_gradient(call, &found[OF_MASK], &problem.forward));
        problem.gradients[OF_MASK] = heads_in(&found[OF_MASK]);
    }
    TRY(call_kernel(call, FAMILY_ATTENTION_BACKWARD, TN_FLOAT32, &problem));
    TRY(sum_groups(call, &found[OF_KEY], models[OF_KEY]));
    return sum_groups(call, &found[OF_VALUE], models[OF_VALUE]);
}
