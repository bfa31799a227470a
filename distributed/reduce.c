/* sum, mean and var of a tensor that is sharded by rows. */
#include "distributed/totals.h"

#include <math.h>
#include <stdio.h>

typedef enum Statistic { SUM, MEAN, VAR } Statistic;

typedef struct ShardedReduction {
    Statistic statistic;
    const tn_tensor *shard;
    tn_ints dim;
    bool keepdim;
    tn_dtype dtype;
    double correction;
} ShardedReduction;

/* Dims that are out of range are ignored here, and the local op refuses them later. */
static Summed summed_by(const ShardedReduction *request) {
    const int rank = tn_tensor_shape(request->shard).count;
    Summed summed = {0};
    for (int d = 0; d < rank; d++) {
        summed.dims[d] = request->dim.count == 0;
        for (int i = 0; request->dim.values && i < request->dim.count; i++)
            summed.dims[d] |= request->dim.values[i] == d || request->dim.values[i] == d - rank;
    }
    return summed;
}

static tn_tensor *reduce_locally(CollectiveJob *job, const ShardedReduction *r,
                                 const tn_tensor *x) {
    switch (r->statistic) {
    case SUM: return RUN(job, tn_sum, x, r->dim, r->keepdim, r->dtype);
    case MEAN: return RUN(job, tn_mean, x, r->dim, r->keepdim, r->dtype);
    case VAR: break;
    }
    return RUN(job, tn_var, x, r->dim, r->correction, r->keepdim);
}

static tn_tensor *reduce_globally(CollectiveJob *job, const ShardedReduction *request,
                                  Summed summed) {
    /* Running the op on zero rows checks the arguments, and gives the result's shape and dtype. */
    const tn_tensor *model =
        reduce_locally(job, request, MAKE(job, tn_slice, request->shard, 0, 0, 0, 1));
    const tn_dtype dtype = tn_tensor_dtype(model);
    const tn_tensor *x = request->shard;
    if (dtype != tn_tensor_dtype(x)) x = RUN(job, tn_to, x, dtype);

    const Total total = total_of(job, x, summed);
    const tn_tensor *values = request->statistic == SUM ? total.sums : mean_of(job, total);
    if (request->statistic == VAR) {
        Total squares = squared_deviations(job, x, values, summed);
        squares.count = squares.count > 0 ? fmax(squares.count - request->correction, 0) : 0;
        values = mean_of(job, squares);
    }
    return MAKE(job, tn_view, RUN(job, tn_to, values, dtype), tn_tensor_shape(model));
}

static tn_status reduce(const tn_context *context, tn_tensor **out, tn_group *group,
                        const ShardedReduction *request) {
    static const char *const names[] = {"sum", "mean", "var"};
    const Summed summed = summed_by(request);
    char dims[4 * MOST_DIMS] = "";
    for (int d = 0, length = 0; d < MOST_DIMS; d++)
        if (summed.dims[d]) length += sprintf(dims + length, "%s%d", length ? "," : "", d);
    CollectiveJob job;
    if (!start_job(&job, context, group, request->shard, true,
                   "%s(dim=[%s], keepdim=%d, dtype=%s, correction=%.17g)",
                   names[request->statistic], dims, request->keepdim,
                   request->dtype ? tn_dtype_name(request->dtype) : "none", request->correction))
        return TN_ERROR_ARGUMENT;
    const Result result = required(&job, out,
                                   summed.dims[0] ? reduce_globally(&job, request, summed)
                                                  : reduce_locally(&job, request, request->shard));
    return finish_job(&job, &result, 1);
}

tn_status tn_sharded_sum(const tn_context *context, tn_tensor **out, tn_group *group,
                         const tn_tensor *shard, tn_ints dim, bool keepdim, tn_dtype dtype) {
    return reduce(context, out, group,
                  &(ShardedReduction){SUM, shard, dim, keepdim, .dtype = dtype});
}

tn_status tn_sharded_mean(const tn_context *context, tn_tensor **out, tn_group *group,
                          const tn_tensor *shard, tn_ints dim, bool keepdim, tn_dtype dtype) {
    return reduce(context, out, group,
                  &(ShardedReduction){MEAN, shard, dim, keepdim, .dtype = dtype});
}

tn_status tn_sharded_var(const tn_context *context, tn_tensor **out, tn_group *group,
                         const tn_tensor *shard, tn_ints dim, double correction, bool keepdim) {
    return reduce(context, out, group,
                  &(ShardedReduction){VAR, shard, dim, keepdim, .correction = correction});
}
