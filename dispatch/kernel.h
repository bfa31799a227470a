/* The contract between the dispatcher and the backends. */
#pragma once

#include "runtime/dtype.h"
#include "runtime/settings.h"

/* A family's kernels all take the same description of their work, their "problem". */
typedef enum Family {
    FAMILY_COPY,                /* Loop: operand 1's bytes to operand 0 */
    FAMILY_POINTWISE,           /* Pointwise */
    FAMILY_REDUCE,              /* Reduction */
    FAMILY_BATCH_NORM,          /* BatchNorm */
    FAMILY_BATCH_NORM_BACKWARD, /* BatchNorm */
    FAMILY_GEMM,                /* Gemm */
    FAMILY_ROWWISE,             /* Rowwise */
    FAMILY_SCAN,                /* Scan */
    FAMILY_CONV,                /* Conv */
    FAMILY_POOL,                /* Pool */
    FAMILY_GATHER,              /* Gather */
    FAMILY_SEQUENCE,            /* Sequence */
    FAMILY_COUNT,
} Family;

typedef struct Launch {
    const Settings *settings;
    const tn_device_info *hardware;
    int device_index; /* already current */
    void *stream;
    bool capturing; /* the work is going into a graph, and cannot be waited for */
    int threads;

    /* Device memory, aligned to 64 bytes or more, that lasts until the kernel's work is done. */
    tn_status (*scratch)(struct Launch *launch, void **memory, int64_t bytes);

    /* For the trace: the kernel names itself, and its math mode if that is not plain IEEE. */
    const char *kernel;
    const char *math;
    tn_dtype accumulator; /* starts as the value type */
} Launch;

/* Never given an empty output. It gets all its scratch memory before it writes anything. */
typedef tn_status Kernel(Launch *launch, const void *problem);

/* The kernels that compute in one type: see ops/value.h. */
typedef struct KernelSet {
    Kernel *kernels[FAMILY_COUNT];
} KernelSet;

typedef struct Backend {
    const char *target;
    const KernelSet *float32;
    const KernelSet *float64;
    const KernelSet *int64;
} Backend;

extern const Backend cpu_backend_scalar, cpu_backend_avx2, cpu_backend_avx512, exact_backend;
