/* From an elementwise problem to its function's kernels. */
#include "backends/cuda/common/function_kernels.h"
#include "backends/cuda/kernels.h"
#include "backends/replay/map.h"
#include "functions/names.h"
#include "ops/pointwise/problem.h"
#include "ops/reduce/problem.h"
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

#ifdef VALUE_FLOAT32
tn_status cuda_pointwise_sum(Launch *launch, const void *problem) {
    enum { FEWEST_TERMS = 4096, MOST_SUMS_PER_SM = 32 };
    const PointwiseSum *sum = problem;
    PartialSums partial = {sum->terms,
                           min_i64(ceil_div(sum->terms.loop.count, FEWEST_TERMS),
                                   (int64_t)launch->hardware->processors * MOST_SUMS_PER_SM)};
    void *memory;
    TRY(launch->scratch(launch, &memory, partial.count * (int64_t)sizeof(Value)));
    partial.terms.loop.operands[0].data = memory;
    TRY(kernels[sum->terms.function]->summed(launch, &partial));

    const Operand sums = {memory, VALUE_DTYPE, {sizeof(Value)}};
    const Reduction total = {{REDUCE_SUM, .divisor = sum->divisor, .root = 1},
                             {1, 2, 1, {1}, {sum->terms.loop.operands[0], sums}},
                             {1, 1, partial.count, {partial.count}, {sums}}};
    TRY(cuda_reduce_float32(launch, &total));
    launch->kernel = "pointwise_sum";
    return TN_OK;
}
#endif

#ifndef VALUE_INT64
tn_status VARIANT(cuda_replay_map)(Launch *launch, const void *problem) {
    const Map *map = problem;
    const bool needs_fusing =
        is_value_type(TN_FLOAT64) && map->math == MATH_CUDA && needs_fused_math(map->function);
    return (needs_fusing ? cuda_fused_math : kernels[map->function]->planned)(launch, map);
}
#endif
