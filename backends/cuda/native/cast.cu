// Conversions from and to the storage-only dtypes.
#include "backends/cuda/common/access.cuh"
#include "backends/cuda/common/canonical_nan.cuh"
#include "ops/cast/formulas.h"

namespace {

struct CastJob {
    Conversion conversion;
    Indexer<2> indexer;
};

__global__ void cast_singly(const __grid_constant__ CastJob job) {
    const Loop &loop = job.conversion.loop;
    if (thread_in_grid() >= loop.count) return;
    const Operand &to = loop.operands[0], &from = loop.operands[1];
    const auto offsets = job.indexer.at(thread_in_grid());
    const Value x = load_any(from.data + offsets.of[1], from.dtype, to.dtype);
    if (job.conversion.canonicalises_nans && !is_storage_only(to.dtype))
        store_canonical(to.data + offsets.of[0], to.dtype, x);
    else
        store_any(to.data + offsets.of[0], to.dtype, x, &job.conversion);
}

#ifdef VALUE_FLOAT32
// A thread takes one pack of the wider dtype, and as many bytes of float8 as that has lanes.
template <int LANES>
struct alignas(LANES) Bytes {
    uint8_t lane[LANES];
};

template <typename Access, tn_dtype FLOAT8>
__global__ void cast_packs(const __grid_constant__ Conversion conversion) {
    using Float8s = Bytes<Access::LANES>;
    const int64_t pack = thread_in_grid();
    if (pack * Access::LANES >= conversion.loop.count) return;
    const Operand &to = conversion.loop.operands[0], &from = conversion.loop.operands[1];
    if (to.dtype == FLOAT8) {
        const auto x = Access::unpack(Access::fetch(from.data + pack * PACK_BYTES, from.dtype));
        Float8s bytes;
        for (int i = 0; i < Access::LANES; i++)
            bytes.lane[i] = round_to_float8(FLOAT8, x.lane[i]);
        reinterpret_cast<Float8s *>(to.data)[pack] = bytes;
    } else {
        const Float8s bytes = reinterpret_cast<const Float8s *>(from.data)[pack];
        Values<Access::LANES> x;
        for (int i = 0; i < Access::LANES; i++)
            x.lane[i] = widen_float8(FLOAT8, bytes.lane[i]);
        Access::store(to.data + pack * PACK_BYTES, to.dtype, x);
    }
}

template <typename Access>
tn_status launch_packs(const Launch *launch, const Conversion &conversion, tn_dtype float8) {
    return launch_threads(launch,
                          float8 == TN_FLOAT8_E4M3FN ? cast_packs<Access, TN_FLOAT8_E4M3FN>
                                                     : cast_packs<Access, TN_FLOAT8_E5M2>,
                          conversion.loop.count / Access::LANES, conversion);
}

bool fills_packs(const Loop &loop) {
    bool fills = loop.rank == 1 && loop.count % (PACK_BYTES / 2) == 0;
    for (const Operand &operand : {loop.operands[0], loop.operands[1]})
        fills &= operand.strides[0] == dtype_size(operand.dtype) && is_aligned(operand.data);
    return fills;
}
#endif

} // namespace

tn_status VARIANT(cuda_cast)(Launch *launch, const void *problem) {
    const Conversion &conversion = *static_cast<const Conversion *>(problem);
    const Loop &loop = conversion.loop;
#ifdef VALUE_FLOAT32
    const bool narrows = is_float8(loop.operands[0].dtype);
    const tn_dtype narrow = loop.operands[!narrows].dtype, wide = loop.operands[narrows].dtype;
    if (is_float8(narrow) && !conversion.canonicalises_nans && fills_packs(loop)) {
        if (wide == TN_FLOAT32) return launch_packs<Packed<TN_FLOAT32>>(launch, conversion, narrow);
        if (wide == TN_FLOAT16) return launch_packs<Packed<TN_FLOAT16>>(launch, conversion, narrow);
        if (wide == TN_BFLOAT16)
            return launch_packs<Packed<TN_BFLOAT16>>(launch, conversion, narrow);
    }
#endif
    return launch_threads(launch, cast_singly, loop.count,
                          CastJob{conversion, Indexer<2>::over(loop)});
}
