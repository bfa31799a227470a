#include "backends/cpu/variant.h"

const KernelSet VARIANT(cpu_kernels) = {{
    [FAMILY_POINTWISE] = cpu_pointwise,
    [FAMILY_REDUCE] = cpu_reduce,
#ifdef VALUE_INT64
    [FAMILY_COPY] = cpu_copy,
#else
    [FAMILY_BATCH_NORM] = cpu_batch_norm,
    [FAMILY_BATCH_NORM_BACKWARD] = cpu_batch_norm_backward,
    [FAMILY_GEMM] = cpu_gemm,
#endif
}};
