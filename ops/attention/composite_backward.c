#include "ops/attention/composite_backward.h"

#include "dispatch/part.h"
#include "ops/attention/blocks_plan.h"
#include "ops/attention/composite.h"
#include "ops/pointwise/launch.h"
#include "ops/rowwise/softmax.h"
#include "ops/samples.h"

#include <tenon/nn.h>
#include <tenon/ops.h>

tn_status sum_broadcast(Call *call, View *gradient, const Shape *shape) {
    const int leading = gradient->shape.rank - shape->rank;
    int64_t dims[MAX_DIMS];
    int count = 0;
    for (int d = 0; d < gradient->shape.rank; d++)
        if (gradient->shape.sizes[d] != (d < leading ? 1 : shape->sizes[d - leading]))
            dims[count++] = d;
    if (count > 0) {
        tn_tensor **sums = call_slot(call);
        TRY(tn_sum(call->context, sums, AS_TENSOR(*gradient), (tn_ints){dims, count}, true,
                   TN_NO_DTYPE));
        *gradient = (*sums)->view;
    }
    return ensure_shape(call, gradient, shape);
}

/* Adds up the gradients of the copies of each head, which are neighbours along dim -3. */
static tn_status sum_shared_heads(Call *call, View *gradient, const Shape *repeated,
                                  const Shape *shape) {
    TRY(sum_broadcast(call, gradient, repeated));
    if (same_shape(repeated, shape)) return TN_OK;
    const int64_t heads = shape_span(shape, 0, shape->rank - 2),
                  head_size = shape_span(shape, shape->rank - 2, shape->rank),
                  copies = repeated->sizes[shape->rank - 3] / shape->sizes[shape->rank - 3];
    TRY(ensure_shape(call, gradient, &SHAPE(heads, copies, head_size)));
    TRY(sum_broadcast(call, gradient, &SHAPE(heads, 1, head_size)));
    return ensure_shape(call, gradient, shape);
}

static View transposed(View view) {
    view_transpose(&view, view.shape.rank - 1, view.shape.rank - 2);
    return view;
}

static tn_status multiply(Call *call, View *product, View a, View b) {
    tn_tensor **result = call_slot(call);
    TRY(attention_matmul(call, result, AS_TENSOR(a), AS_TENSOR(b)));
    *product = (*result)->view;
    return TN_OK;
}

/* `scored->scores` holds the weights by now. */
static tn_status differentiate_scores(Call *call, View *of_scores, const Scored *scored, View dy) {
    TRY(multiply(call, of_scores, dy, transposed(scored->value)));
    TRY(sum_broadcast(call, of_scores, &scored->scores.shape));
    tn_tensor *in_place = AS_TENSOR(*of_scores);
    return tn_softmax_backward_data(call->context, &in_place, in_place, AS_TENSOR(scored->scores),
                                    -1, of_scores->dtype);
}

/* Adds a @ b to a total, which is NULL before its first term. */
static tn_status add_product(Call *call, tn_tensor **total, View a, View b) {
    if (!*total) return attention_matmul(call, total, AS_TENSOR(a), AS_TENSOR(b));
    View product;
    TRY(multiply(call, &product, a, b));
    return tn_add(call->context, total, *total, AS_TENSOR(product), 1);
}

typedef struct Part {
    QueryBlock block;
    /* These belong to the whole call. The last two have the scores' and the result's heads. */
    const View *of_query;
    tn_tensor **of_scores, **of_key, **of_value;
} Part;

static tn_status differentiate_queries(Call *call, const Part *part, const Scored *scored,
                                       View of_scores) {
    View unscaled;
    TRY(multiply(call, &unscaled, of_scores, scored->key));
    TRY(sum_broadcast(call, &unscaled, &part->block.query.view.shape));
    tn_tensor *rows = AS_TENSOR(rows_of_block(*part->of_query, &part->block));
    return tn_mul(call->context, &rows, AS_TENSOR(unscaled), scored->scale);
}

static tn_status differentiate_block(Call *call, const void *arguments) {
    const Part *part = arguments;
    const AttentionArgs *args = &part->block.args;
    const int64_t *wanted = args->output_mask.values;
    Scored scored;
    View dy = rows_of_block(args->grad_out->view, &part->block), of_scores;
    TRY(score_keys(call, &scored, args));
    TRY(ensure_dtype(call, &dy, scored.scores.dtype));
    TRY(launch_masked_softmax(call, &scored.scores));
    TRY(differentiate_scores(call, &of_scores, &scored, dy));
    if (wanted[OF_QUERY]) TRY(differentiate_queries(call, part, &scored, of_scores));
    if (wanted[OF_KEY])
        TRY(add_product(call, part->of_key, transposed(of_scores), scored.scaled_query));
    if (wanted[OF_VALUE]) TRY(add_product(call, part->of_value, transposed(scored.scores), dy));
    if (!wanted[OF_MASK]) return TN_OK;
    return tn_view(part->of_scores, AS_TENSOR(of_scores), shape_ints(&of_scores.shape));
}

tn_status differentiate_in_parts(Call *call, View found[GRADIENTS], const AttentionArgs *args,
                                 const AttentionShapes *shapes) {
    const int64_t *wanted = args->output_mask.values;
    PreparedArgs prepared;
    TRY(prepare_args(call, &prepared, args));
    const View *query = &args->query->view, *key = &prepared.key.view;
    if (wanted[OF_QUERY])
        TRY(call_temporary(call, &found[OF_QUERY], &query->shape, row_major(query->shape.rank),
                           key->dtype));
    Part part = {.of_query = &found[OF_QUERY],
                 .of_scores = call_slot(call),
                 .of_key = call_slot(call),
                 .of_value = call_slot(call)};

    /* The mask's gradient is summed from all the scores' at once. A call with no queries still
     * takes one block, whose products are zeros. */
    const int64_t queries = size_from_end(query, 2),
                  at_once =
                      wanted[OF_MASK] ? INT64_MAX : queries_at_once_backward(call, &shapes->scores);
    for (int64_t first = 0; first == 0 || first < queries; first += at_once) {
        take_queries(&part.block, &prepared.args, first, min_i64(at_once, queries - first));
        TRY(call_part(call, differentiate_block, &part));
    }

    if (wanted[OF_MASK]) found[OF_MASK] = (*part.of_scores)->view;
    if (wanted[OF_KEY]) {
        found[OF_KEY] = (*part.of_key)->view;
        TRY(sum_shared_heads(call, &found[OF_KEY], &key->shape, &args->key->view.shape));
    }
    if (!wanted[OF_VALUE]) return TN_OK;
    found[OF_VALUE] = (*part.of_value)->view;
    return sum_shared_heads(call, &found[OF_VALUE], &prepared.value.view.shape,
                            &args->value->view.shape);
}
