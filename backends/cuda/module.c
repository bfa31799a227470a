/* The module's entry, and the choice between our kernels and NVIDIA's libraries. */
#include "backends/cuda/driver.h"
#include "backends/cuda/kernels.h"
#include "ops/batch_norm/plan.h"
#include "ops/conv/problem.h"
#include "ops/gemm/plan.h"
#include "ops/gemm/problem.h"

#include <stdarg.h>
#include <stdio.h>

static void (*report_error)(const char *message);

void set_error(const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    report_error(message);
}

/* NVIDIA's libraries accumulate float64 in double and all else in float, whatever we ask. */
static tn_status check_accumulator(const char *engine, tn_dtype dtype, tn_dtype accumulator) {
    if ((dtype == TN_FLOAT64) == (accumulator == TN_FLOAT64)) return TN_OK;
    return FAIL(TN_ERROR_UNSUPPORTED,
                "%s cannot accumulate %s in %s; convert the tensors, or leave accumulator=auto",
                engine, tn_dtype_name(dtype), tn_dtype_name(accumulator));
}

static bool is_portable(const GemmPlan *plan) {
    return plan && plan->is_portable;
}

static tn_status route_gemm(Launch *launch, const void *problem) {
    if (is_portable(launch->plan))
        return (launch->accumulator == TN_FLOAT64 ? cuda_replay_gemm_float64
                                                  : cuda_replay_gemm_float32)(launch, problem);
    const Gemm *gemm = problem;
    if (gemm->dtype == TN_INT8) return cublas_int8_gemm(launch, gemm);
    TRY(check_accumulator("a product on CUDA", gemm->dtype, launch->accumulator));
    const bool as_tf32 =
        gemm->dtype == TN_FLOAT32 && (gemm->is_mma || launch->settings->matmul_tf32);
    const bool by_wmma = gemm->is_mma || (launch->settings->gemm == GEMM_WMMA && !launch->plan &&
                                          (as_tf32 || is_16_bit_float(gemm->dtype)));
    const int capability = launch->hardware->compute_capability;
    if ((gemm->dtype == TN_BFLOAT16 || (as_tf32 && by_wmma)) && !has_tf32_and_bfloat16(launch))
        return FAIL(TN_ERROR_UNSUPPORTED, "%s products need compute capability 8.0; %s has %d.%d",
                    as_tf32 ? "TF32" : "bfloat16", launch->hardware->model, capability / 10,
                    capability % 10);
    return (by_wmma ? wmma_gemm : cublas_gemm)(launch, gemm);
}

#ifndef TENON_HAS_CUDNN
static tn_status without_cudnn(Launch *launch, const void *problem) {
    (void)launch, (void)problem;
    return FAIL(TN_ERROR_UNSUPPORTED, "Tenon was built without cuDNN; set cudnn=false");
}
#define cudnn_batch_norm without_cudnn
#define cudnn_conv without_cudnn
#endif

static tn_status route_batch_norm(Launch *launch, const void *problem) {
    const Settings *settings = launch->settings;
    const BatchNormPlan *plan = launch->plan;
    if (plan ? plan->variant == BN_PORTABLE
             : settings->batch_norm == BATCH_NORM_OWN || !settings->cudnn)
        return (launch->accumulator == TN_FLOAT64 ? cuda_batch_norm_float64
                                                  : cuda_batch_norm_float32)(launch, problem);
    TRY(check_accumulator("cuDNN", ((const BatchNorm *)problem)->dtype, launch->accumulator));
    return cudnn_batch_norm(launch, problem);
}

static tn_status route_conv(Launch *launch, const void *problem) {
    if (is_portable(launch->plan))
        return (launch->accumulator == TN_FLOAT64 ? cuda_replay_conv_float64
                                                  : cuda_replay_conv_float32)(launch, problem);
    if (!launch->settings->cudnn)
        return (launch->accumulator == TN_FLOAT64 ? cuda_conv_float64 : cuda_conv_float32)(launch,
                                                                                           problem);
    TRY(check_accumulator("cuDNN", ((const Conv *)problem)->dtype, launch->accumulator));
    return cudnn_conv(launch, problem);
}

static tn_status portable_rows_in_one_go(Launch *launch, const void *problem) {
    return rows_can_reside(launch, problem) ? cuda_resident_rows(launch, problem)
                                            : TN_ERROR_UNSUPPORTED;
}

static const KernelSet float32_kernels = {{
    [FAMILY_POINTWISE] = cuda_pointwise_float32,
    [FAMILY_REDUCE] = cuda_reduce_float32,
    [FAMILY_BATCH_NORM] = route_batch_norm,
    [FAMILY_BATCH_NORM_BACKWARD] = cuda_batch_norm_backward_float32,
    [FAMILY_GEMM] = route_gemm,
    [FAMILY_ROWWISE] = cuda_rowwise_float32,
    [FAMILY_SCAN] = cuda_scan_float32,
    [FAMILY_CONV] = route_conv,
    [FAMILY_POOL] = cuda_pool_float32,
}};

static const KernelSet float64_kernels = {{
    [FAMILY_POINTWISE] = cuda_pointwise_float64,
    [FAMILY_REDUCE] = cuda_reduce_float64,
    [FAMILY_BATCH_NORM] = route_batch_norm,
    [FAMILY_BATCH_NORM_BACKWARD] = cuda_batch_norm_backward_float64,
    [FAMILY_GEMM] = route_gemm,
    [FAMILY_ROWWISE] = cuda_rowwise_float64,
    [FAMILY_SCAN] = cuda_scan_float64,
    [FAMILY_CONV] = route_conv,
    [FAMILY_POOL] = cuda_pool_float64,
    [FAMILY_SEQUENCE] = cuda_sequence,
}};

static const KernelSet int64_kernels = {{
    [FAMILY_COPY] = cuda_copy,
    [FAMILY_POINTWISE] = cuda_pointwise_int64,
    [FAMILY_REDUCE] = cuda_reduce_int64,
    [FAMILY_SCAN] = cuda_scan_int64,
    [FAMILY_POOL] = cuda_pool_int64,
    [FAMILY_GATHER] = cuda_gather,
}};

/* Given a plan that imitates it, the libraries are called as PyTorch calls them. */
static const KernelSet float32_executor = {{
    [FAMILY_FOLD] = cuda_replay_fold_float32,
    [FAMILY_MAP] = cuda_replay_map_float32,
    [FAMILY_POINTWISE] = cuda_pointwise_float32,
    [FAMILY_ROWWISE] = portable_rows_in_one_go,
    [FAMILY_SCAN] = cuda_replay_scan_float32,
    [FAMILY_POOL] = cuda_pool_float32,
    [FAMILY_BATCH_NORM] = route_batch_norm,
    [FAMILY_GEMM] = route_gemm,
    [FAMILY_CONV] = route_conv,
}};

static const KernelSet float64_executor = {{
    [FAMILY_FOLD] = cuda_replay_fold_float64,
    [FAMILY_MAP] = cuda_replay_map_float64,
    [FAMILY_SCAN] = cuda_replay_scan_float64,
    [FAMILY_POOL] = cuda_pool_float64,
    [FAMILY_BATCH_NORM] = route_batch_norm,
    [FAMILY_GEMM] = route_gemm,
    [FAMILY_CONV] = route_conv,
}};

TN_API ModuleEntry tn_cuda_module;

const Module *tn_cuda_module(void (*report)(const char *message)) {
    static const Backend backend = {"cuda", &float32_kernels, &float64_kernels, &int64_kernels,
                                    NULL};
    static const Backend executor = {"cuda", &float32_executor, &float64_executor, NULL, NULL};
    static const Module module = {TENON_VERSION, &cuda_driver, &backend, &executor};
    report_error = report;
    return &module;
}
