/* The contract between the dispatcher and the backends. */
#pragma once

#include "runtime/dtype.h"
#include "runtime/machines.h"
#include "runtime/plan.h"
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
    /* The two steps that plans are carried out in. */
    FAMILY_FOLD, /* Folding */
    FAMILY_MAP,  /* Map */
    /* Folding: each output's mean, and its squared deviations from that. An executor may lack this
     * short cut for two folds, or find it unsupported. */
    FAMILY_MOMENTS,
    FAMILY_COUNT,
} Family;

typedef struct Launch {
    const Settings *settings;
    const tn_device_info *hardware;
    int device_index; /* already current */
    void *stream;
    bool capturing; /* the work is going into a graph, and cannot be waited for */
    int threads;

    /* The device's own kernels, and those that follow `plan`, which is NULL for native work. */
    const struct Backend *native, *executor;
    const void *plan; /* the family's struct, from ops/FAMILY/plan.h */

    /* Device memory, aligned to 64 bytes or more, that lasts until the kernel's work is done. */
    tn_status (*scratch)(struct Launch *launch, void **memory, int64_t bytes);

    /* For the trace: the kernel names itself, and its math mode if that is not plain IEEE. */
    const char *kernel;
    const char *math;
    tn_dtype accumulator; /* starts as the value type */
    int library_version;  /* of cuBLAS or cuDNN, as they number it, if the kernel called one */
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
    const KernelSet *float80;
} Backend;

/* Runs the backend's kernel of `family` that computes in `value_dtype`. */
tn_status launch_on(const Backend *backend, Launch *launch, Family family, tn_dtype value_dtype,
                    const void *problem);

extern const Backend cpu_backends[],
    cpu_executors[]; /* by HostIsa, up to the best that was built */
extern const Backend exact_backend;

/* Carries out launch->plan, on any device, through the launch's two backends. */
Kernel *replay_procedure(Family family);
