// What the kinds of batch norm share.
#pragma once

#include "backends/cuda/common/canonical_nan.cuh"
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

static __device__ inline Value portable_invstd(const BatchNorm &norm, Partial moments) {
    return 1 / sqrt(moments.second / Value(moments.n) + Value(norm.eps));
}

// Writes a channel's statistics, and returns its coefficients. The portable profile's roundings are
// those of backends/replay/batch_norm_portable.c.
static __device__ inline Coefficients finish_channel(const BatchNorm &norm, int64_t channel,
                                                     Partial moments, bool is_portable) {
    if (!is_portable) return forward_coefficients(&norm, channel, moments);
    const auto store = [&](const PerChannel &values, Value x) {
        if (values.data) store_canonical(values.data + channel * values.stride, values.dtype, x);
    };
    const auto update = [&](const PerChannel &running, Value x) {
        const Value kept = channel_load(&running, channel, 0) * Value(1 - norm.momentum);
        store(running, fma(Value(norm.momentum), x, kept));
    };
    const Value mean = norm.training ? moments.value : channel_load(&norm.running_mean, channel, 0),
                invstd =
                    norm.training ? portable_invstd(norm, moments) : running_invstd(&norm, channel);
    const Coefficients coefficients = coefficients_of(&norm, channel, mean, invstd);
    if (norm.training) {
        update(norm.running_mean, mean);
        update(norm.running_var, moments.second / Value(moments.n - 1));
    }
    store(norm.save_mean, mean);
    store(norm.save_invstd, invstd);
    return coefficients;
}
