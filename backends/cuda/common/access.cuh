// How a kernel reaches memory: in packs of one dtype, or singly in any.
//
// Fetching is apart from unpacking so that a thread can have several loads in flight.
#pragma once

#include "backends/cuda/common/grid.cuh"
#include "ops/value.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <type_traits>

namespace {

// Elements move in pairs, which is how the hardware converts the 16-bit types.
template <tn_dtype>
struct Pairs;

template <>
struct Pairs<TN_FLOAT64> {
    using Pair = double2;
    __device__ static double2 widen(Pair pair) {
        return pair;
    }
    __device__ static Pair narrow(Value x, Value y) {
        return {double(x), double(y)};
    }
};

template <>
struct Pairs<TN_FLOAT32> {
    using Pair = float2;
    __device__ static float2 widen(Pair pair) {
        return pair;
    }
    __device__ static Pair narrow(Value x, Value y) {
        return {float(x), float(y)};
    }
};

template <>
struct Pairs<TN_FLOAT16> {
    using Pair = half2;
    __device__ static float2 widen(Pair pair) {
        return __half22float2(pair);
    }
    __device__ static Pair narrow(Value x, Value y) {
        return __floats2half2_rn(before_16_bits(x), before_16_bits(y));
    }
};

template <>
struct Pairs<TN_BFLOAT16> {
    using Pair = nv_bfloat162;
    __device__ static float2 widen(Pair pair) {
        return __bfloat1622float2(pair);
    }
    __device__ static Pair narrow(Value x, Value y) {
        return __floats2bfloat162_rn(before_16_bits(x), before_16_bits(y));
    }
};

template <int LANES>
struct Values {
    Value lane[LANES];
};

template <tn_dtype DTYPE, int COUNT = 2 * PACK_BYTES / sizeof(typename Pairs<DTYPE>::Pair)>
struct Packed {
    static constexpr int LANES = COUNT;
    using Pair = typename Pairs<DTYPE>::Pair;
    using Raw = std::conditional_t<LANES / 2 * sizeof(Pair) == sizeof(uint4), uint4, uint2>;

    __device__ static tn_dtype dtype(tn_dtype) {
        return DTYPE;
    }
    __device__ static Raw fetch(const char *at, tn_dtype) {
        return *reinterpret_cast<const Raw *>(at);
    }
    // For what will not be read again soon, and so should displace nothing from the caches.
    __device__ static Raw fetch_once(const char *at, tn_dtype) {
        return __ldcs(reinterpret_cast<const Raw *>(at));
    }

    __device__ static Values<LANES> unpack(Raw raw) {
        Values<LANES> values;
        for (int i = 0; i < LANES; i += 2) {
            const auto wide = Pairs<DTYPE>::widen(reinterpret_cast<const Pair *>(&raw)[i / 2]);
            values.lane[i] = Value(wide.x);
            values.lane[i + 1] = Value(wide.y);
        }
        return values;
    }

    __device__ static Raw pack(const Values<LANES> &values) {
        Raw raw;
        for (int i = 0; i < LANES; i += 2)
            reinterpret_cast<Pair *>(&raw)[i / 2] =
                Pairs<DTYPE>::narrow(values.lane[i], values.lane[i + 1]);
        return raw;
    }

    __device__ static void store(char *at, tn_dtype, const Values<LANES> &values) {
        *reinterpret_cast<Raw *>(at) = pack(values);
    }
};

struct Single {
    static constexpr int LANES = 1;
    using Raw = Value;

    __device__ static tn_dtype dtype(tn_dtype given) {
        return given;
    }
    __device__ static Raw fetch(const char *at, tn_dtype dtype) {
        return load_value(at, dtype);
    }
    __device__ static Raw fetch_once(const char *at, tn_dtype dtype) {
        return fetch(at, dtype);
    }
    __device__ static Raw pack(const Values<1> &values) {
        return values.lane[0];
    }
    __device__ static Values<1> unpack(Raw raw) {
        return {{raw}};
    }
    __device__ static void store(char *at, tn_dtype dtype, const Values<1> &values) {
        store_value(at, dtype, values.lane[0]);
    }
};

// Singly, but with no code for other dtypes. It is worth a kernel where packs often do not fit.
struct SingleFloat : Single {
    __device__ static tn_dtype dtype(tn_dtype) {
        return TN_FLOAT32;
    }
    __device__ static Raw fetch(const char *at, tn_dtype) {
        return Value(*reinterpret_cast<const float *>(at));
    }
    __device__ static Raw fetch_once(const char *at, tn_dtype) {
        return Value(__ldcs(reinterpret_cast<const float *>(at)));
    }
    __device__ static void store(char *at, tn_dtype, const Values<1> &values) {
        *reinterpret_cast<float *>(at) = float(values.lane[0]);
    }
};

// Calls `launch` with the widest access to `dtype` that this value type is built for.
template <typename Launcher>
tn_status with_access(tn_dtype dtype, bool packs_fit, Launcher launch) {
    if constexpr (VALUE_DTYPE != TN_INT64) {
        if (packs_fit && dtype == TN_FLOAT32) return launch(Packed<TN_FLOAT32>());
    }
    if constexpr (VALUE_DTYPE == TN_FLOAT64) {
        if (packs_fit && dtype == TN_FLOAT64) return launch(Packed<TN_FLOAT64>());
    }
    if constexpr (VALUE_DTYPE == TN_FLOAT32) {
        if (packs_fit && dtype == TN_FLOAT16) return launch(Packed<TN_FLOAT16>());
        if (packs_fit && dtype == TN_BFLOAT16) return launch(Packed<TN_BFLOAT16>());
    }
    return launch(Single());
}

} // namespace
