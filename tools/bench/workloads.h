/* What is timed: calls on random data, with the work that each must do at the least. */
#pragma once

#include "tools/support.h"

enum { MAX_RANK = 8 };

typedef struct Dims {
    int rank;
    int64_t sizes[MAX_RANK];
} Dims;

/* Which tensors an op takes, and so how its work is counted. */
typedef enum Pattern {
    REDUCTION,
    CONVERSION,
    UNARY,
    ROW_NORM,
    BINARY,
    NORM_EVAL,
    NORM_TRAINING,
    NORM_BACKWARD,
    PRODUCT,
    CONVOLUTION
} Pattern;

typedef struct Workload {
    const char *op;
    Pattern pattern;
    const char *argument; /* NAME=VALUE, or NULL */
    const Dims *shapes;   /* on the CPU, then on a GPU */
    tn_memory_format format;
} Workload;

static inline bool counts_flops(const Workload *workload) {
    return workload->pattern >= PRODUCT;
}

/* NULL past the last. */
const Workload *workload_at(int index);

typedef struct Prepared {
    tn_call *call;
    double bytes, flops; /* one of them is 0 */
} Prepared;

Prepared prepare_workload(const Workload *workload, const Dims *shape, tn_dtype dtype,
                          tn_device device);

/* Close to normally distributed. Zeros would flatter a GPU, which draws less power on them. */
tn_tensor *random_tensor(tn_ints shape, tn_dtype dtype, tn_device device);
