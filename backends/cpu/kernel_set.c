#include "backends/cpu/variant.h"

const KernelSet VARIANT(cpu_kernels) = {{
    [FAMILY_POINTWISE] = cpu_pointwise,
    [FAMILY_REDUCE] = cpu_reduce,
    [FAMILY_SCAN] = cpu_scan,
    [FAMILY_POOL] = cpu_pool,
#ifdef VALUE_INT64
    [FAMILY_COPY] = cpu_copy,
    [FAMILY_GATHER] = cpu_gather,
#else
    [FAMILY_BATCH_NORM] = cpu_batch_norm,
    [FAMILY_BATCH_NORM_BACKWARD] = cpu_batch_norm_backward,
    [FAMILY_GEMM] = cpu_gemm,
    [FAMILY_ROWWISE] = cpu_rowwise,
    [FAMILY_CONV] = cpu_conv,
#endif
#ifdef VALUE_FLOAT64
    [FAMILY_SEQUENCE] = cpu_sequence,
#endif
}};
