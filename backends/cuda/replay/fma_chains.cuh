// A GEMM as chains of CHAIN multiply-adds, whose sums are added in order. It runs on the
// ordinary cores: how tensor cores add differs from one generation to the next.
//
// A Product has batch, m, n and k, a way to `finish` a sum, and operands a and b. An operand is
// lines of k elements. It decodes a `line` and a `depth` apart, so that each is done seldom, and
// has the element's bits `at` the two.
#pragma once

#include "backends/cuda/common/grid.cuh"
#include "ops/gemm/plan.h"
#include "ops/value.h"

#include <type_traits>

namespace {

// A block's threads form a square, and each has SPAN x SPAN sums, in groups of GROUP x GROUP.
constexpr int SIDE = 16, GROUP = 4, SPAN = sizeof(Value) == 4 ? 8 : 4;
constexpr int TILE = SIDE * SPAN, STAGE = 8, LOADS = TILE * STAGE / BLOCK_THREADS;

using Panel = Value[STAGE][TILE + GROUP]; // padded against bank conflicts

// An element as it lies in memory. Converting it at once would wait for the load.
using Bits = std::conditional_t<sizeof(Value) == 8, uint64_t, uint32_t>;

__device__ inline Bits load_bits(const char *data, int64_t index, tn_dtype dtype) {
    return sizeof(Value) == 8 || dtype == TN_FLOAT32
               ? reinterpret_cast<const Bits *>(data)[index]
               : reinterpret_cast<const uint16_t *>(data)[index];
}

__device__ inline Value value_from(Bits bits, tn_dtype dtype) {
    if (sizeof(Value) == 8) return Value(__longlong_as_double(bits));
    if (dtype == TN_FLOAT32) return float_of_bits(uint32_t(bits));
    return dtype == TN_FLOAT16 ? widen_float16(uint16_t(bits)) : widen_bfloat16(uint16_t(bits));
}

// A thread's share in bringing an operand's panels to shared memory: a few lines, at one depth.
template <typename Operand>
struct Loader {
    const Operand &operand;
    int row, first_column;
    int64_t lines_left;
    typename Operand::Line lines[LOADS];
    Bits values[LOADS];

    __device__ Loader(const Operand &operand, int64_t batch, int64_t first_line, int64_t line_count)
        : operand(operand),
          row(operand.reads_along ? threadIdx.x % STAGE : threadIdx.x / WARP_THREADS),
          first_column(operand.reads_along ? threadIdx.x / STAGE : threadIdx.x % WARP_THREADS),
          lines_left(line_count - first_line - first_column) {
#pragma unroll
        for (int i = 0; i < LOADS; i++)
            lines[i] = operand.line(batch, first_line + first_column + i * WARP_THREADS);
    }

    __device__ void fetch(int64_t start, int64_t k) {
        const auto depth = operand.depth(start + row);
#pragma unroll
        for (int i = 0; i < LOADS; i++)
            values[i] =
                start + row < k && i * WARP_THREADS < lines_left ? operand.at(lines[i], depth) : 0;
    }

    __device__ void put(Panel &panel) const {
#pragma unroll
        for (int i = 0; i < LOADS; i++)
            panel[row][first_column + i * WARP_THREADS] = value_from(values[i], operand.dtype);
    }
};

// A matrix whose dense dim lies in aligned, whole groups of four elements. Element is float, or
// uint16_t for either 16-bit dtype.
template <typename Element>
struct PackedLines {
    static constexpr int PACK = 4;
    const Element *data;
    tn_dtype dtype;
    int64_t batch_stride, line_stride, depth_stride;
    bool reads_along;
};

__device__ inline float4 widen_pack(float4 pack, tn_dtype) {
    return pack;
}

__device__ inline float4 widen_pack(uint2 pack, tn_dtype dtype) {
    if (dtype == TN_FLOAT16)
        return {widen_float16(pack.x), widen_float16(pack.x >> 16), widen_float16(pack.y),
                widen_float16(pack.y >> 16)};
    return {widen_bfloat16(pack.x), widen_bfloat16(pack.x >> 16), widen_bfloat16(pack.y),
            widen_bfloat16(pack.y >> 16)};
}

template <typename Element>
struct Loader<PackedLines<Element>> {
    static constexpr int PACK = PackedLines<Element>::PACK;
    using Pack = std::conditional_t<std::is_same_v<Element, float>, float4, uint2>;
    const PackedLines<Element> &operand;
    int row, column;
    const Element *next;
    Pack pack;

    __device__ Loader(const PackedLines<Element> &operand, int64_t batch, int64_t first_line,
                      int64_t line_count)
        : operand(operand),
          row(operand.reads_along ? threadIdx.x % 2 * PACK : threadIdx.x / WARP_THREADS),
          column(operand.reads_along ? threadIdx.x / 2 : threadIdx.x % WARP_THREADS * PACK),
          next(operand.data + batch * operand.batch_stride + row * operand.depth_stride +
               // Lines past the last repeat the first, and their sums are dropped.
               (first_line + column < line_count ? first_line + column : 0) * operand.line_stride) {
    }

    __device__ void fetch(int64_t start, int64_t k) {
        pack = start + row < k ? *reinterpret_cast<const Pack *>(next) : Pack{};
        next += STAGE * operand.depth_stride;
    }

    __device__ void put(Panel &panel) const {
        const float4 values = widen_pack(pack, operand.dtype);
        if (!operand.reads_along) {
            reinterpret_cast<float4 &>(panel[row][column]) = values;
            return;
        }
        panel[row][column] = values.x;
        panel[row + 1][column] = values.y;
        panel[row + 2][column] = values.z;
        panel[row + 3][column] = values.w;
    }
};

// A thread's place in the square. Lanes lie in 2 x 2 quads, whose shared loads the hardware merges.
__device__ inline int thread_row() {
    return threadIdx.x / 64 * 4 + (threadIdx.x >> 2 & 2) + (threadIdx.x & 1);
}
__device__ inline int thread_column() {
    return (threadIdx.x >> 2 & 12) + (threadIdx.x >> 1 & 3);
}

// Where in the tile a thread's `i`th row or column lies.
__device__ inline int place_of(int thread, int i) {
    return i / GROUP * (SIDE * GROUP) + thread * GROUP + i % GROUP;
}

__device__ __forceinline__ void multiply_panels(Value (&chains)[SPAN * SPAN], const Panel &a,
                                                const Panel &b) {
#pragma unroll
    for (int p = 0; p < STAGE; p++) {
        Value column[SPAN], row[SPAN];
#pragma unroll
        for (int i = 0; i < SPAN; i++) {
            column[i] = a[p][place_of(thread_row(), i)];
            row[i] = b[p][place_of(thread_column(), i)];
        }
#pragma unroll
        for (int i = 0; i < SPAN * SPAN; i++)
            chains[i] = fma(column[i / SPAN], row[i % SPAN], chains[i]);
    }
}

template <typename Product>
__global__ __launch_bounds__(BLOCK_THREADS, Product::RESIDENT_BLOCKS) void multiply_tile(
    const __grid_constant__ Product product) {
    __shared__ __align__(16) Panel panels[2][2];
    const int64_t across = ceil_div(product.n, TILE), down = ceil_div(product.m, TILE);
    const int64_t batch = blockIdx.x / across / down, top = blockIdx.x / across % down * TILE,
                  left = blockIdx.x % across * TILE;
    Loader<decltype(product.a)> a(product.a, batch, top, product.m);
    Loader<decltype(product.b)> b(product.b, batch, left, product.n);
    a.fetch(0, product.k);
    b.fetch(0, product.k);

    volatile Value totals[SPAN * SPAN] = {}; // seldom touched, so kept out of the registers
    for (int64_t start = 0; start < product.k;) {
        Value chains[SPAN * SPAN] = {};
        for (const int64_t end = min_i64(start + CHAIN, product.k); start < end; start += STAGE) {
            Panel(&pair)[2] = panels[start / STAGE % 2];
            a.put(pair[0]);
            b.put(pair[1]);
            __syncthreads();
            a.fetch(start + STAGE, product.k);
            b.fetch(start + STAGE, product.k);
            multiply_panels(chains, pair[0], pair[1]);
        }
#pragma unroll
        for (int i = 0; i < SPAN * SPAN; i++)
            totals[i] = totals[i] + chains[i];
    }
#pragma unroll 1
    for (int i = 0; i < SPAN * SPAN; i++) {
        const int64_t row = top + place_of(thread_row(), i / SPAN),
                      column = left + place_of(thread_column(), i % SPAN);
        if (row < product.m && column < product.n) product.finish(batch, row, column, totals[i]);
    }
}

template <typename Product>
tn_status multiply_in_chains(const Launch *launch, const Product &product) {
    const int64_t tiles = product.batch * ceil_div(product.m, TILE) * ceil_div(product.n, TILE);
    return launch_kernel(launch, multiply_tile<Product>, tiles, 1, BLOCK_THREADS, product);
}

} // namespace
