/* From an elementwise problem to its function's kernels. */
#include "backends/cuda/common/function_kernels.h"
#include "backends/cuda/kernels.h"
#include "backends/replay/map.h"
#include "functions/names.h"
#include "ops/pointwise/problem.h"
#include "ops/value.h"

#define FUNCTION(name, file, inputs, scalars, flags)                                               \
    extern const FunctionKernels VARIANT(name##_kernels);
#include "functions/table.h"

static const FunctionKernels *const kernels[FUNCTION_COUNT] = {
#define FUNCTION(name, file, inputs, scalars, flags) [FUNCTION_##name] = &VARIANT(name##_kernels),
#include "functions/table.h"
};

tn_status VARIANT(cuda_pointwise)(Launch *launch, const void *problem) {
    const Function function = ((const Pointwise *)problem)->function;
    if (function >= FUNCTION_COUNT)
        return FAIL(TN_ERROR_DTYPE, "the function is not defined on integers");
    return kernels[function]->native(launch, problem);
}

#ifndef VALUE_INT64
tn_status VARIANT(cuda_replay_map)(Launch *launch, const void *problem) {
    const Map *map = problem;
    const bool needs_fusing =
        is_value_type(TN_FLOAT64) && map->math == MATH_CUDA && needs_fused_math(map->function);
    return (needs_fusing ? cuda_fused_math : kernels[map->function]->planned)(launch, map);
}
#endif
