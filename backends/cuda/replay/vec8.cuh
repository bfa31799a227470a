// A vec8 is eight adjacent floats, halves or bfloat16s, loaded or stored with vector instructions.
// It serves kernels that learn their dtypes at run time.
#pragma once

#include "backends/cuda/common/access.cuh"
#include "backends/replay/elements.h"

namespace {

constexpr int VEC8_LANES = 8;
using Vec8 = Values<VEC8_LANES>;

// Whether the elements can be moved as aligned vec8s, except for a remainder at the end.
inline bool lies_in_vec8s(const Elements &elements) {
    bool lies = VALUE_DTYPE == TN_FLOAT32 && is_floating(elements.dtype) &&
                elements.dtype != TN_FLOAT64 && is_aligned(elements.data) &&
                elements.strides[0] == dtype_size(elements.dtype) &&
                (elements.rank == 1 || elements.sizes[0] % VEC8_LANES == 0);
    for (int dim = 1; dim < elements.rank; dim++)
        lies &= elements.strides[dim] % PACK_BYTES == 0;
    return lies;
}

[[maybe_unused]] __device__ inline Vec8 load_vec8(const char *at, tn_dtype dtype) {
    using Floats = Packed<TN_FLOAT32>;
    const uint4 raw = Floats::fetch(at, dtype);
    if (dtype == TN_FLOAT16) return Packed<TN_FLOAT16>::unpack(raw);
    if (dtype == TN_BFLOAT16) return Packed<TN_BFLOAT16>::unpack(raw);
    const auto a = Floats::unpack(raw), b = Floats::unpack(Floats::fetch(at + PACK_BYTES, dtype));
    return {
        {a.lane[0], a.lane[1], a.lane[2], a.lane[3], b.lane[0], b.lane[1], b.lane[2], b.lane[3]}};
}

[[maybe_unused]] __device__ inline void store_vec8(char *at, tn_dtype dtype, const Vec8 &x) {
    if (dtype == TN_FLOAT16) return Packed<TN_FLOAT16>::store(at, dtype, x);
    if (dtype == TN_BFLOAT16) return Packed<TN_BFLOAT16>::store(at, dtype, x);
    for (int i = 0; i < VEC8_LANES; i += 4, at += PACK_BYTES)
        Packed<TN_FLOAT32>::store(at, dtype,
                                  {{x.lane[i], x.lane[i + 1], x.lane[i + 2], x.lane[i + 3]}});
}

} // namespace
