/* The direct convolution, as a row for the registry. To keep the library small, only builds with
 * fused multiply-adds have it. */
#pragma once

#include "backends/cpu/builds.h"
#include "backends/cpu/simd/processor.h"
#include "ops/conv/problem.h"

DECLARE_BUILDS(cpu_conv_direct);

static inline bool makes_feature_map(const Launch *launch, const void *problem) {
    (void)launch;
    return ((const Conv *)problem)->pass != CONV_WEIGHT_GRADIENT;
}

// clang-format off
#if VECTOR_FUSES
#define DIRECT_CONV_KERNELS \
    {{"conv_direct", "any convolution, and its input's gradient"}, \
     .run = {IN_FLOATS(cpu_conv_direct)}, .supports = makes_feature_map},
#else
#define DIRECT_CONV_KERNELS
#endif
// clang-format on
