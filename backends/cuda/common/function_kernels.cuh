// Makes the FunctionKernels of some files of functions/. The build includes this after those files,
// and gives their rows of the table as FUNCTION_ROWS.
#pragma once

#include "backends/cuda/common/function_kernels.h"
#include "backends/cuda/native/pointwise_kernels.cuh"
#include "backends/cuda/replay/map_kernels.cuh"

namespace {

// A row of the table, as a template's argument.
template <FunctionFormula *FORMULA_OF_ROW, int INPUT_COUNT, int SCALAR_COUNT, unsigned ROW_FLAGS>
struct FunctionRow {
    static constexpr int INPUTS = INPUT_COUNT, SCALARS = SCALAR_COUNT, ARGUMENTS = INPUTS + SCALARS;
    static constexpr unsigned FLAGS = ROW_FLAGS;

    __device__ __forceinline__ static Value formula(Evaluation *e) {
        return FORMULA_OF_ROW(e);
    }
};

template <typename F>
constexpr FunctionKernels kernels_of() {
    FunctionKernels kernels = {};
    if constexpr (VALUE_DTYPE == TN_INT64 || !(F::FLAGS & (REPLAY_ONLY | INTEGERS_ONLY)))
        kernels.native = launch_pointwise<F>;
    if constexpr (VALUE_DTYPE != TN_INT64 && !(F::FLAGS & (GIVES_BOOL | INTEGERS_ONLY)))
        kernels.planned = launch_map<F>;
    if constexpr (VALUE_DTYPE == TN_FLOAT32 && F::FLAGS & SUMMED)
        kernels.summed = launch_partial_sums<F>;
    return kernels;
}

} // namespace

#define DEFINE_KERNELS(name, inputs, scalars, flags)                                               \
    extern "C" const FunctionKernels VARIANT(name##_kernels) =                                     \
        kernels_of<FunctionRow<name##_formula, inputs, scalars, flags>>();
FUNCTION_ROWS(DEFINE_KERNELS)
