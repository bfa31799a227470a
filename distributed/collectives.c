#include "distributed/totals.h"

/* Reshapes a tensor to a matrix with one row. */
static tn_tensor *as_row(CollectiveJob *job, const tn_tensor *tensor) {
    return RUN(job, tn_reshape, tensor, TN_INTS(1, tn_tensor_numel(tensor)));
}

static tn_tensor *shaped_like(CollectiveJob *job, const tn_tensor *values, const tn_tensor *model) {
    return RUN(job, tn_reshape, values, tn_tensor_shape(model));
}

/* MPI and NCCL do not define how NaNs affect a maximum or minimum, so each rank gathers all the
 * tensors and reduces them itself. */
static tn_tensor *extreme_of(CollectiveJob *job, const tn_tensor *row, tn_reducer reducer) {
    const tn_tensor *all = gather_rows(job, row, job->group->first_rows);
    return reducer == TN_REDUCE_MAX ? RUN(job, tn_amax, all, TN_INTS(0), false)
                                    : RUN(job, tn_amin, all, TN_INTS(0), false);
}

tn_status tn_all_reduce(const tn_context *context, tn_tensor **out, tn_group *group,
                        const tn_tensor *input, tn_reducer reducer) {
    static const char *const names[] = {"sum", "max", "min"};
    const bool is_known = reducer >= TN_REDUCE_SUM && reducer <= TN_REDUCE_MIN;
    CollectiveJob job;
    if (!start_job(&job, context, group, input, false, "all_reduce(%s)",
                   is_known ? names[reducer] : "?"))
        return TN_ERROR_ARGUMENT;
    if (!is_known) fail(&job, TN_ERROR_ARGUMENT, "there is no reducer %d", (int)reducer);
    const tn_tensor *row = as_row(&job, input), *values;
    if (reducer == TN_REDUCE_SUM) {
        const Total total = total_of(&job, row, (Summed){{true}});
        values = RUN(&job, tn_to, total.sums, tn_tensor_dtype(input));
    } else {
        values = extreme_of(&job, row, reducer);
    }
    const Result result = required(&job, out, shaped_like(&job, values, input));
    return finish_job(&job, &result, 1);
}

tn_status tn_all_gather(const tn_context *context, tn_tensor **out, tn_group *group,
                        const tn_tensor *shard) {
    CollectiveJob job;
    if (!start_job(&job, context, group, shard, true, "all_gather")) return TN_ERROR_ARGUMENT;
    const Result result = required(&job, out, gather_rows(&job, shard, group->first_rows));
    return finish_job(&job, &result, 1);
}

/* A broadcast is an all-gather in which only the root contributes a row. */
tn_status tn_broadcast(const tn_context *context, tn_tensor *tensor, tn_group *group, int root) {
    CollectiveJob job;
    if (!start_job(&job, context, group, tensor, false, "broadcast(root=%d)", root))
        return TN_ERROR_ARGUMENT;
    if (root < 0 || root >= group->size)
        fail(&job, TN_ERROR_ARGUMENT, "the root is %d, but there are %d ranks", root, group->size);
    for (int rank = 0; rank <= group->size; rank++)
        group->offsets[rank] = rank > root;
    const tn_tensor *values = gather_rows(&job, as_row(&job, tensor), group->offsets);
    return finish_job(&job, &(Result){&tensor, shaped_like(&job, values, tensor)}, 1);
}
