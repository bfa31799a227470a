/* How dense memory gets from rank to rank. Each function has finished when it returns. */
#pragma once

#include "distributed/group.h"

typedef struct Transport {
    /* This rank's own preparations, which may fail here alone. The rest is collective. */
    tn_status (*prepare)(tn_group *group, tn_device device);
    /* In place. The dtype is float32, float64 or int64. */
    tn_status (*sum)(tn_group *group, char *data, int64_t count, tn_dtype dtype);
    /* Each rank gives the bytes of `data` from its offset to the next one's, and gets the rest. */
    tn_status (*gather)(tn_group *group, char *data, const int64_t *offsets);
    void (*close)(tn_group *group);
} Transport;

extern const Transport mpi_transport, nccl_transport;

tn_status mpi_status(int code);
