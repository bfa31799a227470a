/* FUNCTION_add and so on: a constant for each row of the table. */
#pragma once

#include "ops/pointwise/function_flags.h"

enum {
    NO_FUNCTION,
#define FUNCTION(name, file, inputs, scalars, flags) FUNCTION_##name,
#include "functions/table.h"
    FUNCTION_COUNT,
};
