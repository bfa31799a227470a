#include "backends/cpu/pointwise/function_kernels.h"
#include "functions/names.h"

#define FUNCTION(name, file, inputs, scalars, flags)                                               \
    extern const FunctionLoops VARIANT(name##_kernels);
#include "functions/table.h"

static const FunctionLoops *const kernels[FUNCTION_COUNT] = {
#define FUNCTION(name, file, inputs, scalars, flags) [FUNCTION_##name] = &VARIANT(name##_kernels),
#include "functions/table.h"
};

const FunctionLoops *kernels_of_function(Function function) {
    return function < FUNCTION_COUNT ? kernels[function] : NULL;
}
