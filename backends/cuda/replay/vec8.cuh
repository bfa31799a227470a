// Eight neighbouring floats, halves or bfloat16s, for kernels that learn their dtypes at run time.
#pragma once

#include "backends/cuda/common/access.cuh"
#include "backends/replay/elements.h"

namespace {

constexpr int EIGHT = 8;
using Eight = Values<EIGHT>;

// Whether every eight from a multiple of eight on, short of a last few, can be moved as packs.
inline bool lies_in_eights(const Elements &elements) {
    bool lies = VALUE_DTYPE == TN_FLOAT32 && is_floating(elements.dtype) &&
                elements.dtype != TN_FLOAT64 && is_aligned(elements.data) &&
                elements.strides[0] == dtype_size(elements.dtype) &&
                (elements.rank == 1 || elements.sizes[0] % EIGHT == 0);
    for (int dim = 1; dim < elements.rank; dim++)
        lies &= elements.strides[dim] % PACK_BYTES == 0;
    return lies;
}

[[maybe_unused]] __device__ inline Eight load_eight(const char *at, tn_dtype dtype) {
    using Floats = Packed<TN_FLOAT32>;
    const uint4 raw = Floats::fetch(at, dtype);
    if (dtype == TN_FLOAT16) return Packed<TN_FLOAT16>::unpack(raw);
    if (dtype == TN_BFLOAT16) return Packed<TN_BFLOAT16>::unpack(raw);
    const auto a = Floats::unpack(raw), b = Floats::unpack(Floats::fetch(at + PACK_BYTES, dtype));
    return {
        {a.lane[0], a.lane[1], a.lane[2], a.lane[3], b.lane[0], b.lane[1], b.lane[2], b.lane[3]}};
}

[[maybe_unused]] __device__ inline void store_eight(char *at, tn_dtype dtype, const Eight &x) {
    if (dtype == TN_FLOAT16) return Packed<TN_FLOAT16>::store(at, dtype, x);
    if (dtype == TN_BFLOAT16) return Packed<TN_BFLOAT16>::store(at, dtype, x);
    for (int i = 0; i < EIGHT; i += 4, at += PACK_BYTES)
        Packed<TN_FLOAT32>::store(at, dtype,
                                  {{x.lane[i], x.lane[i + 1], x.lane[i + 2], x.lane[i + 3]}});
}

} // namespace
