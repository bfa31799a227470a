/* The contract between the dispatcher and the backends. */
#pragma once

#include "runtime/dtype.h"
#include "runtime/machines.h"
#include "runtime/plan.h"
#include "runtime/settings.h"

#include <tenon/context.h>

/* A family's kernels all take the same description of their work, their "problem". */
typedef enum Family {
    FAMILY_COPY,                /* Loop: operand 1's bytes to operand 0 */
    FAMILY_CAST,                /* Conversion */
    FAMILY_POINTWISE,           /* Pointwise */
    FAMILY_POINTWISE_SUM,       /* PointwiseSum */
    FAMILY_REDUCE,              /* Reduction */
    FAMILY_BATCH_NORM,          /* BatchNorm */
    FAMILY_BATCH_NORM_BACKWARD, /* BatchNorm */
    FAMILY_GEMM,                /* Gemm */
    FAMILY_GROUPED_GEMM,        /* GroupedGemm */
    FAMILY_SCALED_GEMM,         /* ScaledGemm */
    FAMILY_ROWWISE,             /* Rowwise */
    FAMILY_AFFINE_GRADIENTS,    /* Rowwise: a norm's backward op, for its weight and bias */
    FAMILY_ATTENTION,           /* Attention */
    FAMILY_ATTENTION_BACKWARD,  /* AttentionBackward */
    FAMILY_NLL,                 /* Nll */
    FAMILY_STEP,                /* Step */
    FAMILY_SCAN,                /* Scan */
    FAMILY_SORT,                /* Sort */
    FAMILY_PICK,                /* Sort: only the values, at indices that are already known */
    FAMILY_HISTOGRAM,           /* Histogram */
    FAMILY_LINSPACE,            /* Linspace */
    FAMILY_INTERPOLATE,         /* Interpolation */
    FAMILY_CONV,                /* Conv */
    FAMILY_POOL,                /* Pool */
    FAMILY_GATHER,              /* Gather */
    FAMILY_LOOKUP,              /* Lookup */
    FAMILY_SCATTER,             /* Scatter */
    FAMILY_TRIANGLE,            /* Triangle */
    FAMILY_SEQUENCE,            /* Sequence */
    /* The two steps that plans are carried out in. */
    FAMILY_PLANNED_REDUCE, /* PlannedReduction */
    FAMILY_MAP,            /* Map */
    /* PlannedReduction: each output's mean, and its squared deviations from that. It is a short cut
     * for two reductions, which an executor may lack. */
    FAMILY_MOMENTS,
    FAMILY_MIXED_GEMM, /* MixedGemm */
    FAMILY_ROTATION,   /* Rotation */
    FAMILY_ADD_NORM,   /* AddNorm */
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

    /* For the trace. The name starts as that of the first entry to run, and a kernel may put a more
     * precise one in its place. A kernel sets the math mode if that is not plain IEEE. */
    const char *kernel;
    bool ran_requested; /* the kernel that the setting `kernel` names */
    const char *math;
    tn_dtype accumulator;    /* starts as the value type */
    int library_version;     /* of cuBLAS or cuDNN, as they number it, if the kernel called one */
    bool is_uncontended;     /* the kernel found that the imitated one's atomics could not race */
    bool has_canonical_nans; /* a portable matmul's kernel wrote them so, and needs no pass after it
                              */
} Launch;

/* Never given an empty output. It gets all its scratch memory before it writes anything. */
typedef tn_status Kernel(Launch *launch, const void *problem);

typedef bool KernelPredicate(const Launch *launch, const void *problem);

/* A kernel as it is compiled for each value type (see ops/value.h), or NULL where it is not. */
typedef struct KernelBuilds {
    Kernel *float32, *float64, *int64, *float80;
} KernelBuilds;

/* A row of the registry. */
typedef struct KernelEntry {
    tn_kernel_info info;
    KernelBuilds run;
    /* Whether the kernel can solve the problem, and with the bits of launch->plan if there is one.
     * NULL means always. A failure of `run` is final: no other kernel is tried after it. */
    KernelPredicate *supports;
    /* Whether it runs without being asked for by name, given that it can. NULL means always. */
    KernelPredicate *is_default;
} KernelEntry;

/* A family's entries, in order of preference. An entry without a name ends the list. */
#define END_OF_KERNELS                                                                             \
    { .info.name = NULL }
#define KERNEL_LIST(...) ((const KernelEntry[]){__VA_ARGS__, END_OF_KERNELS})

typedef struct Backend {
    const char *target;
    const KernelEntry *families[FAMILY_COUNT]; /* NULL where it has no kernel */
    /* These mark a stretch of work for a profiler. They are NULL on the host. */
    void (*push_range)(const char *name);
    void (*pop_range)(void);
} Backend;

/* Runs the first kernel of `family` that computes in `value_dtype` and supports the problem, or the
 * one that the setting `kernel` names. */
tn_status launch_on(const Backend *backend, Launch *launch, Family family, tn_dtype value_dtype,
                    const void *problem);

/* Whether launch_on would find a kernel, for callers that have another way to the same result. */
bool has_kernel(const Backend *backend, const Launch *launch, Family family, tn_dtype value_dtype,
                const void *problem);

/* By HostIsa, up to the best that was built. */
extern const Backend *const cpu_backends[], *const cpu_executors[];
extern const Backend exact_backend;

/* Carries out launch->plan, on any device, through the launch's two backends. */
Kernel *replay_procedure(Family family);
