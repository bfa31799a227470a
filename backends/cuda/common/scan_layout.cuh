// What the two kinds of scan share: how a block's threads lie over the lines.
#pragma once

#include "backends/cuda/common/access.cuh"
#include "ops/scan/problem.h"

namespace {

constexpr unsigned WHOLE_WARP = ~0U;
constexpr int ROW_LOADS = 4, COLUMN_LOADS = 8; // in flight, for each thread

inline bool packs_fit(const Scan &scan) {
    const int64_t dense = scan.inner == 1 ? scan.length : scan.inner;
    return scan.input_dtype == scan.output_dtype && is_aligned(scan.input) &&
           is_aligned(scan.output) && dense * dtype_size(scan.input_dtype) % PACK_BYTES == 0;
}

// Strips narrow until there is one for each SM, but keep to whole pairs of 32-byte sectors.
inline dim3 block_for_columns(const Launch *launch, const Scan &scan, int lanes) {
    constexpr int NARROWEST_BYTES = 64;
    const int64_t packs = scan.inner / lanes,
                  narrowest = NARROWEST_BYTES / (lanes * dtype_size(scan.input_dtype));
    const int rows = power_of_two_within(ceil_div(scan.length, COLUMN_LOADS), BLOCK_THREADS);
    int width = power_of_two_within(packs, max(BLOCK_THREADS / rows, WARP_THREADS));
    while (width > narrowest && width * rows > BLOCK_THREADS &&
           scan.outer * ceil_div(packs, width) < launch->hardware->processors)
        width /= 2;
    return block_of_width(width);
}

} // namespace
