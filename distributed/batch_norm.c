/* Synchronised batch norm, in the formulas of docs/portable.md. */
#include "distributed/totals.h"

#include <inttypes.h>

static Summed all_but_channels(void) {
    Summed summed;
    for (int d = 0; d < MOST_DIMS; d++)
        summed.dims[d] = d != 1;
    return summed;
}

static tn_dtype opmath_of(const tn_tensor *shard) {
    return shard ? tn_dtype_describe(tn_tensor_dtype(shard))->opmath : TN_NO_DTYPE;
}

/* Flattens per-channel values, and converts them to the shard's opmath type. NULL gives NULL. */
static tn_tensor *per_channel(CollectiveJob *job, const tn_tensor *values, const tn_tensor *shard) {
    return values ? RUN(job, tn_reshape, RUN(job, tn_to, values, opmath_of(shard)), TN_INTS(-1))
                  : NULL;
}

/* Like per_channel, but shaped to broadcast against the shard. */
static tn_tensor *spread(CollectiveJob *job, const tn_tensor *values, const tn_tensor *shard) {
    int64_t sizes[MOST_DIMS];
    for (int d = 0; d < MOST_DIMS; d++)
        sizes[d] = d == 1 ? tn_tensor_numel(values) : 1;
    return MAKE(job, tn_view, per_channel(job, values, shard),
                (tn_ints){sizes, tn_tensor_shape(shard).count});
}

static tn_tensor *updated(CollectiveJob *job, const tn_tensor *running, const tn_tensor *statistic,
                          double momentum) {
    if (!running) return NULL;
    const tn_tensor *kept =
        RUN(job, tn_mul, per_channel(job, running, statistic), scalar(job, 1 - momentum));
    return RUN(job, tn_to, RUN(job, tn_add, kept, statistic, momentum), tn_tensor_dtype(running));
}

tn_status tn_sync_batch_norm(const tn_context *context, tn_tensor **out, tn_tensor **save_mean,
                             tn_tensor **save_invstd, tn_group *group, const tn_tensor *shard,
                             const tn_tensor *weight, const tn_tensor *bias,
                             tn_tensor *running_mean, tn_tensor *running_var, double momentum,
                             double eps) {
    CollectiveJob call, *job = &call;
    if (!start_job(job, context, group, shard, true, "sync_batch_norm(momentum=%.17g, eps=%.17g)",
                   momentum, eps))
        return TN_ERROR_ARGUMENT;
    /* Running the op on zero rows only checks the arguments. */
    RUN(job, tn_batch_norm, MAKE(job, tn_slice, shard, 0, 0, 0, 1), running_mean, running_var,
        weight, bias, true, momentum, eps);

    const tn_tensor *centres = mean_of(job, total_of(job, shard, all_but_channels()));
    const Total squares = squared_deviations(job, shard, centres, all_but_channels());
    if (squares.count < 2)
        fail(job, TN_ERROR_SHAPE, "training needs more than one value per channel, not %.0f",
             squares.count);
    tn_tensor *mean = per_channel(job, centres, shard),
              *variance = per_channel(job, mean_of(job, squares), shard),
              *unbiased =
                  per_channel(job, mean_of(job, (Total){squares.sums, squares.count - 1}), shard);
    const Result results[] = {
        required(job, out,
                 RUN(job, tn_batch_norm, shard, mean, variance, per_channel(job, weight, shard),
                     per_channel(job, bias, shard), false, 0, eps)),
        {save_mean, mean},
        {save_invstd, RUN(job, tn_rsqrt, RUN(job, tn_add, variance, scalar(job, eps), 1))},
        {running_mean ? &running_mean : NULL, updated(job, running_mean, mean, momentum)},
        {running_var ? &running_var : NULL, updated(job, running_var, unbiased, momentum)},
    };
    return finish_job(job, results, sizeof results / sizeof *results);
}

static tn_tensor *times(CollectiveJob *job, const tn_tensor *a, const tn_tensor *b) {
    return b ? RUN(job, tn_mul, a, b) : (tn_tensor *)a;
}

static void check_backward(CollectiveJob *job, const tn_tensor *grad_out, const tn_tensor *shard,
                           const tn_tensor *weight, const tn_tensor *save_mean,
                           const tn_tensor *save_invstd) {
    const tn_tensor *no_gradients = MAKE(job, tn_slice, grad_out, 0, 0, 0, 1),
                    *no_rows = MAKE(job, tn_slice, shard, 0, 0, 0, 1);
    RUN(job, tn_native_batch_norm_backward, NULL, NULL, no_gradients, no_rows, weight, NULL, NULL,
        save_mean, save_invstd, true, 0);
    if (is_fine(job) && tn_tensor_shape(grad_out).values[0] != job->own.rows)
        fail(job, TN_ERROR_SHAPE, "'grad_out' has %" PRId64 " rows, but the shard has %" PRId64,
             tn_tensor_shape(grad_out).values[0], job->own.rows);
}

tn_status tn_sync_batch_norm_backward(const tn_context *context, tn_tensor **grad_input,
                                      tn_tensor **grad_weight, tn_tensor **grad_bias,
                                      tn_group *group, const tn_tensor *grad_out,
                                      const tn_tensor *shard, const tn_tensor *weight,
                                      const tn_tensor *save_mean, const tn_tensor *save_invstd) {
    CollectiveJob call, *job = &call;
    if (!start_job(job, context, group, shard, true, "sync_batch_norm_backward"))
        return TN_ERROR_ARGUMENT;
    check_backward(job, grad_out, shard, weight, save_mean, save_invstd);
    const tn_tensor *invstd = spread(job, save_invstd, shard),
                    *deviations = RUN(job, tn_sub, shard, spread(job, save_mean, shard), 1);
    const Total sums = total_of(job, grad_out, all_but_channels()),
                dots = total_of(job, times(job, grad_out, deviations), all_but_channels());

    const tn_tensor *dx = NULL;
    if (grad_input) {
        const tn_tensor *slope = times(job, times(job, mean_of(job, dots), invstd), invstd);
        dx = RUN(job, tn_sub, grad_out, times(job, deviations, spread(job, slope, shard)), 1);
        dx = RUN(job, tn_sub, dx, spread(job, mean_of(job, sums), shard), 1);
        dx = times(job, dx, times(job, invstd, weight ? spread(job, weight, shard) : NULL));
        dx = RUN(job, tn_to, dx, tn_tensor_dtype(shard));
    }
    const tn_dtype dtype = weight ? tn_tensor_dtype(weight) : opmath_of(shard);
    const Result results[] = {
        {grad_input, dx},
        {grad_weight,
         RUN(job, tn_to, per_channel(job, times(job, dots.sums, invstd), shard), dtype)},
        {grad_bias, RUN(job, tn_to, per_channel(job, sums.sums, shard), dtype)},
    };
    return finish_job(job, results, sizeof results / sizeof *results);
}
