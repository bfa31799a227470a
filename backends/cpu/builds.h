/* For the registries, which are compiled once per instruction set and name each kernel's builds for
 * all the value types. variant.h gives those builds their names. */
#pragma once

#include "backends/cpu/simd/processor.h"
#include "dispatch/kernel.h"
#include "ops/value.h"

#include <float.h>

#define QUOTE(word) #word
#define EXPAND_AND_QUOTE(macro) QUOTE(macro)
#define ISA_TEXT EXPAND_AND_QUOTE(ISA_NAME)

#define FOR_ISA(name) JOIN(name, ISA_NAME)
#define BUILD(name, type) JOIN(FOR_ISA(name), type)

/* Only the baseline instruction set has a float80 build. */
#define DECLARE_BUILDS(name)                                                                       \
    Kernel BUILD(name, float32), BUILD(name, float64), BUILD(name, int64),                         \
        BASELINE_BUILD(name, float80)

/* Each of these fills some fields of a KernelBuilds. */
#define IN_FLOAT32(name) .float32 = BUILD(name, float32)
#define IN_FLOAT64(name) .float64 = BUILD(name, float64)
#define IN_INT64(name) .int64 = BUILD(name, int64)
#define IN_FLOATS(name) IN_FLOAT32(name), IN_FLOAT64(name)

/* Where a long double is only a double, as on Apple's processors, no kernel computes in float80. */
#define IN_FLOAT80(name) .float80 = (LDBL_MANT_DIG >= 64 ? BASELINE_BUILD(name, float80) : NULL)
