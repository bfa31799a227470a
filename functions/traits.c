#include "functions/traits.h"

#include <stddef.h>

#define FUNCTION(name, file, inputs, scalars, flags) extern const FunctionTraits name##_traits;
#include "functions/table.h"

static const FunctionTraits no_traits = {0};

const FunctionInfo function_table[FUNCTION_COUNT] = {
#define FUNCTION(name, file, inputs, scalars, flags)                                               \
    [FUNCTION_##name] = {#name, inputs, scalars, flags,                                            \
                         (flags)&REPLAY_ONLY ? &no_traits : &name##_traits},
#include "functions/table.h"
};
