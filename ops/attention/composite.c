#include "ops/attention/composite.h"

#include "dispatch/part.h"
#include "ops/attention/blocks_plan.h"
#include "ops/attention/weighing.h"

#include <tenon/nn.h>
#include <tenon/ops.h>

tn_status prepare_args(Call *call, PreparedArgs *prepared, const AttentionArgs *args) {
    *prepared = (PreparedArgs){.args = *args};
    prepared->args.key = &prepared->key;
    prepared->args.value = &prepared->value;
    prepared->args.enable_gqa = false;
    return prepare_keys_and_values(call, &prepared->key.view, &prepared->value.view, args);
}

View rows_of_block(View view, const QueryBlock *block) {
    view_narrow(&view, view.shape.rank - 2, block->args.first_query,
                size_from_end(&block->query.view, 2));
    return view;
}

void take_queries(QueryBlock *block, const AttentionArgs *args, int64_t first, int64_t count) {
    *block = (QueryBlock){*args, .query.view = args->query->view};
    block->args.query = &block->query;
    block->args.first_query = first;
    view_narrow(&block->query.view, block->query.view.shape.rank - 2, first, count);
    const View *mask = args->attn_mask ? &args->attn_mask->view : NULL;
    if (!mask || mask->shape.rank < 2 || size_from_end(mask, 2) == 1) return;
    block->mask.view = rows_of_block(*mask, block);
    block->args.attn_mask = &block->mask;
}

typedef struct Part {
    QueryBlock block;
    const View *result, *logsumexp; /* of all the queries */
} Part;

static tn_status attend_to_block(Call *call, const void *arguments) {
    const Part *part = arguments;
    const AttentionArgs *args = &part->block.args;
    Scored scored;
    TRY(score_keys(call, &scored, args));
    if (part->logsumexp) {
        View own = *part->logsumexp;
        view_narrow(&own, own.shape.rank - 1, args->first_query, size_from_end(&scored.scores, 2));
        tn_tensor *into = AS_TENSOR(own);
        TRY(tn_logsumexp(call->context, &into, AS_TENSOR(scored.scores), TN_INTS(-1), false));
    }
    const View result = rows_of_block(*part->result, &part->block);
    return weigh_values(call, &result, &scored.scores, &scored.value, args->attn_mask);
}

tn_status attend_in_parts(Call *call, View *result, View *logsumexp, const AttentionArgs *args,
                          const AttentionShapes *shapes) {
    PreparedArgs prepared;
    TRY(prepare_args(call, &prepared, args));
    const tn_dtype dtype = prepared.key.view.dtype;
    Shape rows = shapes->scores;
    rows.rank--;
    TRY(call_temporary(call, result, &shapes->result, row_major(shapes->result.rank), dtype));
    if (logsumexp) TRY(call_temporary(call, logsumexp, &rows, row_major(rows.rank), dtype));
    const int64_t queries = rows.sizes[rows.rank - 1],
                  at_once = queries_at_once(call, &shapes->scores);
    Part part = {.result = result, .logsumexp = logsumexp};
    for (int64_t first = 0; first < queries; first += at_once) {
        take_queries(&part.block, &prepared.args, first, min_i64(at_once, queries - first));
        TRY(call_part(call, attend_to_block, &part));
    }
    return TN_OK;
}
