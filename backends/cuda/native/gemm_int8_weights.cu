// A few 16-bit rows times an int8 weight, which is read once and widened in registers.
//
// The weight's rows lie on the M side of mma.sync, and the input's on the N side. A lane loads 16
// consecutive weights and the inputs that they meet, and gives the tensor core four of each at a
// time. That permutes K in the same way for both, so nothing passes through shared memory but the
// sums of the block's warps, which take turns along K.
#include "backends/cuda/common/access.cuh"
#include "backends/cuda/common/widening.cuh"

namespace {

constexpr int WARPS = BLOCK_THREADS / WARP_THREADS;
constexpr int MMA_M = 16, MMA_N = 8, LANES_ALONG_K = 4;
constexpr int STEP = LANES_ALONG_K * PACK_BYTES;
constexpr int STEPS_IN_FLIGHT = 4, TURN = STEPS_IN_FLIGHT * STEP;

template <tn_dtype DTYPE>
__device__ void mma(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#if __CUDA_ARCH__ >= 800
    if constexpr (DTYPE == TN_FLOAT16)
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
    else
        asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
    __trap(); // the registry offers this kernel to no older build
#endif
}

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
    constexpr int COLUMNS = BANDS * MMA_M, ROWS = GROUPS * MMA_N, LINES = 2 * BANDS;
    const Gemm &gemm = mixed.gemm;
    const int warp = threadIdx.x / WARP_THREADS, line = threadIdx.x % WARP_THREADS / LANES_ALONG_K,
              place = threadIdx.x % LANES_ALONG_K;
    const int64_t left = int64_t(blockIdx.x) * COLUMNS, first = warp * TURN + place * PACK_BYTES;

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
                const int row = i / 2 * MMA_N + line;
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
                    mma<DTYPE>(sums[band][group], a, b[0], b[1]);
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
    for (int cell = threadIdx.x; cell < gemm.m * COLUMNS; cell += BLOCK_THREADS) {
        const int64_t row = cell / COLUMNS, column = left + cell % COLUMNS;
        float total = 0;
        for (const auto &partial : partials)
            total += partial[row][cell % COLUMNS];
        if (column < gemm.n)
            store_value(gemm.output + (row * gemm.n + column) * sizeof(uint16_t), DTYPE,
                        mixed_epilogue(mixed, 0, row, column, total));
    }
}

// Every block reads all the input, so with more rows it takes more columns too.
template <tn_dtype DTYPE>
tn_status launch_dtype(const Launch *launch, const MixedGemm &mixed) {
    const bool has_one_group = mixed.gemm.m <= MMA_N;
    return launch_early(
        launch, has_one_group ? multiply<DTYPE, 1, 1> : multiply<DTYPE, 2, MOST_MIXED_ROWS / MMA_N>,
        ceil_div(mixed.gemm.n, has_one_group ? MMA_M : 2 * MMA_M), 1, BLOCK_THREADS, mixed);
}

// The driver may run a build for sm_75 on a later GPU.
bool is_built_for_mma(const Launch *launch) {
    bool is_built = false;
    for (const int architecture : {__CUDA_ARCH_LIST__})
        is_built |=
            architecture >= 800 && architecture <= 10 * launch->hardware->compute_capability;
    return is_built;
}

} // namespace

bool suits_int8_weights(const Launch *launch, const void *problem) {
    const Gemm &gemm = static_cast<const MixedGemm *>(problem)->gemm;
    const Matrix &a = gemm.a, &b = gemm.b;
    return is_built_for_mma(launch) && is_16_bit_float(a.dtype) && b.dtype == TN_INT8 &&
           a.column_stride == 1 && b.row_stride == 1 && is_aligned(a.data) && is_aligned(b.data) &&
           (a.row_stride * sizeof(uint16_t) | b.column_stride | gemm.k) % PACK_BYTES == 0;
}

tn_status cuda_int8_weights(Launch *launch, const void *problem) {
    const MixedGemm &mixed = *static_cast<const MixedGemm *>(problem);
    launch->math = "tensor_core";
    return (mixed.gemm.a.dtype == TN_FLOAT16 ? launch_dtype<TN_FLOAT16>
                                             : launch_dtype<TN_BFLOAT16>)(launch, mixed);
}
