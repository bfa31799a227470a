#include "backends/replay/host/executor.h"

const KernelSet VARIANT(host_kernels) = {{
    [FAMILY_FOLD] = host_fold,
    [FAMILY_SCAN] = host_scan,
    [FAMILY_GEMM] = host_gemm,
    [FAMILY_CONV] = host_conv,
    [FAMILY_POOL] = cpu_pool,
#ifndef VALUE_FLOAT80
    [FAMILY_MAP] = host_map,
    [FAMILY_MOMENTS] = host_moments,
#endif
#ifdef VALUE_FLOAT32
    [FAMILY_ROWWISE] = host_rows,
#endif
}};
