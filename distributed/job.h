/* One call, on one rank.
 *
 * A job remembers its first failure, and after it does no work. So code reads like its formula,
 * and a rank that has failed still turns up at the next agreement, where the others learn of it.
 * No tensor moves without such an agreement, and so no rank is left waiting. */
#pragma once

#include "distributed/transport.h"

typedef struct Job {
    tn_group *group;
    tn_context *context; /* the caller's, without autocast */
    tn_device device;
    bool is_portable;
    char accumulator[16]; /* the setting */
    const Transport *transport;
    Statement own;
    bool all_have_failed; /* and know it */
    tn_tensor *newest, **kept;
    int kept_count;
} Job;

/* Whether there is a job, which needs a group. Ranks must agree on the description, on the way of
 * summing, and on `input`: its device type, dtype and shape, apart from the rows if it `is_shard`.
 */
__attribute__((format(printf, 6, 7))) bool start_job(Job *job, const tn_context *context,
                                                     tn_group *group, const tn_tensor *input,
                                                     bool is_shard, const char *format, ...);

static inline bool is_fine(const Job *job) {
    return job->own.status == TN_OK;
}
/* Takes note of a failure, whose message is the thread's last error. Returns is_fine. */
bool check(Job *job, tn_status status);
__attribute__((format(printf, 3, 4))) void fail(Job *job, tn_status status, const char *format,
                                                ...);
/* Collective. */
bool all_are_fine(Job *job);

/* An op's result, or a view, which lasts as long as the job. NULL after a failure. */
#define RUN(job, op, ...)                                                                          \
    keep(job, is_fine(job) ? op((job)->context, &(job)->newest, __VA_ARGS__) : TN_OK)
#define MAKE(job, function, ...)                                                                   \
    keep(job, is_fine(job) ? function(&(job)->newest, __VA_ARGS__) : TN_OK)
tn_tensor *keep(Job *job, tn_status status);

static inline tn_tensor *scalar(Job *job, double value) {
    return MAKE(job, tn_number_float, value);
}

/* Collective. These take and return dense tensors. */
void sum_in_place(Job *job, tn_tensor *tensor);
/* `first_rows` has each rank's, and then the end; it may be the group's offsets. This rank's `rows`
 * are read only if it has any. */
tn_tensor *gather_rows(Job *job, const tn_tensor *rows, const int64_t *first_rows);

typedef struct Result {
    tn_tensor **out; /* NULL if it is not wanted */
    const tn_tensor *value;
} Result;

/* The result that a call cannot go without. */
static inline Result required(Job *job, tn_tensor **out, const tn_tensor *value) {
    if (!out) fail(job, TN_ERROR_ARGUMENT, "'out' is NULL");
    return (Result){out, value};
}

/* Collective. Hands the results over on every rank or on none, and ends the job. */
tn_status finish_job(Job *job, const Result *results, int count);
