/* The state of one collective call on one rank.
 *
 * A job records its first failure, and skips all work after it, so callers need no error checks
 * between steps. A rank that has failed still takes part in the next status exchange, where the
 * other ranks learn of the failure. Every transfer of tensors starts with such an exchange, so no
 * rank is left waiting. */
#pragma once

#include "distributed/transport.h"

typedef struct CollectiveJob {
    tn_group *group;
    tn_context *context; /* the caller's, without autocast */
    tn_device device;
    bool is_portable;
    char accumulator[16]; /* the setting */
    const Transport *transport;
    Statement own;
    bool all_have_failed; /* and every rank knows that */
    tn_tensor *newest, **kept;
    int kept_count;
} CollectiveJob;

/* Starts a job, and returns false only if `group` is NULL. The job fails unless all ranks agree on
 * the formatted description, on the way of summing, and on `input`'s device type, dtype and shape.
 * If `is_shard`, the sizes of dim 0 may differ. */
__attribute__((format(printf, 6, 7))) bool start_job(CollectiveJob *job, const tn_context *context,
                                                     tn_group *group, const tn_tensor *input,
                                                     bool is_shard, const char *format, ...);

static inline bool is_fine(const CollectiveJob *job) {
    return job->own.status == TN_OK;
}
/* If `status` is a failure, records it with the thread's last error message. Returns is_fine. */
bool check(CollectiveJob *job, tn_status status);
__attribute__((format(printf, 3, 4))) void fail(CollectiveJob *job, tn_status status,
                                                const char *format, ...);
/* Collective. Returns whether no rank has failed. */
bool all_are_fine(CollectiveJob *job);

/* RUN calls an op, and MAKE a function with no context. Each returns a tensor that the job owns, or
 * NULL once the job has failed. */
#define RUN(job, op, ...)                                                                          \
    keep(job, is_fine(job) ? op((job)->context, &(job)->newest, __VA_ARGS__) : TN_OK)
#define MAKE(job, function, ...)                                                                   \
    keep(job, is_fine(job) ? function(&(job)->newest, __VA_ARGS__) : TN_OK)
tn_tensor *keep(CollectiveJob *job, tn_status status);

static inline tn_tensor *scalar(CollectiveJob *job, double value) {
    return MAKE(job, tn_number_float, value);
}

/* Collective. These take and return dense tensors. */
void sum_in_place(CollectiveJob *job, tn_tensor *tensor);
/* `first_rows` holds each rank's first row and then the total, and may be the group's `offsets`.
 * `rows` is read only if this rank contributes any rows. */
tn_tensor *gather_rows(CollectiveJob *job, const tn_tensor *rows, const int64_t *first_rows);

typedef struct Result {
    tn_tensor **out; /* NULL if it is not wanted */
    const tn_tensor *value;
} Result;

/* A result whose `out` must not be NULL. */
static inline Result required(CollectiveJob *job, tn_tensor **out, const tn_tensor *value) {
    if (!out) fail(job, TN_ERROR_ARGUMENT, "'out' is NULL");
    return (Result){out, value};
}

/* Collective. Stores the results on every rank or on none, and ends the job. */
tn_status finish_job(CollectiveJob *job, const Result *results, int count);
