// A few 16-bit rows times an int8 weight, which is read once and widened in registers.
//
// The weight's rows lie on the M side of mma.sync, and the input's on the N side. A lane loads 16
// consecutive weights and the inputs that they meet, and gives the tensor core four of each at a
// time. That permutes K in the same way for both, so nothing passes through shared memory but the
// sums of the block's warps, which take turns along K.
#include "backends/cuda/common/access.cuh"
#include "backends/cuda/common/mma_sync.cuh"
#include "backends/cuda/common/widening.cuh"

namespace {

constexpr int WARPS = BLOCK_THREADS / WARP_THREADS;
constexpr int MMA_M = 16, MMA_N = 8, LANES_ALONG_K = 4;
constexpr int STEP = LANES_ALONG_K * PACK_BYTES;
constexpr int STEPS_IN_FLIGHT = 4, TURN = STEPS_IN_FLIGHT * STEP;

// Both 16-bit dtypes hold every int8 exactly.
template <tn_dtype DTYPE>
__device__ uint32_t widen_pair(uint32_t word, int first_byte) {
    const auto pair =
        Pairs<DTYPE>::narrow(widen_int8(word, first_byte), widen_int8(word, first_byte + 1));
    return reinterpret_cast<const uint32_t &>(pair);
}

// A block has BANDS x 16 of the output's columns, and up to GROUPS x 8 rows.
template <tn_dtype DTYPE, int BANDS, int GROUPS>
__global__ __launch_bounds__(BLOCK_THREADS) void multiply(const __grid_constant__ MixedGemm mixed) {
    using Element = std::conditional_t<DTYPE == TN_FLOAT16, half, nv_bfloat16>;
    constexpr int COLUMNS = BANDS * MMA_M, ROWS = GROUPS * MMA_N, LINES = 2 * BANDS;
    const Gemm &gemm = mixed.gemm;
    const int warp = threadIdx.x / WARP_THREADS, line = threadIdx.x % WARP_THREADS / LANES_ALONG_K,
              place = threadIdx.x % LANES_ALONG_K;
    // Blocks that read the same weights run side by side, so that those come from memory once.
    const unsigned down = ceil_div(gemm.m, ROWS);
    const int64_t top = blockIdx.x % down * ROWS, left = int64_t(blockIdx.x / down) * COLUMNS,
                  first = warp * TURN + place * PACK_BYTES;

    // Columns past the last repeat it, and their sums are dropped.
    const char *weights[LINES];
#pragma unroll
    for (int l = 0; l < LINES; l++) {
        weights[l] = gemm.b.data + min_i64(left + l * 8 + line, gemm.n - 1) * gemm.b.column_stride;
        const int64_t ahead = warp * TURN + place * STEP;
        if (ahead < gemm.k) prefetch(weights[l] + ahead);
    }
    wait_for_turn();

    float sums[BANDS][GROUPS][4] = {};
    for (int64_t turn = 0; turn + warp * TURN < gemm.k; turn += WARPS * TURN) {
        uint4 packs[STEPS_IN_FLIGHT][LINES];
#pragma unroll
        for (int i = 0; i < STEPS_IN_FLIGHT * LINES; i++) {
            const int64_t k = turn + first + i / LINES * STEP;
            packs[i / LINES][i % LINES] =
                k < gemm.k ? __ldcs(reinterpret_cast<const uint4 *>(weights[i % LINES] + k))
                           : uint4{};
        }
#pragma unroll
        for (int step = 0; step < STEPS_IN_FLIGHT; step++) {
            const int64_t k = turn + first + step * STEP;
            uint4 inputs[GROUPS][2];
#pragma unroll
            for (int i = 0; i < 2 * GROUPS; i++) {
                const int64_t row = top + i / 2 * MMA_N + line;
                const char *at = gemm.a.data + (row * gemm.a.row_stride + k) * sizeof(uint16_t);
                inputs[i / 2][i % 2] = row < gemm.m && k < gemm.k
                                           ? reinterpret_cast<const uint4 *>(at)[i % 2]
                                           : uint4{};
            }
#pragma unroll
            for (int i = 0; i < 4 * BANDS; i++) {
                const int word = i / BANDS, band = i % BANDS;
                const uint32_t upper = (&packs[step][2 * band].x)[word],
                               lower = (&packs[step][2 * band + 1].x)[word];
                const uint32_t a[] = {widen_pair<DTYPE>(upper, 0), widen_pair<DTYPE>(lower, 0),
                                      widen_pair<DTYPE>(upper, 2), widen_pair<DTYPE>(lower, 2)};
#pragma unroll
                for (int group = 0; group < GROUPS; group++) {
                    const uint32_t *b = &inputs[group][word / 2].x + word % 2 * 2;
                    mma_sync<Element>(sums[band][group], a, b);
                }
            }
        }
    }

    __shared__ float partials[WARPS][ROWS][COLUMNS + 4]; // padded against bank conflicts
#pragma unroll
    for (int i = 0; i < BANDS * GROUPS * 4; i++) {
        const int band = i / 4 / GROUPS, group = i / 4 % GROUPS;
        partials[warp][group * MMA_N + place * 2 + i % 2][band * MMA_M + i / 2 % 2 * 8 + line] =
            sums[band][group][i % 4];
    }
    __syncthreads();
    for (int cell = threadIdx.x; cell < ROWS * COLUMNS; cell += BLOCK_THREADS) {
        const int64_t row = top + cell / COLUMNS, column = left + cell % COLUMNS;
        float total = 0;
        for (const auto &partial : partials)
            total += partial[cell / COLUMNS][cell % COLUMNS];
        if (row < gemm.m && column < gemm.n)
            store_value(gemm.output + (row * gemm.n + column) * sizeof(uint16_t), DTYPE,
                        mixed_epilogue(mixed, 0, row, column, total));
    }
}

template <tn_dtype DTYPE, int BANDS, int GROUPS>
tn_status launch_tiles(const Launch *launch, const MixedGemm &mixed) {
    const Gemm &gemm = mixed.gemm;
    return launch_early(launch, multiply<DTYPE, BANDS, GROUPS>,
                        ceil_div(gemm.m, GROUPS * MMA_N) * ceil_div(gemm.n, BANDS * MMA_M), 1,
                        BLOCK_THREADS, mixed);
}

// A block reads its rows of the input in full, so with more rows it takes more columns too.
template <tn_dtype DTYPE>
tn_status launch_dtype(const Launch *launch, const MixedGemm &mixed) {
    const int64_t rows = mixed.gemm.m;
    return (rows <= MMA_N       ? launch_tiles<DTYPE, 1, 1>
            : rows <= 2 * MMA_N ? launch_tiles<DTYPE, 2, 2>
                                : launch_tiles<DTYPE, 2, 4>)(launch, mixed);
}

} // namespace

bool suits_int8_weights(const Launch *launch, const void *problem) {
    const Gemm &gemm = static_cast<const MixedGemm *>(problem)->gemm;
    const Matrix &a = gemm.a, &b = gemm.b;
    return has_tf32_and_bfloat16(launch) && is_16_bit_float(a.dtype) && b.dtype == TN_INT8 &&
           a.column_stride == 1 && b.row_stride == 1 && is_aligned(a.data) && is_aligned(b.data) &&
           (a.row_stride * sizeof(uint16_t) | b.column_stride | gemm.k) % PACK_BYTES == 0;
}

tn_status cuda_int8_weights(Launch *launch, const void *problem) {
    const MixedGemm &mixed = *static_cast<const MixedGemm *>(problem);
    launch->math = "tensor_core";
    return (mixed.gemm.a.dtype == TN_FLOAT16 ? launch_dtype<TN_FLOAT16>
                                             : launch_dtype<TN_BFLOAT16>)(launch, mixed);
}
