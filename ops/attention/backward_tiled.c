/* The kernels give each query head its own gradients of the keys and values, rounded to 16 bits.
 * `sum` then adds up those that share a head, as autograd does where the caller has repeated the
 * heads. So `enable_gqa` changes no bit, which matters because transformers uses it only for a
 * batch with no padding. */
#include "ops/attention/backward_tiled.h"

#include "dispatch/iterator.h"
#include "ops/attention/composite_backward.h"
#include "ops/attention/fused.h"
#include "ops/attention/native.h"
#include "ops/pointwise/launch.h"

#include <tenon/ops.h>

typedef struct Gradient {
    const View *model;
    bool is_wanted;
    bool is_direct; /* the result can be written before the last allocation, and needs no copy */
    View result;
    View per_head; /* [batch, query heads, rows, columns] */
} Gradient;

static Shape with_heads(const Attention *attention, int64_t heads, const View *model) {
    return (Shape){4, {attention->batch, heads, size_from_end(model, 2), size_from_end(model, 1)}};
}

static int64_t heads_of(const View *model) {
    return model->shape.rank > 2 ? size_from_end(model, 3) : 1;
}

static tn_status ask_for(Call *call, Gradient *gradient, int index, DimOrder order) {
    const View *model = gradient->model;
    return call_result(call, &gradient->result, index,
                       (ResultSpec){&model->shape, model->dtype, order, TAKES_ANY});
}

static tn_status prepare(Call *call, Gradient *gradient, int index, const Attention *attention) {
    const View *model = gradient->model;
    const Shape own = with_heads(attention, heads_of(model), model),
                per_head = with_heads(attention, attention->query.count, model);
    if (gradient->is_wanted) TRY(ask_for(call, gradient, index, stride_order_of(model)));
    gradient->is_direct =
        gradient->is_wanted && is_new_result(call, index) && same_shape(&own, &model->shape);
    if (gradient->is_direct && same_shape(&own, &per_head)) {
        gradient->per_head = gradient->result;
        return TN_OK;
    }
    TRY(shape_check(&per_head));
    return call_temporary(call, &gradient->per_head, &per_head,
                          gradient->is_direct ? stride_order_of(model) : row_major(4),
                          model->dtype);
}

/* The kernels leave out the tiles that the mask hides. */
static tn_status prepare_for_mask(Call *call, Gradient *gradient, const Attention *attention) {
    const Shape scores = {
        4, {attention->batch, attention->query.count, attention->queries, attention->keys}};
    TRY(ask_for(call, gradient, OF_MASK, row_major(gradient->model->shape.rank)));
    TRY(shape_check(&scores));
    TRY(call_temporary(call, &gradient->per_head, &scores, row_major(4), TN_FLOAT32));
    return launch_fill(call, &gradient->per_head, 0);
}

static tn_status sum_groups(Call *call, View *found, const Gradient *gradient) {
    const int64_t heads = heads_of(gradient->model), group = found->shape.sizes[1] / heads;
    if (group == 1) return TN_OK;
    View groups = *found;
    view_insert_dim(&groups, 1);
    groups.shape.sizes[1] = heads;
    groups.shape.sizes[2] = group;
    groups.strides[1] = group * groups.strides[2];
    tn_tensor *direct = AS_TENSOR(gradient->result),
              **sums = gradient->is_direct ? &direct : call_slot(call);
    TRY(tn_sum(call->context, sums, AS_TENSOR(groups), TN_INTS(2), false, TN_NO_DTYPE));
    *found = (*sums)->view;
    return TN_OK;
}

/* Gives the batch the result's dims again, and adds up those that the model broadcasts. */
static tn_status sum_samples(Call *call, View *found, const View *model, Shape shape) {
    for (int back = 1; back <= min_i64(3, shape.rank); back++)
        shape.sizes[shape.rank - back] = size_from_end(found, back);
    TRY(ensure_shape(call, found, &shape));
    return sum_broadcast(call, found, &model->shape);
}

tn_status differentiate_in_tiles(Call *call, const AttentionArgs *args,
                                 const AttentionShapes *shapes) {
    const tn_tensor *const models[] = {args->query, args->key, args->value, args->attn_mask};
    const int count = args->output_mask.values[OF_MASK] ? GRADIENTS : OF_MASK;
    AttentionBackward problem = {0};
    Gradient gradients[GRADIENTS];
    TRY(describe_natively(call, &problem.forward, args, &shapes->result));
    TRY(as_heads(call, &problem.grad_output, args->grad_out->view, &shapes->result));
    for (int i = 0; i < count; i++) {
        gradients[i] = (Gradient){&models[i]->view, .is_wanted = args->output_mask.values[i]};
        TRY(i == OF_MASK ? prepare_for_mask(call, &gradients[i], &problem.forward)
                         : prepare(call, &gradients[i], i, &problem.forward));
        problem.gradients[i] = heads_in(&gradients[i].per_head);
    }
    TRY(call_kernel(call, FAMILY_ATTENTION_BACKWARD, TN_FLOAT32, &problem));

    View found[GRADIENTS];
    for (int i = 0; i < count; i++) {
        if (!gradients[i].is_wanted) continue;
        found[i] = gradients[i].per_head;
        if (i != OF_MASK) TRY(sum_groups(call, &found[i], &gradients[i]));
        if (!gradients[i].is_direct)
            TRY(sum_samples(call, &found[i], gradients[i].model, shapes->result));
    }
    for (int i = 0; i < count; i++)
        if (gradients[i].is_wanted && !gradients[i].is_direct)
            TRY(launch_convert(call, &gradients[i].result, &found[i]));
    return TN_OK;
}
