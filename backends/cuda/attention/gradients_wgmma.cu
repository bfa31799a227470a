// Attention's gradients on Hopper. A block is one warpgroup, and the blocks that share an SM keep
// its tensor cores busy while each takes its exponentials.
#include "backends/cuda/attention/gradient_kernels.cuh"

namespace {

using namespace hopper;

template <typename Format>
struct WgmmaCore {
    using Element = Format;
    static constexpr int MOST_PANELS = 4, STEPS = SWIZZLE_BYTES / WGMMA_K_BYTES;

    __device__ static void publish_tiles() {
        fence_async_proxy();
    }

    __device__ static void begin() {
        fence_wgmma();
    }

    // Starts on products = a @ b^T.
    template <int PANELS>
    __device__ static void multiply_rows(Fragment &products, const char *a, const char *b) {
        const Descriptor left = describe(a), right = describe(b);
#pragma unroll
        for (int p = 0; p < PANELS; p++)
#pragma unroll
            for (int step = 0; step < STEPS; step++) {
                const int offset = p * PANEL_BYTES + step * K_STEP_BYTES<Major::K>;
                wgmma<Element>(products, left + offset, right + offset, offset > 0);
            }
    }

    // Starts on sums += factors @ panel.
    __device__ static void add_product(Fragment &sums, const PackedFragment &factors,
                                       const char *panel) {
        const Descriptor right = describe(panel, PANEL_BYTES);
#pragma unroll
        for (int step = 0; step < STEPS; step++)
            wgmma<Element, Major::MN>(sums, factors + 4 * step,
                                      right + step * K_STEP_BYTES<Major::MN>);
    }

    __device__ static void finish() {
        commit_wgmma();
        wait_for_wgmma<0>();
    }
};

} // namespace

tn_status hopper_attention_backward(Launch *launch, const void *problem) {
    return differentiate_with<WgmmaCore>(launch, problem);
}
