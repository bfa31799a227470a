#include "distributed/transport.h"

#include <stdlib.h>

static tn_status check_communicator(MPI_Comm communicator) {
    int started = 0, finished = 0, joins_two_groups = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&finished);
    if (!started || finished)
        return tn_fail(TN_ERROR_ARGUMENT, "a group lives between MPI_Init and MPI_Finalize");
    if (communicator != MPI_COMM_NULL) MPI_Comm_test_inter(communicator, &joins_two_groups);
    if (communicator == MPI_COMM_NULL || joins_two_groups)
        return tn_fail(TN_ERROR_ARGUMENT, "a group needs an intracommunicator");
    return TN_OK;
}

static void free_group(tn_group *group) {
    if (!group) return;
    free(group->statements);
    free(group->first_rows);
    free(group->offsets);
    free(group->counts);
    free(group);
}

static tn_group *allocate_group(MPI_Comm communicator) {
    tn_group *group = calloc(1, sizeof *group);
    if (!group) return NULL;
    group->communicator = communicator;
    MPI_Comm_rank(communicator, &group->rank);
    MPI_Comm_size(communicator, &group->size);
    const size_t size = (size_t)group->size;
    group->statements = calloc(size, sizeof(Statement));
    group->first_rows = calloc(size + 1, sizeof(int64_t));
    group->offsets = calloc(size + 1, sizeof(int64_t));
    group->counts = calloc(2 * size, sizeof(int));
    if (group->statements && group->first_rows && group->offsets && group->counts) return group;
    free_group(group);
    return NULL;
}

tn_status tn_group_create(tn_group **group, MPI_Comm communicator) {
    if (!group) return tn_fail(TN_ERROR_ARGUMENT, "'group' is NULL");
    MPI_Comm own;
    tn_status status = check_communicator(communicator);
    if (status == TN_OK) status = mpi_status(MPI_Comm_dup(communicator, &own));
    if (status != TN_OK) return status;
    MPI_Comm_set_errhandler(own, MPI_ERRORS_RETURN);

    tn_group *made = allocate_group(own);
    int all_have_one = made != NULL;
    status = mpi_status(MPI_Allreduce(MPI_IN_PLACE, &all_have_one, 1, MPI_INT, MPI_MIN, own));
    if (status == TN_OK && all_have_one) {
        *group = made;
        return TN_OK;
    }
    free_group(made);
    MPI_Comm_free(&own);
    return status != TN_OK ? status : tn_fail(TN_ERROR_MEMORY, "a rank is out of memory");
}

void tn_group_release(tn_group *group) {
    if (!group) return;
    int finished = 0;
    MPI_Finalized(&finished);
    if (group->nccl) nccl_transport.close(group);
    if (!finished) MPI_Comm_free(&group->communicator);
    free_group(group);
}
