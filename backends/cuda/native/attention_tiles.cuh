// How tiled attention brings rows of any dtype and layout to shared memory, as Values.
#pragma once

#include "backends/cuda/common/attention_stacks.cuh"
#include "backends/cuda/common/mma_sync.cuh"
#include "backends/cuda/native/attention_products.cuh"

#include <cuda_pipeline.h>

namespace {

// Whether each row is a run of whole, aligned packs of Values.
inline bool lies_in_packs(const Heads &heads, int64_t columns) {
    return heads.dtype == VALUE_DTYPE && heads.column_stride == 1 && is_aligned(heads.data) &&
           (columns | heads.row_stride | heads.head_stride | heads.batch_stride) % PACK == 0;
}

// Some neighbouring columns of a tensor.
struct Columns {
    const Heads &heads;
    bool is_packed;
    int64_t first;
    int count;

    // Their tile is filled up with zeros to this width.
    __device__ int width() const {
        return (count + CHUNK - 1) / CHUNK * CHUNK;
    }
};

constexpr int ROW_LANES = 8; // the threads that copy a row together

__device__ __noinline__ void stage_elements(Value *to, const char *from, tn_dtype dtype,
                                            int64_t stride, int count, int width) {
    const int lane = threadIdx.x % ROW_LANES;
    if (dtype == VALUE_DTYPE) {
        for (int i = lane; i < count; i += ROW_LANES)
            __pipeline_memcpy_async(to + i, reinterpret_cast<const Value *>(from) + i * stride,
                                    sizeof(Value));
    } else {
        with_element(dtype, [&](auto element) {
#pragma unroll 4
            for (int i = lane; i < count; i += ROW_LANES)
                to[i] = element_at<decltype(element)>(from, i * stride);
        });
    }
    for (int i = count + lane; i < width; i += ROW_LANES)
        to[i] = 0;
}

__device__ inline void stage_pack(Value *to, const Value *from, bool is_present) {
#if __CUDA_ARCH__ >= 800
    copy_async(to, from, is_present ? PACK_BYTES : 0);
#else
    *reinterpret_cast<Pack *>(to) = is_present ? *reinterpret_cast<const Pack *>(from) : Pack{};
#endif
}

__device__ inline void stage_packs(Value *to, const Value *from, int count, int width) {
    constexpr int STEP = ROW_LANES * PACK, AT_ONCE = 4;
    const int own = threadIdx.x % ROW_LANES * PACK;
#pragma unroll 1
    for (int start = 0; start < width; start += AT_ONCE * STEP)
#pragma unroll
        for (int i = 0; i < AT_ONCE * STEP; i += STEP)
            if (i < width - start)
                stage_pack(to + own + start + i, from + own + start + i, i < count - own - start);
}

// The whole block starts to copy `rows` rows, of which those from `present` on become zeros.
// `address_of` gives the start of a row in the tensor.
template <typename Addressing>
__device__ __forceinline__ void stage(Tile tile, int rows, int present, const Columns &columns,
                                      Addressing address_of) {
    const Heads &heads = columns.heads;
    const int width = columns.width();
    const auto for_rows = [&](auto stage_row) {
#pragma unroll 1
        for (int row = threadIdx.x / ROW_LANES; row < rows; row += blockDim.x / ROW_LANES)
            stage_row(tile.at(row, 0), address_of(row), row < present ? columns.count : 0);
    };
    if (columns.is_packed)
        for_rows([&](Value *to, const char *row, int count) {
            stage_packs(to, reinterpret_cast<const Value *>(row) + columns.first, count, width);
        });
    else
        for_rows([&](Value *to, const char *row, int count) {
            stage_elements(to, row + columns.first * heads.column_stride * dtype_size(heads.dtype),
                           heads.dtype, heads.column_stride, count, width);
        });
    __pipeline_commit();
}

// After this, all that was staged has arrived, and no thread still reads what it read before.
__device__ inline void wait_for_tiles() {
    __pipeline_wait_prior(0);
    __syncthreads();
}

} // namespace
