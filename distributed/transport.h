/* How contiguous memory moves between ranks. Each function blocks until its transfer is
 * complete. */
#pragma once

#include "distributed/group.h"

typedef struct Transport {
    /* Local setup, which may fail on this rank alone. The other functions are collective. */
    tn_status (*prepare)(tn_group *group, tn_device device);
    /* An in-place all-reduce by sum. The dtype is float32, float64 or int64. */
    tn_status (*sum)(tn_group *group, char *data, int64_t count, tn_dtype dtype);
    /* An in-place all-gather. Each rank sends the bytes of `data` from its offset to the next
     * rank's, and receives the rest. */
    tn_status (*gather)(tn_group *group, char *data, const int64_t *offsets);
    void (*close)(tn_group *group);
} Transport;

extern const Transport mpi_transport, nccl_transport;

tn_status mpi_status(int code);
