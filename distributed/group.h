#pragma once

#include <tenon/distributed.h>

enum { MOST_DIMS = 12, TEXT_CAPACITY = 1024 };

/* What a rank tells the others before any tensor moves. */
typedef struct Statement {
    tn_status status;
    int64_t rows;
    char text[TEXT_CAPACITY]; /* the call that it is making, or why that failed */
} Statement;

/* The group owns all the memory that ranks need to compare their calls, so that the comparison
 * cannot run out of memory. */
struct tn_group {
    MPI_Comm communicator;
    int rank, size;
    Statement *statements; /* one for each rank */
    int64_t *first_rows;   /* where each rank's shard starts in this call, then the total */
    int64_t *offsets;      /* as long as first_rows, for a gather */
    int *counts;           /* twice as long, for MPI's gather */
    struct Nccl *nccl;     /* created by the first call on a GPU */
};
