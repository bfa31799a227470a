/* Attention that is built from other ops, a block of queries at a time. */
#pragma once

#include "ops/attention/scores.h"

/* Both results last until the call ends, and have the dtype of the scores. `logsumexp` may be
 * NULL. */
tn_status attend_in_parts(Call *call, View *result, View *logsumexp, const AttentionArgs *args,
                          const AttentionShapes *shapes);

/* A call whose keys and values have been widened and repeated once, for all its blocks. `args`
 * points at the two tensors. */
typedef struct PreparedArgs {
    AttentionArgs args;
    tn_tensor key, value;
} PreparedArgs;

tn_status prepare_args(Call *call, PreparedArgs *prepared, const AttentionArgs *args);

/* Some of a call's queries, with their rows of the mask. `args` points at the two tensors. */
typedef struct QueryBlock {
    AttentionArgs args;
    tn_tensor query, mask;
} QueryBlock;

void take_queries(QueryBlock *block, const AttentionArgs *args, int64_t first, int64_t count);

/* The rows (dim -2) of a view that belong to the block's queries. */
View rows_of_block(View view, const QueryBlock *block);
