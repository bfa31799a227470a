#pragma once

#include <tenon/distributed.h>

enum { MOST_DIMS = 12, TEXT_CAPACITY = 1024 };

/* What a rank tells the others before any tensor moves. */
typedef struct Statement {
    tn_status status;
    int64_t rows;
    char text[TEXT_CAPACITY]; /* the call that it is making, or why that failed */
} Statement;

/* All that ranks need to reach agreement is allocated here, so that doing so cannot fail. */
struct tn_group {
    MPI_Comm communicator;
    int rank, size;
    Statement *statements; /* one for each rank */
    int64_t *first_rows;   /* of each rank's shard in this call, and then the whole's end */
    int64_t *offsets;      /* as many, for a gather */
    int *counts;           /* twice as many, for MPI's */
    struct Nccl *nccl;     /* from the first call on a GPU */
};
