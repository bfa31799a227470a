#include "distributed/job.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fail(CollectiveJob *job, tn_status status, const char *format, ...) {
    if (!is_fine(job)) return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(job->own.text, sizeof job->own.text, format, arguments);
    va_end(arguments);
    job->own.status = status;
}

bool check(CollectiveJob *job, tn_status status) {
    if (status != TN_OK) fail(job, status, "%s", tn_last_error());
    return is_fine(job);
}

tn_tensor *keep(CollectiveJob *job, tn_status status) {
    tn_tensor *tensor = job->newest, **more = NULL;
    job->newest = NULL;
    if (check(job, status))
        more = realloc(job->kept, (size_t)(job->kept_count + 1) * sizeof(tn_tensor *));
    if (!more) {
        fail(job, TN_ERROR_MEMORY, "out of memory");
        tn_tensor_release(tensor);
        return NULL;
    }
    job->kept = more;
    return job->kept[job->kept_count++] = tensor;
}

/* Fails the job if any rank has failed or makes a different call. Every rank sees the same
 * statements, and so reaches the same conclusion. */
static void judge(CollectiveJob *job) {
    const Statement *all = job->group->statements, *end = all + job->group->size;
    for (const Statement *one = all; one < end; one++)
        if (one->status != TN_OK) fail(job, one->status, "rank %td: %s", one - all, one->text);
    for (const Statement *one = all; one < end; one++)
        if (strcmp(one->text, all->text) != 0)
            fail(job, TN_ERROR_ARGUMENT, "ranks disagree: rank 0 calls %s; rank %td calls %s",
                 all->text, one - all, one->text);
}

static void compare_statements(CollectiveJob *job) {
    tn_group *group = job->group;
    if (check(job, mpi_status(MPI_Allgather(&job->own, sizeof job->own, MPI_BYTE, group->statements,
                                            sizeof job->own, MPI_BYTE, group->communicator))))
        judge(job);
    job->all_have_failed = !is_fine(job);
}

bool all_are_fine(CollectiveJob *job) {
    if (job->all_have_failed) return false;
    int all = is_fine(job);
    const int code =
        MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_MIN, job->group->communicator);
    job->all_have_failed = code != MPI_SUCCESS;
    check(job, mpi_status(code));
    if (!all && !job->all_have_failed) compare_statements(job);
    return is_fine(job);
}

static void describe_input(CollectiveJob *job, const tn_tensor *input, bool is_shard) {
    static const char *const places[] = {"cpu", "cuda", "a simulated GPU", "exact"};
    const tn_ints shape = tn_tensor_shape(input);
    char *at = strchr(job->own.text, '\0');
    at += sprintf(at, " on %s[", tn_dtype_name(tn_tensor_dtype(input)));
    for (int d = 0; d < shape.count; d++)
        at += d == 0 && is_shard ? sprintf(at, "*")
                                 : sprintf(at, "%s%" PRId64, d ? ", " : "", shape.values[d]);
    sprintf(
        at, "] on %s, %s%s", places[job->device.type],
        job->is_portable ? "portable" : "accumulator=", job->is_portable ? "" : job->accumulator);
    if (is_shard && shape.count == 0) fail(job, TN_ERROR_SHAPE, "a 0-dim tensor has no rows");
    job->own.rows = is_shard && shape.count ? shape.values[0] : 1;
}

static void take_context(CollectiveJob *job, const tn_context *context) {
    char profile[16] = "";
    if (check(job, context ? tn_context_clone(&job->context, context)
                           : tn_context_create(&job->context)) &&
        check(job, tn_context_set(job->context, "autocast", "off")) &&
        check(job, tn_context_get(job->context, job->accumulator, sizeof job->accumulator,
                                  "accumulator")))
        check(job, tn_context_get(job->context, profile, sizeof profile, "profile"));
    job->is_portable = strcmp(profile, "portable") == 0 || strcmp(profile, "invariant") == 0;
}

bool start_job(CollectiveJob *job, const tn_context *context, tn_group *group,
               const tn_tensor *input, bool is_shard, const char *format, ...) {
    if (!group) {
        tn_fail(TN_ERROR_ARGUMENT, "'group' is NULL");
        return false;
    }
    *job = (CollectiveJob){group, .device = tn_tensor_device(input)};
    job->transport = job->device.type == TN_DEVICE_CUDA ? &nccl_transport : &mpi_transport;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(job->own.text, TEXT_CAPACITY / 2, format, arguments); /* the rest is for the shape */
    va_end(arguments);
    if (!input) fail(job, TN_ERROR_ARGUMENT, "the input is NULL");
    take_context(job, context);
    if (is_fine(job)) describe_input(job, input, is_shard);
    if (is_fine(job) && job->transport->prepare)
        check(job, job->transport->prepare(group, job->device));

    compare_statements(job);
    for (int rank = 0; is_fine(job) && rank < group->size; rank++)
        group->first_rows[rank + 1] = group->first_rows[rank] + group->statements[rank].rows;
    return true;
}

static bool is_ready_to_move(CollectiveJob *job) {
    if (is_fine(job)) check(job, tn_synchronize(job->context, job->device));
    return all_are_fine(job);
}

void sum_in_place(CollectiveJob *job, tn_tensor *tensor) {
    if (is_ready_to_move(job))
        check(job, job->transport->sum(job->group, tn_tensor_data(tensor), tn_tensor_numel(tensor),
                                       tn_tensor_dtype(tensor)));
}

static tn_tensor *make_whole(CollectiveJob *job, const tn_tensor *rows, const int64_t *first_rows) {
    tn_group *group = job->group;
    const tn_ints shape = tn_tensor_shape(rows);
    int64_t sizes[MOST_DIMS] = {first_rows[group->size]},
            row_bytes = tn_dtype_describe(tn_tensor_dtype(rows))->size;
    for (int d = 1; d < shape.count; d++)
        row_bytes *= sizes[d] = shape.values[d];
    tn_tensor *whole =
        RUN(job, tn_empty, (tn_ints){sizes, shape.count}, tn_tensor_dtype(rows), job->device);
    for (int rank = 0; whole && rank <= group->size; rank++)
        group->offsets[rank] = first_rows[rank] * row_bytes;
    return whole;
}

tn_tensor *gather_rows(CollectiveJob *job, const tn_tensor *rows, const int64_t *first_rows) {
    const int64_t begin = first_rows[job->group->rank], end = first_rows[job->group->rank + 1];
    tn_tensor *whole = is_fine(job) ? make_whole(job, rows, first_rows) : NULL,
              *own = MAKE(job, tn_slice, whole, 0, begin, end, 1);
    if (is_fine(job) && begin < end) check(job, tn_copy(job->context, own, rows));
    if (is_ready_to_move(job) && tn_tensor_numel(whole) > 0)
        check(job, job->transport->gather(job->group, tn_tensor_data(whole), job->group->offsets));
    return is_fine(job) ? whole : NULL;
}

static void check_fit(CollectiveJob *job, const tn_tensor *given, const tn_tensor *value) {
    const tn_ints a = tn_tensor_shape(given), b = tn_tensor_shape(value);
    const tn_device place = tn_tensor_device(given);
    if (place.type != job->device.type || place.index != job->device.index)
        fail(job, TN_ERROR_DEVICE, "a result's tensor is on another device than the input");
    if (tn_tensor_dtype(given) != tn_tensor_dtype(value))
        fail(job, TN_ERROR_DTYPE, "a result is %s, but its tensor is %s",
             tn_dtype_name(tn_tensor_dtype(value)), tn_dtype_name(tn_tensor_dtype(given)));
    if (a.count != b.count || memcmp(a.values, b.values, (size_t)a.count * sizeof(int64_t)) != 0)
        fail(job, TN_ERROR_SHAPE, "a result's tensor has another shape than the result");
    for (int d = 0; d < a.count; d++)
        if (a.values[d] > 1 && tn_tensor_strides(given).values[d] == 0 && tn_tensor_numel(given))
            fail(job, TN_ERROR_ARGUMENT, "a result's tensor is expanded, and cannot be written");
}

tn_status finish_job(CollectiveJob *job, const Result *results, int count) {
    for (const Result *r = results; is_fine(job) && r < results + count; r++)
        if (r->out && *r->out) check_fit(job, *r->out, r->value);
    all_are_fine(job);
    for (const Result *r = results; is_fine(job) && r < results + count; r++)
        if (r->out && *r->out) check(job, tn_copy(job->context, *r->out, r->value));
    for (const Result *r = results; is_fine(job) && r < results + count; r++)
        if (r->out && !*r->out) *r->out = tn_tensor_retain(r->value);

    while (job->kept_count > 0)
        tn_tensor_release(job->kept[--job->kept_count]);
    free(job->kept);
    tn_context_release(job->context);
    return is_fine(job) ? TN_OK : tn_fail(job->own.status, job->own.text);
}
