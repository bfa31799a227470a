/* The settings that a call runs under. dispatch/settings.c gives each its name, and context.c its
 * default. */
#pragma once

#include "runtime/host.h"

typedef enum Profile { PROFILE_NATIVE, PROFILE_TORCH, PROFILE_PORTABLE, PROFILE_INVARIANT } Profile;
typedef enum AccumulatorChoice {
    ACCUMULATE_AUTO,
    ACCUMULATE_FLOAT16,
    ACCUMULATE_FLOAT32,
    ACCUMULATE_FLOAT64,
    ACCUMULATE_FLOAT80,
} AccumulatorChoice;
typedef enum Autocast { AUTOCAST_OFF, AUTOCAST_FLOAT16, AUTOCAST_BFLOAT16 } Autocast;
typedef enum GemmEngine { GEMM_AUTO, GEMM_CUBLAS, GEMM_WMMA, GEMM_WGMMA } GemmEngine;
typedef enum BatchNormEngine { BATCH_NORM_OWN, BATCH_NORM_CUDNN } BatchNormEngine;

/* All but `kernel` are ints, so that one table can address them. */
typedef struct Settings {
    int profile;     /* Profile */
    int accumulator; /* AccumulatorChoice */
    int autocast;    /* Autocast */
    int threads;     /* 0 for every core */
    int isa;         /* Isa */
    int gemm;        /* GemmEngine */
    int batch_norm;  /* BatchNormEngine */
    int matmul_tf32;
    int conv_tf32;
    int cudnn;
    int reduced_precision_reduction;
    /* These describe the PyTorch that is imitated, and mean nothing to the other profiles. */
    int fp16_accumulation;
    int split_k;
    int prefer_cublaslt;
    int attention; /* the permitted backends, as ops/attention/backends.h packs them */
    int cudnn_benchmark;
    int deterministic;
    int atomics; /* false under torch.use_deterministic_algorithms(True) */
    int flush_denormal;
    int onednn_reduced_precision;
    int other_pytorch;
    int other_cublas;
    int other_cudnn;

    int exact_float64;
    int skip_library_calls;
    int aligned_matrices;
    int element_allowance; /* in units of 2^20 */

    const char *kernel; /* a name from the kernel registry, or NULL to take the defaults */
} Settings;

/* The profiles whose bits are specified, and do not depend on the batch. */
static inline bool is_reproducible_profile(const Settings *settings) {
    return settings->profile == PROFILE_PORTABLE || settings->profile == PROFILE_INVARIANT;
}
