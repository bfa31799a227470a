/* The module's entry, and the choice between our kernels and NVIDIA's libraries. */
#include "backends/cuda/driver.h"
#include "backends/cuda/kernels.h"
#include "ops/batch_norm/problem.h"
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

static tn_status route_gemm(Launch *launch, const Gemm *gemm, tn_dtype accumulator) {
    TRY(check_accumulator("a product on CUDA", gemm->dtype, accumulator));
    const bool as_tf32 =
        gemm->dtype == TN_FLOAT32 && (gemm->is_mma || launch->settings->matmul_tf32);
    const bool by_wmma = gemm->is_mma || (launch->settings->gemm == GEMM_WMMA &&
                                          (as_tf32 || is_16_bit_float(gemm->dtype)));
    const int capability = launch->hardware->compute_capability;
    if ((gemm->dtype == TN_BFLOAT16 || (as_tf32 && by_wmma)) && !has_tf32_and_bfloat16(launch))
        return FAIL(TN_ERROR_UNSUPPORTED, "%s products need compute capability 8.0; %s has %d.%d",
                    as_tf32 ? "TF32" : "bfloat16", launch->hardware->model, capability / 10,
                    capability % 10);
    return (by_wmma ? wmma_gemm : cublas_gemm)(launch, gemm);
}

static tn_status route_batch_norm(Launch *launch, const BatchNorm *norm, tn_dtype accumulator,
                                  Kernel *own) {
    if (launch->settings->batch_norm == BATCH_NORM_OWN || !launch->settings->cudnn)
        return own(launch, norm);
    TRY(check_accumulator("cuDNN", norm->dtype, accumulator));
#ifdef TENON_HAS_CUDNN
    return cudnn_batch_norm(launch, norm);
#else
    return FAIL(TN_ERROR_UNSUPPORTED, "Tenon was built without cuDNN; use batch_norm=own");
#endif
}

static tn_status gemm_float32(Launch *launch, const void *problem) {
    return route_gemm(launch, problem, TN_FLOAT32);
}
static tn_status gemm_float64(Launch *launch, const void *problem) {
    return route_gemm(launch, problem, TN_FLOAT64);
}
static tn_status batch_norm_float32(Launch *launch, const void *problem) {
    return route_batch_norm(launch, problem, TN_FLOAT32, cuda_batch_norm_float32);
}
static tn_status batch_norm_float64(Launch *launch, const void *problem) {
    return route_batch_norm(launch, problem, TN_FLOAT64, cuda_batch_norm_float64);
}

static const KernelSet float32_kernels = {{
    [FAMILY_POINTWISE] = cuda_pointwise_float32,
    [FAMILY_REDUCE] = cuda_reduce_float32,
    [FAMILY_BATCH_NORM] = batch_norm_float32,
    [FAMILY_BATCH_NORM_BACKWARD] = cuda_batch_norm_backward_float32,
    [FAMILY_GEMM] = gemm_float32,
}};

static const KernelSet float64_kernels = {{
    [FAMILY_POINTWISE] = cuda_pointwise_float64,
    [FAMILY_REDUCE] = cuda_reduce_float64,
    [FAMILY_BATCH_NORM] = batch_norm_float64,
    [FAMILY_BATCH_NORM_BACKWARD] = cuda_batch_norm_backward_float64,
    [FAMILY_GEMM] = gemm_float64,
}};

static const KernelSet int64_kernels = {{
    [FAMILY_COPY] = cuda_copy,
    [FAMILY_POINTWISE] = cuda_pointwise_int64,
    [FAMILY_REDUCE] = cuda_reduce_int64,
}};

TN_API ModuleEntry tn_cuda_module;

const Module *tn_cuda_module(void (*report)(const char *message)) {
    static const Backend backend = {"cuda", &float32_kernels, &float64_kernels, &int64_kernels};
    static const Module module = {TENON_VERSION, &cuda_driver, &backend};
    report_error = report;
    return &module;
}
