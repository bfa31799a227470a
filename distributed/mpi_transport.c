#include "distributed/transport.h"

#include <stdio.h>

enum { MOST_AT_ONCE = 1 << 30 }; /* MPI counts in ints */

tn_status mpi_status(int code) {
    if (code == MPI_SUCCESS) return TN_OK;
    char reason[MPI_MAX_ERROR_STRING] = "", message[TEXT_CAPACITY];
    int length;
    MPI_Error_string(code, reason, &length);
    snprintf(message, sizeof message, "MPI failed: %s", reason);
    return tn_fail(TN_ERROR_DEVICE, message);
}

static int next_count(int64_t left) {
    return left < MOST_AT_ONCE ? (int)left : MOST_AT_ONCE;
}

static tn_status sum(tn_group *group, char *data, int64_t count, tn_dtype dtype) {
    MPI_Datatype type = dtype == TN_FLOAT32   ? MPI_FLOAT
                        : dtype == TN_FLOAT64 ? MPI_DOUBLE
                                              : MPI_UINT64_T; /* whose sums wrap around */
    int code = MPI_SUCCESS;
    for (int64_t done = 0; code == MPI_SUCCESS && done < count; done += MOST_AT_ONCE)
        code = MPI_Allreduce(MPI_IN_PLACE, data + done * tn_dtype_describe(dtype)->size,
                             next_count(count - done), type, MPI_SUM, group->communicator);
    return mpi_status(code);
}

static int gather_at_once(tn_group *group, char *data, const int64_t *offsets) {
    int *counts = group->counts, *starts = counts + group->size;
    for (int rank = 0; rank < group->size; rank++) {
        counts[rank] = (int)(offsets[rank + 1] - offsets[rank]);
        starts[rank] = (int)offsets[rank];
    }
    return MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_BYTE, data, counts, starts, MPI_BYTE,
                          group->communicator);
}

static tn_status gather(tn_group *group, char *data, const int64_t *offsets) {
    if (offsets[group->size] <= MOST_AT_ONCE)
        return mpi_status(gather_at_once(group, data, offsets));
    int code = MPI_SUCCESS;
    for (int rank = 0; rank < group->size; rank++)
        for (int64_t at = offsets[rank]; code == MPI_SUCCESS && at < offsets[rank + 1];
             at += MOST_AT_ONCE)
            code = MPI_Bcast(data + at, next_count(offsets[rank + 1] - at), MPI_BYTE, rank,
                             group->communicator);
    return mpi_status(code);
}

const Transport mpi_transport = {.sum = sum, .gather = gather};
