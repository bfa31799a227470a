// Attention's gradients with mma.sync, for the other GPUs from sm_80 on. Each warp takes 16 rows.
#include "backends/cuda/attention/gradient_kernels.cuh"

namespace {

template <typename Format>
struct MmaCore {
    using Element = Format;
    static constexpr int MOST_PANELS = 2;
    static constexpr int SIDE = 16; // of the squares that one ldmatrix reads

    // A square's four quarters, down and then across.
    template <bool TRANSPOSES>
    __device__ static void load_down(uint32_t (&words)[4], const char *panel, int top, int left) {
        const int lane = threadIdx.x % WARP_THREADS;
        hopper::load_matrices<TRANSPOSES>(
            words, panel + hopper::swizzled(top + lane % 16, 2 * (left + lane / 16 * 8)));
    }

    __device__ static void publish_tiles() {}
    __device__ static void begin() {}

    // products = a @ b^T
    template <int PANELS>
    __device__ static void multiply_rows(Fragment &products, const char *a, const char *b) {
        for (float &product : products)
            product = 0;
#pragma unroll 1
        for (int k = 0; k < PANELS * PANEL_COLUMNS; k += SIDE) {
            const int offset = k / PANEL_COLUMNS * PANEL_BYTES, left = k % PANEL_COLUMNS;
            uint32_t rows[4], columns[4];
            load_down<false>(rows, a + offset, threadIdx.x / WARP_THREADS * SIDE, left);
#pragma unroll
            for (int n = 0; n < GRADIENT_TILE; n += SIDE) {
                load_down<false>(columns, b + offset, n, left);
                const uint32_t upper[] = {columns[0], columns[2]},
                               lower[] = {columns[1], columns[3]};
                mma_sync<Element>(products + n / 2, rows, upper);
                mma_sync<Element>(products + n / 2 + 4, rows, lower);
            }
        }
    }

    // sums += factors @ panel
    __device__ static void add_product(Fragment &sums, const PackedFragment &factors,
                                       const char *panel) {
#pragma unroll
        for (int k = 0; k < GRADIENT_TILE; k += SIDE)
#pragma unroll
            for (int n = 0; n < PANEL_COLUMNS; n += SIDE) {
                uint32_t columns[4];
                load_down<true>(columns, panel, k, n);
                mma_sync<Element>(sums + n / 2, factors + k / 4, columns);
                mma_sync<Element>(sums + n / 2 + 4, factors + k / 4, columns + 2);
            }
    }

    __device__ static void finish() {}
};

} // namespace

tn_status mma_attention_backward(Launch *launch, const void *problem) {
    return differentiate_with<MmaCore>(launch, problem);
}
