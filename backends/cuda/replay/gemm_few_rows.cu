// Chains of multiply-adds for a few rows times a large b, whose reading is most of the work. It
// serves the portable profile, and `mixed_linear`, since b stays in its own dtype until it is used.
//
// A block runs one chain for 64 columns. It brings b to shared memory in coalesced packs, and each
// thread then walks along K. Blocks are small, so that some compute while others wait for memory.
#include "backends/cuda/common/grid.cuh"
#include "backends/cuda/common/widening.cuh"
#include "backends/cuda/replay/chain_sums.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <type_traits>

namespace {

constexpr int TILE_ROWS = 32, TILE_COLUMNS = 64, CACHE_LINE_BYTES = 128;

template <typename Element>
constexpr int PACK = PACK_BYTES / sizeof(Element);

// How much of a chain is in shared memory at once.
template <typename Element>
constexpr int PIECE = sizeof(Element) == 4 ? 64 : 128;

__device__ int thread_in_block() {
    return threadIdx.y * blockDim.x + threadIdx.x;
}

// A block's part of b, as lines along its dense dim.
template <typename Element>
struct Lines {
    const Element *data;
    int64_t stride;
    int count, length;
};

template <typename Element>
__device__ Lines<Element> lines_of(const Gemm &gemm, int64_t batch, int64_t start, int depth,
                                   int64_t left) {
    const Element *data =
        reinterpret_cast<const Element *>(gemm.b.data) + matrix_offset(&gemm.b, batch, start, left);
    const int ks = int(min_i64(gemm.k - start, depth)),
              columns = int(min_i64(gemm.n - left, TILE_COLUMNS));
    if (is_row_major(&gemm.b, gemm.n)) return {data, gemm.b.row_stride, ks, columns};
    return {data, gemm.b.column_stride, columns, ks};
}

template <typename Element>
__device__ void prefetch_lines(const Lines<Element> &lines) {
    for (int line = thread_in_block(); line < lines.count; line += blockDim.x * blockDim.y)
        for (int i = 0; i < lines.length; i += CACHE_LINE_BYTES / sizeof(Element))
            prefetch(lines.data + line * lines.stride + i);
}

// Fills the first LENGTH elements of each of the tile's lines. What lies outside b reads as zero.
template <int LENGTH, typename Element, int COUNT, int PITCH>
__device__ void request_tile(Element (&tile)[COUNT][PITCH], const Lines<Element> &lines) {
    constexpr int PACKS = LENGTH / PACK<Element>;
    const bool is_packed =
        (uintptr_t(lines.data) | lines.stride * sizeof(Element)) % PACK_BYTES == 0;
    for (int pack = thread_in_block(); pack < COUNT * PACKS; pack += blockDim.x * blockDim.y) {
        const int line = pack / PACKS, first = pack % PACKS * PACK<Element>;
        const int inside = line < lines.count ? lines.length - first : 0;
        const Element *source = lines.data + line * lines.stride + first;
        if (is_packed && inside >= PACK<Element>) {
            __pipeline_memcpy_async(&tile[line][first], source, PACK_BYTES);
            continue;
        }
#pragma unroll
        for (int i = 0; i < PACK<Element>; i++)
            tile[line][first + i] = i < inside ? source[i] : Element(0.0F);
    }
    __pipeline_commit();
}

// A piece of b in shared memory, laid out as b is.
template <typename Element>
union WeightTile {
    Element by_k[PIECE<Element>][TILE_COLUMNS];
    // The padding spreads the columns over the banks.
    alignas(PACK_BYTES) Element by_column[TILE_COLUMNS][PIECE<Element> + PACK<Element>];

    __device__ void read(float (&weights)[PACK<Element>], bool is_by_k, int k, int column) const {
        if (is_by_k) {
#pragma unroll
            for (int i = 0; i < PACK<Element>; i++)
                weights[i] = float(by_k[k + i][column]);
            return;
        }
        const uint4 pack = reinterpret_cast<const uint4 &>(by_column[column][k]);
#pragma unroll
        for (int i = 0; i < PACK<Element>; i++) {
            if constexpr (std::is_same_v<Element, int8_t>)
                weights[i] = widen_int8((&pack.x)[i / 4], i % 4);
            else
                weights[i] = float(reinterpret_cast<const Element *>(&pack)[i]);
        }
    }
};

// The ACROSS threads that share these rows of a widen a piece of each. Past the end of K it reads
// as zero. Rows past the last repeat it, and their sums are dropped.
template <typename Input, int ROWS, int ACROSS, int DEPTH>
__device__ void widen_rows(float (*inputs)[DEPTH], const Gemm &gemm, int64_t batch, int64_t top,
                           int64_t start) {
    constexpr int RUNS = DEPTH / ACROSS;
    const Input *data = reinterpret_cast<const Input *>(gemm.a.data);
    Input elements[ROWS * RUNS];
#pragma unroll
    for (int i = 0; i < ROWS * RUNS; i++) {
        const int64_t row = top + i / RUNS, k = start + i % RUNS * ACROSS + threadIdx.x;
        elements[i] =
            data[matrix_offset(&gemm.a, batch, min_i64(row, gemm.m - 1), min_i64(k, gemm.k - 1))];
    }
#pragma unroll
    for (int i = 0; i < ROWS * RUNS; i++) {
        const int k = i % RUNS * ACROSS + threadIdx.x;
        inputs[i / RUNS][k] = start + k < gemm.k ? float(elements[i]) : 0;
    }
}

// Each thread has ROWS x COLUMNS chains.
template <typename Element, int ROWS, int COLUMNS>
__global__ __launch_bounds__(BLOCK_THREADS) void run_chains(const __grid_constant__ ChainSums job) {
    constexpr int DEPTH = PIECE<Element>, ACROSS = TILE_COLUMNS / COLUMNS;
    __shared__ WeightTile<Element> tile;
    extern __shared__ float4 input_packs[];
    const auto inputs = reinterpret_cast<float(*)[DEPTH]>(input_packs) + threadIdx.y * ROWS;
    const Gemm &gemm = job.mixed.gemm;
    const unsigned chains = job.chains, across = ceil_div(gemm.n, TILE_COLUMNS);
    const int64_t chain = blockIdx.x % chains, batch = blockIdx.x / chains / across,
                  left = int64_t(blockIdx.x / chains % across) * TILE_COLUMNS,
                  top = blockIdx.y * TILE_ROWS + threadIdx.y * ROWS;
    const bool is_by_k = is_row_major(&gemm.b, gemm.n);
    prefetch_lines(lines_of<Element>(gemm, batch, chain * CHAIN, CHAIN, left));
    wait_for_turn();

    float sums[ROWS][COLUMNS] = {};
    const int64_t end = min_i64((chain + 1) * CHAIN, gemm.k);
    for (int64_t start = chain * CHAIN; start < end; start += DEPTH) {
        const Lines<Element> lines = lines_of<Element>(gemm, batch, start, DEPTH, left);
        if (is_by_k)
            request_tile<TILE_COLUMNS>(tile.by_k, lines);
        else
            request_tile<DEPTH>(tile.by_column, lines);
        if (gemm.a.dtype == TN_FLOAT32)
            widen_rows<float, ROWS, ACROSS>(inputs, gemm, batch, top, start);
        else if (gemm.a.dtype == TN_FLOAT16)
            widen_rows<half, ROWS, ACROSS>(inputs, gemm, batch, top, start);
        else
            widen_rows<nv_bfloat16, ROWS, ACROSS>(inputs, gemm, batch, top, start);
        __pipeline_wait_prior(0);
        __syncthreads();
#pragma unroll 2
        for (int k = 0; k < DEPTH; k += PACK<Element>) {
            float weights[COLUMNS][PACK<Element>];
#pragma unroll
            for (int c = 0; c < COLUMNS; c++)
                tile.read(weights[c], is_by_k, k, c * ACROSS + threadIdx.x);
#pragma unroll
            for (int i = 0; i < PACK<Element>; i++)
#pragma unroll
                for (int s = 0; s < ROWS * COLUMNS; s++) {
                    const int r = s / COLUMNS, c = s % COLUMNS;
                    sums[r][c] = fma(inputs[r][k + i], weights[c][i], sums[r][c]);
                }
        }
        __syncthreads();
    }
#pragma unroll
    for (int s = 0; s < ROWS * COLUMNS; s++) {
        const int r = s / COLUMNS, c = s % COLUMNS;
        const int64_t row = top + r, column = left + c * ACROSS + threadIdx.x;
        if (row < gemm.m && column < gemm.n)
            job.sums[chain * job.outputs + (batch * gemm.m + row) * gemm.n + column] = sums[r][c];
    }
}

template <typename Element, int ROWS, int COLUMNS>
tn_status launch_chains(const Launch *launch, const ChainSums &job) {
    const Gemm &gemm = job.mixed.gemm;
    const dim3 block(TILE_COLUMNS / COLUMNS, ceil_div(min_i64(gemm.m, TILE_ROWS), ROWS));
    return launch_early(launch, run_chains<Element, ROWS, COLUMNS>,
                        gemm.batch * ceil_div(gemm.n, TILE_COLUMNS) * job.chains,
                        ceil_div(gemm.m, TILE_ROWS), block, job,
                        block.y * ROWS * PIECE<Element> * sizeof(float));
}

template <typename Element>
tn_status launch_for_weight(const Launch *launch, const ChainSums &job) {
    return job.mixed.gemm.m <= 2 ? launch_chains<Element, 1, 1>(launch, job)
                                 : launch_chains<Element, 4, 2>(launch, job);
}

} // namespace

tn_status cuda_mixed_chains(Launch *launch, const void *problem) {
    ChainSums job;
    TRY(reserve_chain_sums_float32(launch, &job, static_cast<const MixedGemm *>(problem)));
    const tn_dtype weight = job.mixed.gemm.b.dtype;
    TRY((weight == TN_INT8      ? launch_for_weight<int8_t>
         : weight == TN_FLOAT32 ? launch_for_weight<float>
         : weight == TN_FLOAT16 ? launch_for_weight<half>
                                : launch_for_weight<nv_bfloat16>)(launch, job));
    return add_chain_sums_float32(launch, &job);
}

tn_status cuda_few_row_chains(Launch *launch, const void *problem) {
    const MixedGemm mixed = {*static_cast<const Gemm *>(problem), {}};
    return cuda_mixed_chains(launch, &mixed);
}
