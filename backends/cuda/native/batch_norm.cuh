// What the kinds of batch norm share.
#pragma once

#include "backends/cuda/common/indexer.cuh"
#include "ops/batch_norm/formulas.h"

inline bool planes_fill_packs(const BatchNorm &norm) {
    return norm.inner * dtype_size(norm.dtype) % PACK_BYTES == 0;
}

// A row has a plane of each channel.
inline bool rows_fill_packs(const BatchNorm &norm) {
    return norm.channels * norm.inner * dtype_size(norm.dtype) % PACK_BYTES == 0;
}

// Without this prefetch, deriving the coefficients would wait for each parameter in turn.
static __device__ inline void prefetch_channel(const BatchNorm &norm, int64_t channel) {
    const auto prefetch_from = [&](const PerChannel &values) {
        if (values.data) prefetch(values.data + channel * values.stride);
    };
    prefetch_from(norm.weight);
    prefetch_from(norm.bias);
    prefetch_from(norm.running_mean);
    prefetch_from(norm.running_var);
}
