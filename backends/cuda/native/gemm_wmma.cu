// Our own tensor-core GEMM, for float16, bfloat16 and TF32. Every sum is one chain from k = 0, so
// it is also the invariant profile's matmul on GPUs other than Hopper.
//
// A block of eight warps owns a 128 x 256 tile of the output: with a smaller one, the cache could
// not feed the tensor cores. Slices of a and b pass through a ring of shared-memory stages, and
// half a slice at a time through two sets of registers, so that loading and multiplying overlap.
#include "backends/cuda/common/grid.cuh"
#include "backends/cuda/native/wmma_fragments.cuh"
#include "ops/gemm/invariant_formulas.h"

#include <cuda/std/type_traits>
#include <cuda_bf16.h>
#include <cuda_pipeline.h>
#include <type_traits>

namespace {

#if __CUDA_ARCH__ >= 800
using Tf32 = wmma::precision::tf32;
#else
// Older GPUs' headers do not declare TF32, and their builds leave its and bfloat16's parts unused.
using Tf32 = void;
#pragma nv_diag_suppress declared_but_not_referenced
#endif

constexpr int TILE_ROWS = 128, TILE_COLUMNS = 256, WARP_TILE = 64, FRAGMENT = 16;
constexpr int FRAGMENTS = WARP_TILE / FRAGMENT;
constexpr int WARPS_ACROSS = TILE_COLUMNS / WARP_TILE;
constexpr int THREADS = TILE_ROWS / WARP_TILE * WARPS_ACROSS * WARP_THREADS;
constexpr int SLICE_BYTES = 64; // of k
constexpr int BAND_TILES = 8;   // blocks run down bands this tall, so that they share operands
constexpr int MOST_STAGES = 4;

struct WmmaJob {
    Gemm gemm;
    int stages; // two, where the GPU has no room for MOST_STAGES
};

template <typename Element>
struct Format {
    static constexpr bool IS_TF32 = std::is_same_v<Element, float>;
    static constexpr int DEPTH = IS_TF32 ? 8 : 16;
    static constexpr int SLICE = SLICE_BYTES / sizeof(Element);
    static_assert(SLICE == 2 * DEPTH);
};

// An operand as lines of k elements: a's rows, or b's columns.
template <typename Element>
struct WmmaOperand {
    const Element *data;
    int64_t count, depth; // how many lines are left from `data` on, and how long they are
    int64_t leading;
    bool aligned;
};

// A slice in shared memory, laid out as its operand is. Padding spreads the rows over the banks.
template <typename Element, int TILE, bool K_IS_DENSE>
struct Slice {
    static constexpr int PACK = PACK_BYTES / sizeof(Element);
    static constexpr int ROWS = K_IS_DENSE ? TILE : Format<Element>::SLICE;
    static constexpr int COLUMNS = K_IS_DENSE ? Format<Element>::SLICE : TILE;
    static constexpr int PITCH = COLUMNS + (K_IS_DENSE ? PACK : 8);
    static constexpr int ROWS_AT_ONCE = THREADS / (COLUMNS / PACK);
    alignas(32) Element elements[ROWS][PITCH];

    __device__ const Element *at(int line, int depth) const {
        return K_IS_DENSE ? &elements[line][depth] : &elements[depth][line];
    }

    // Whatever lies outside the operand reads as zero.
    __device__ __forceinline__ void fill(const WmmaOperand<Element> &lines, int64_t start,
                                         bool is_inside) {
        const int top = threadIdx.x / (COLUMNS / PACK),
                  column = threadIdx.x % (COLUMNS / PACK) * PACK;
        const Element *source = lines.data + (K_IS_DENSE ? start : start * lines.leading) +
                                top * lines.leading + column;
        const int64_t rows = K_IS_DENSE ? lines.count : lines.depth - start,
                      columns = K_IS_DENSE ? lines.depth - start : lines.count;
        if (is_inside || (lines.aligned && rows >= ROWS && columns >= COLUMNS)) {
#pragma unroll
            for (int row = 0; row < ROWS; row += ROWS_AT_ONCE)
                __pipeline_memcpy_async(&elements[top + row][column], source + row * lines.leading,
                                        PACK_BYTES);
            return;
        }
#pragma unroll 1
        for (int row = top; row < ROWS; row += ROWS_AT_ONCE, source += ROWS_AT_ONCE * lines.leading)
            for (int i = 0; i < PACK; i++)
                elements[row][column + i] =
                    row < rows && column + i < columns ? source[i] : Element(0.0F);
    }
};

template <typename Element, bool A_ROW_MAJOR, bool B_ROW_MAJOR>
struct PipelineStage {
    Slice<Element, TILE_ROWS, A_ROW_MAJOR> a;
    Slice<Element, TILE_COLUMNS, !B_ROW_MAJOR> b;
};

template <typename Element, bool K_IS_DENSE>
__device__ WmmaOperand<Element> lines_from(const Matrix &matrix, int64_t batch, int64_t first,
                                           int64_t count, int64_t depth, int64_t line_stride,
                                           int64_t depth_stride) {
    const Element *data = reinterpret_cast<const Element *>(matrix.data) +
                          batch * matrix.batch_stride + first * line_stride;
    const int64_t leading = K_IS_DENSE ? line_stride : depth_stride;
    return {data, count - first, depth, leading,
            (uintptr_t(data) | leading * sizeof(Element)) % PACK_BYTES == 0};
}

struct Corner {
    int64_t batch, row, column;
};

__device__ Corner corner_of_block(const Gemm &gemm) {
    const unsigned down = ceil_div(gemm.m, TILE_ROWS), across = ceil_div(gemm.n, TILE_COLUMNS);
    const unsigned tile = blockIdx.x % (down * across);
    const unsigned band_top = tile / (BAND_TILES * across) * BAND_TILES,
                   in_band = tile - band_top * across;
    const unsigned height = min(down - band_top, BAND_TILES);
    return {blockIdx.x / (down * across), int64_t(band_top + in_band % height) * TILE_ROWS,
            int64_t(in_band / height) * TILE_COLUMNS};
}

// What a warp multiplies in one step.
template <typename Element, bool A_ROW_MAJOR, bool B_ROW_MAJOR>
struct Factors {
    template <typename Use, bool ROW_MAJOR>
    using Fragment =
        wmma::fragment<Use, FRAGMENT, FRAGMENT, Format<Element>::DEPTH,
                       std::conditional_t<Format<Element>::IS_TF32, Tf32, Element>,
                       std::conditional_t<ROW_MAJOR, wmma::row_major, wmma::col_major>>;
    Fragment<wmma::matrix_a, A_ROW_MAJOR> a[FRAGMENTS];
    Fragment<wmma::matrix_b, B_ROW_MAJOR> b[FRAGMENTS];

    // The hardware truncates to TF32, which is what `mma` wants. A matmul rounds first.
    template <typename Target, typename Source>
    __device__ static void load_one(Target &fragment, const Source &slice, int line, int depth,
                                    bool rounds) {
        load_from_shared(fragment, slice.at(line, depth), Source::PITCH);
        if constexpr (Format<Element>::IS_TF32) {
            if (rounds)
                for (int i = 0; i < fragment.num_elements; i++)
                    fragment.x[i] = round_to_tf32(fragment.x[i]);
        }
    }

    __device__ void load(const PipelineStage<Element, A_ROW_MAJOR, B_ROW_MAJOR> &stage, int top,
                         int left, int depth, bool rounds) {
#pragma unroll
        for (int i = 0; i < FRAGMENTS; i++) {
            load_one(a[i], stage.a, top + i * FRAGMENT, depth, rounds);
            load_one(b[i], stage.b, left + i * FRAGMENT, depth, rounds);
        }
    }
};

// One warp's sums. A fragment's layout is opaque, so they enter and leave through shared memory.
template <typename Element>
struct WarpSums {
    static constexpr int DEPTH = Format<Element>::DEPTH;
    wmma::fragment<wmma::accumulator, FRAGMENT, FRAGMENT, DEPTH, float> sums[FRAGMENTS][FRAGMENTS];

    template <typename Visit>
    __device__ static void for_each_cell(const Gemm &gemm, Corner corner, int i, int j,
                                         Visit visit) {
#pragma unroll 1
        for (int cell = threadIdx.x % WARP_THREADS; cell < FRAGMENT * FRAGMENT;
             cell += WARP_THREADS) {
            const int64_t row = corner.row + i * FRAGMENT + cell / FRAGMENT,
                          column = corner.column + j * FRAGMENT + cell % FRAGMENT;
            visit(cell, row, column, row < gemm.m && column < gemm.n);
        }
        __syncwarp();
    }

    __device__ void start(const Gemm &gemm, Corner corner, float *cells) {
#pragma unroll
        for (int f = 0; f < FRAGMENTS * FRAGMENTS; f++) {
            const int i = f / FRAGMENTS, j = f % FRAGMENTS;
            wmma::fill_fragment(sums[i][j], 0.0F);
            if (!gemm.is_mma) continue;
            for_each_cell(
                gemm, corner, i, j, [&](int cell, int64_t row, int64_t column, bool inside) {
                    cells[cell] =
                        inside ? reinterpret_cast<const float *>(gemm.addend.data)[matrix_offset(
                                     &gemm.addend, corner.batch, row, column)]
                               : 0;
                });
            wmma::load_matrix_sync(sums[i][j], cells, FRAGMENT, wmma::mem_row_major);
            __syncwarp();
        }
    }

    template <bool A_ROW_MAJOR, bool B_ROW_MAJOR>
    __device__ void add(const Factors<Element, A_ROW_MAJOR, B_ROW_MAJOR> &factors) {
#pragma unroll
        for (int f = 0; f < FRAGMENTS * FRAGMENTS; f++) {
            const int i = f / FRAGMENTS, j = f % FRAGMENTS;
            wmma::mma_sync(sums[i][j], factors.a[i], factors.b[j], sums[i][j]);
        }
    }

    // The usual case: no addend, and a lane's half of a row goes out in packs.
    __device__ static void store_packs(const Gemm &gemm, Corner corner, const float *cells) {
        constexpr int HALF = FRAGMENT / 2;
        uint4 packs[HALF * sizeof(Element) / PACK_BYTES];
        const int lane = threadIdx.x % WARP_THREADS;
        for (int i = 0; i < HALF; i++)
            reinterpret_cast<Element *>(packs)[i] =
                Element(invariant_scaling(cells[lane * HALF + i], float(gemm.alpha)));
        const int64_t row = corner.batch * gemm.m + corner.row + lane / 2;
        char *at = gemm.output + (row * gemm.n + corner.column + lane % 2 * HALF) * sizeof(Element);
        for (int p = 0; p < COUNT_OF(packs); p++)
            reinterpret_cast<uint4 *>(at)[p] = packs[p];
        __syncwarp();
    }

    __device__ void finish(const Gemm &gemm, Corner corner, float *cells) const {
        const float alpha = float(gemm.alpha), beta = float(gemm.beta);
        const bool is_plain = !gemm.is_mma && !gemm.addend.data &&
                              corner.row + WARP_TILE <= gemm.m &&
                              corner.column + WARP_TILE <= gemm.n &&
                              (uintptr_t(gemm.output) | gemm.n * sizeof(Element)) % PACK_BYTES == 0;
#pragma unroll
        for (int f = 0; f < FRAGMENTS * FRAGMENTS; f++) {
            const int i = f / FRAGMENTS, j = f % FRAGMENTS;
            wmma::store_matrix_sync(cells, sums[i][j], FRAGMENT, wmma::mem_row_major);
            __syncwarp();
            if (is_plain) {
                store_packs(gemm,
                            {corner.batch, corner.row + i * FRAGMENT, corner.column + j * FRAGMENT},
                            cells);
                continue;
            }
            for_each_cell(
                gemm, corner, i, j, [&](int cell, int64_t row, int64_t column, bool inside) {
                    if (!inside) return;
                    const int64_t at = (corner.batch * gemm.m + row) * gemm.n + column;
                    if (gemm.is_mma) {
                        reinterpret_cast<float *>(gemm.output)[at] =
                            invariant_scaling(cells[cell], 1);
                        return;
                    }
                    const Element *addend = reinterpret_cast<const Element *>(gemm.addend.data);
                    reinterpret_cast<Element *>(gemm.output)[at] = Element(
                        addend ? invariant_epilogue(cells[cell], alpha,
                                                    float(addend[matrix_offset(
                                                        &gemm.addend, corner.batch, row, column)]),
                                                    beta)
                               : invariant_scaling(cells[cell], alpha));
                });
        }
    }
};

template <typename Element, bool A_ROW_MAJOR, bool B_ROW_MAJOR>
__device__ void multiply_tile(const Gemm &gemm, int stage_count) {
    extern __shared__ __align__(128) char shared[];
    auto *stages = reinterpret_cast<PipelineStage<Element, A_ROW_MAJOR, B_ROW_MAJOR> *>(shared);
    constexpr int SLICE = Format<Element>::SLICE;
    const int warp = threadIdx.x / WARP_THREADS;
    const int top = warp / WARPS_ACROSS * WARP_TILE, left = warp % WARPS_ACROSS * WARP_TILE;
    const Corner tile = corner_of_block(gemm),
                 own = {tile.batch, tile.row + top, tile.column + left};
    const auto a = lines_from<Element, A_ROW_MAJOR>(gemm.a, tile.batch, tile.row, gemm.m, gemm.k,
                                                    gemm.a.row_stride, gemm.a.column_stride);
    const auto b = lines_from<Element, !B_ROW_MAJOR>(
        gemm.b, tile.batch, tile.column, gemm.n, gemm.k, gemm.b.column_stride, gemm.b.row_stride);
    const auto request = [&](int stage, int64_t start, bool is_inside) {
        if (is_inside || start < gemm.k) {
            stages[stage].a.fill(a, start, is_inside);
            stages[stage].b.fill(b, start, is_inside);
        }
        __pipeline_commit();
    };

    float *cells = reinterpret_cast<float *>(shared) + warp * FRAGMENT * FRAGMENT;
    WarpSums<Element> sums;
    sums.start(gemm, own, cells);
    __syncthreads();

    for (int stage = 0; stage < stage_count; stage++)
        request(stage, stage * SLICE, false);
    __pipeline_wait_prior(stage_count - 1);
    __syncthreads();
    Factors<Element, A_ROW_MAJOR, B_ROW_MAJOR> first, second;
    first.load(stages[0], top, left, 0, !gemm.is_mma);
    int current = 0;
    int64_t start = 0;
    const auto multiply_slice = [&](auto is_inside) {
        const int ring = is_inside ? MOST_STAGES : stage_count,
                  next = current + 1 == ring ? 0 : current + 1;
        second.load(stages[current], top, left, SLICE / 2, !gemm.is_mma);
        sums.add(first);
        if (ring == MOST_STAGES)
            __pipeline_wait_prior(MOST_STAGES - 2);
        else
            __pipeline_wait_prior(0);
        __syncthreads(); // the next stage is whole, and nobody still reads the current one
        first.load(stages[next], top, left, 0, !gemm.is_mma);
        request(current, start + ring * SLICE, is_inside);
        sums.add(second);
        current = next;
        start += SLICE;
    };
    // Away from all edges the loop has no branches, so its copies can lie among its
    // multiplications.
    if (stage_count == MOST_STAGES && a.aligned && b.aligned && a.count >= TILE_ROWS &&
        b.count >= TILE_COLUMNS)
        while (start + (MOST_STAGES + 1) * SLICE <= gemm.k)
            multiply_slice(cuda::std::true_type());
    while (start < gemm.k)
        multiply_slice(cuda::std::false_type());
    __syncthreads();
    sums.finish(gemm, own, cells);
}

template <typename Element, bool A_ROW_MAJOR, bool B_ROW_MAJOR>
__global__ void __launch_bounds__(THREADS, 1) multiply(const __grid_constant__ WmmaJob job) {
#ifdef __CUDA_ARCH__
    // In older builds the others are refused before the launch.
    if constexpr (__CUDA_ARCH__ >= 800 || std::is_same_v<Element, half>)
        multiply_tile<Element, A_ROW_MAJOR, B_ROW_MAJOR>(job.gemm, job.stages);
#endif
}

template <typename Element, bool A_ROW_MAJOR, bool B_ROW_MAJOR>
tn_status launch_layouts(const Launch *launch, const Gemm &gemm, int stages) {
    constexpr int STAGE_BYTES = sizeof(PipelineStage<Element, A_ROW_MAJOR, B_ROW_MAJOR>);
    const auto kernel = multiply<Element, A_ROW_MAJOR, B_ROW_MAJOR>;
    int built_for;
    TRY(capability_built_for(&built_for, kernel));
    if (built_for < 80 && !std::is_same_v<Element, half>)
        return FAIL(TN_ERROR_UNSUPPORTED,
                    "WMMA in TF32 or bfloat16 needs a build for sm_80 or later, not for sm_%d",
                    built_for);
    TRY(allow_shared_bytes(kernel, stages * STAGE_BYTES));
    return launch_kernel(launch, kernel,
                         gemm.batch * ceil_div(gemm.m, TILE_ROWS) * ceil_div(gemm.n, TILE_COLUMNS),
                         1, THREADS, WmmaJob{gemm, stages}, stages * STAGE_BYTES);
}

template <typename Element>
tn_status launch_format(const Launch *launch, const Gemm &gemm, int stages) {
    const bool b_row_major = is_row_major(&gemm.b, gemm.n);
    if (is_row_major(&gemm.a, gemm.k))
        return (b_row_major ? launch_layouts<Element, true, true>
                            : launch_layouts<Element, true, false>)(launch, gemm, stages);
    return (b_row_major ? launch_layouts<Element, false, true>
                        : launch_layouts<Element, false, false>)(launch, gemm, stages);
}

tn_status launch_stages(Launch *launch, const void *problem, int stages) {
    const Gemm &gemm = *static_cast<const Gemm *>(problem);
    TRY(require_gemm_dtypes(&gemm, gemm.is_mma ? TN_FLOAT32 : gemm.a.dtype, "the WMMA kernel"));
    launch->math = gemm.a.dtype == TN_FLOAT32 ? "tf32" : "tensor_core";
    if (gemm.a.dtype == TN_FLOAT32) return launch_format<float>(launch, gemm, stages);
    return gemm.a.dtype == TN_FLOAT16 ? launch_format<half>(launch, gemm, stages)
                                      : launch_format<nv_bfloat16>(launch, gemm, stages);
}

} // namespace

// sm_80 and sm_90 have the shared memory for it; sm_75, sm_86 and sm_89 do not.
bool has_room_for_four_stages(const Launch *launch) {
    constexpr int LARGEST_STAGE_BYTES = sizeof(PipelineStage<half, true, false>);
    int room = 0; // if the query fails, the launch that follows reports it
    cudaDeviceGetAttribute(&room, cudaDevAttrMaxSharedMemoryPerBlockOptin, launch->device_index);
    return room >= MOST_STAGES * LARGEST_STAGE_BYTES;
}

tn_status wmma_gemm_four_stages(Launch *launch, const void *problem) {
    return launch_stages(launch, problem, MOST_STAGES);
}

tn_status wmma_gemm_two_stages(Launch *launch, const void *problem) {
    return launch_stages(launch, problem, 2);
}
