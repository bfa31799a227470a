#include "backends/exact/kernels.h"

extern const KernelSet cpu_kernels_scalar_int64;

static const KernelSet floating_kernels = {{
    [FAMILY_POINTWISE] = exact_pointwise,
    [FAMILY_REDUCE] = exact_reduce,
    [FAMILY_BATCH_NORM] = exact_batch_norm,
    [FAMILY_BATCH_NORM_BACKWARD] = exact_batch_norm_backward,
    [FAMILY_GEMM] = exact_gemm,
    [FAMILY_ROWWISE] = exact_rowwise,
    [FAMILY_SCAN] = exact_scan,
    [FAMILY_CONV] = exact_conv,
    [FAMILY_POOL] = exact_pool,
    [FAMILY_SEQUENCE] = exact_sequence,
}};

/* Integers and copies have no rounding to avoid. */
const Backend exact_backend = {"mpfr", &floating_kernels, &floating_kernels,
                               .int64 = &cpu_kernels_scalar_int64};

tn_status borrow_cpu_kernel(Launch *launch, Family family, tn_dtype value_dtype,
                            const void *problem) {
    const KernelSet *set = value_dtype == TN_FLOAT32 ? cpu_backends[HOST_ISA_BASELINE].float32
                                                     : cpu_backends[HOST_ISA_BASELINE].float64;
    TRY(set->kernels[family](launch, problem));
    launch->math = "exact";
    launch->accumulator = TN_NO_DTYPE;
    return TN_OK;
}
