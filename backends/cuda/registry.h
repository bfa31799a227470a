/* What the files of the GPU's registry share. */
#pragma once

#include "backends/cuda/kernels.h"

/* attention_registry.c */
extern const KernelEntry attention_kernels[], planned_attention_kernels[],
    attention_backward_kernels[];

/* gemm_registry.c */
extern const KernelEntry gemm_kernels[], grouped_gemm_kernels[], mixed_gemm_kernels[],
    scaled_gemm_kernels[];

/* Whether it follows a plan of the portable or the invariant profile. */
static inline bool is_reproducible(const Launch *launch, const void *problem) {
    (void)problem;
    return launch->plan && is_reproducible_profile(launch->settings);
}

static inline bool imitates_pytorch(const Launch *launch) {
    return launch->plan && !is_reproducible_profile(launch->settings);
}

/* NVIDIA's libraries accumulate float64 in double and all else in float, whatever we ask. */
static inline tn_status check_accumulator(const char *engine, tn_dtype dtype,
                                          tn_dtype accumulator) {
    if ((dtype == TN_FLOAT64) == (accumulator == TN_FLOAT64)) return TN_OK;
    return FAIL(TN_ERROR_UNSUPPORTED,
                "%s cannot accumulate %s in %s; convert the tensors, or leave accumulator=auto",
                engine, tn_dtype_name(dtype), tn_dtype_name(accumulator));
}

/* Stands in for cuDNN's kernels in a build that lacks them. */
static inline tn_status without_cudnn(Launch *launch, const void *problem) {
    (void)launch, (void)problem;
    return FAIL(TN_ERROR_UNSUPPORTED, "Tenon was built without cuDNN; set cudnn=false");
}

/* Each of these fills some fields of a KernelBuilds. The last is for one function that serves both
 * floating value types. */
#define IN_FLOATS(name) .float32 = name##_float32, .float64 = name##_float64
#define IN_ALL_TYPES(name) IN_FLOATS(name), .int64 = name##_int64
#define FOR_ANY_FLOAT(kernel) .float32 = (kernel), .float64 = (kernel)
