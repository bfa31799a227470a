#include "backends/replay/host/executor.h"
#include "backends/replay/host/row_blocks.h"

const KernelSet VARIANT(host_kernels) = {{
    [FAMILY_FOLD] = host_fold,
    [FAMILY_ROWWISE] = host_row_blocks,
    [FAMILY_SCAN] = host_scan,
    [FAMILY_GEMM] = host_gemm,
    [FAMILY_CONV] = host_conv,
    [FAMILY_POOL] = cpu_pool,
#ifndef VALUE_FLOAT80
    [FAMILY_MAP] = host_map,
#endif
}};
