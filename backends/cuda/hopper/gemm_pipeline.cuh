// The ring of shared-memory stages through which a matmul's operands reach the tensor cores.
//
// One warpgroup, the producer, keeps the ring full by TMA, running ahead into the next tile.
// Two warpgroups, the consumers, each multiply 64 rows of every stage.
#pragma once

#include "backends/cuda/hopper/gemm_tiles.cuh"
#include "backends/cuda/hopper/tma.cuh"

namespace hopper {

constexpr int CONSUMER_THREADS = CONSUMERS * WARPGROUP_THREADS,
              CONSUMER_WARPS = CONSUMER_THREADS / WARP_THREADS,
              WARP_ROWS = TILE_ROWS / CONSUMER_WARPS;

// An MN-major panel has this many lines, and as many k.
constexpr int PANEL_SIDE = SWIZZLE_BYTES / 2, SQUARE_PANEL_BYTES = PANEL_SIDE * SWIZZLE_BYTES;

// A stage holds SWIZZLE_BYTES of each line, which is a row of a or a column of b.
template <int WIDTH>
struct GemmMemory {
    static constexpr int STAGE_BYTES = (TILE_ROWS + WIDTH) * SWIZZLE_BYTES;
    static constexpr int OUTPUT_PANELS =
        WIDTH == 256 ? 2 : WIDTH / PANEL_SIDE; // for a fourth stage
    using Outbox = char[OUTPUT_PANELS][WARP_ROWS * SWIZZLE_BYTES];
    static constexpr int STAGES = (224 * 1024 - CONSUMER_WARPS * sizeof(Outbox)) / STAGE_BYTES;

    struct {
        char a[TILE_ROWS * SWIZZLE_BYTES], b[WIDTH * SWIZZLE_BYTES];
    } stages[STAGES];
    Outbox outboxes[CONSUMER_WARPS];
    Mbarrier full[STAGES], empty[STAGES];
};

// An operand, as the producer sees it.
struct Source {
    CUtensorMap map;
    Major major;
    int lines; // in a stage: fewer than a tile's in a narrow operand, and the rest is never stored
    bool is_batched, is_shared; // with the other block of the cluster

    __device__ void load(char *to, Mbarrier &full, int line, int k, int matrix) const {
        const int half = is_shared ? blockIdx.x % 2 : 0;
        const auto load_rows = [&](char *panel, int skipped, int x, int y) {
            char *rows = panel + skipped * SWIZZLE_BYTES;
            if (is_shared)
                multicast_box(rows, map, full, 0b11, x, y + skipped, is_batched * matrix);
            else
                load_box(rows, map, full, x, y, is_batched * matrix);
        };
        if (major == Major::K) return load_rows(to, half * lines / 2, k, line);
#pragma unroll 1
        for (int first = 0; first < lines; first += PANEL_SIDE)
            load_rows(to + first * SWIZZLE_BYTES, half * PANEL_SIDE / 2, line + first, k);
    }
};

// One thread of each warp runs this, for its own stages. A single thread could not keep up with
// narrow tiles.
template <int WIDTH>
__device__ void produce(GemmMemory<WIDTH> &memory, const Source &a, const Source &b,
                        const Schedule &schedule, int warp) {
    constexpr int STAGES = GemmMemory<WIDTH>::STAGES;
    RingPosition<STAGES> at;
    const auto is_own = [&] {
        return unsigned(at.stage) % (WARPGROUP_THREADS / WARP_THREADS) == warp;
    };
    schedule.for_each_tile([&](const Tile &tile) {
        for (int step = 0; step < tile.steps; step++, at.advance()) {
            if (!is_own()) continue;
            const int k = tile.k + step * schedule.k_per_stage;
            Mbarrier &full = memory.full[at.stage];
            memory.empty[at.stage].wait(at.parity ^ 1);
            full.arrive_expecting((a.lines + b.lines) * SWIZZLE_BYTES);
            a.load(memory.stages[at.stage].a, full, tile.row, k, tile.matrix);
            b.load(memory.stages[at.stage].b, full, tile.column, k, tile.matrix);
        }
    });
    // The block must stay until the other one has made its last arrival here.
    for (int i = 0; i < STAGES; i++, at.advance())
        if (is_own()) memory.empty[at.stage].wait(at.parity ^ 1);
}

template <int WIDTH>
struct Consumer {
    GemmMemory<WIDTH> &memory;
    const int warp, cluster_blocks;
    RingPosition<GemmMemory<WIDTH>::STAGES> at = {};
    // The sums outlast a tile, or ptxas would keep a second set of them for the epilogue.
    float sums[WIDTH / 2] = {};

    __device__ void wait_for_stage() {
        memory.full[at.stage].wait(at.parity);
    }

    // Starts to multiply the stage, for as many columns as there are sums.
    template <typename A, typename B, Major A_MAJOR, Major B_MAJOR, int COUNT>
    __device__ void start_stage(float (&into)[COUNT], int column, bool accumulates) {
        const auto &stage = memory.stages[at.stage];
        const Descriptor a = describe(stage.a + warp / 4 * SQUARE_PANEL_BYTES),
                         b = describe(stage.b + column * SWIZZLE_BYTES, SQUARE_PANEL_BYTES);
        fence_wgmma();
#pragma unroll
        for (int i = 0; i < SWIZZLE_BYTES / WGMMA_K_BYTES; i++)
            wgmma<A, A_MAJOR, B_MAJOR, B>(into, a + i * K_STEP_BYTES<A_MAJOR>,
                                          b + i * K_STEP_BYTES<B_MAJOR>, accumulates || i > 0);
        commit_wgmma();
    }

    // Both blocks of a cluster write into each one's stages, so both must hear of it.
    __device__ void release(int stage) {
        const int lane = threadIdx.x % WARP_THREADS;
        if (lane < cluster_blocks) memory.empty[stage].arrive_in_block(lane);
    }

    // Zeroes the last rows of each of a stage's panels, which are MN-major.
    __device__ void erase_stray_k(int count) {
        constexpr int PANEL_PACKS = SQUARE_PANEL_BYTES / PACK_BYTES;
        uint4 *packs = reinterpret_cast<uint4 *>(&memory.stages[at.stage]);
#pragma unroll 1
        for (int i = threadIdx.x; i < memory.STAGE_BYTES / PACK_BYTES; i += CONSUMER_THREADS)
            if (i % PANEL_PACKS >= PANEL_PACKS - count * SWIZZLE_BYTES / PACK_BYTES) packs[i] = {};
        fence_async_proxy();
        sync_named(1, CONSUMER_THREADS);
    }

    // One chain of tensor-core blocks over all of the tile's K.
    template <typename A, typename B, Major A_MAJOR = Major::K, Major B_MAJOR = Major::K>
    __device__ void sum_in_one_chain(const Tile &tile) {
        int step = 0, previous = 0;
#pragma unroll 1
        do { // were there a way around the loop, CUDA 12's ptxas would serialise the wgmmas
            wait_for_stage();
            if constexpr (A_MAJOR == Major::MN && B_MAJOR == Major::MN)
                if (tile.stray_k > 0 && step == tile.steps - 1) erase_stray_k(tile.stray_k);
            start_stage<A, B, A_MAJOR, B_MAJOR>(sums, 0, step > 0);
            wait_for_wgmma<1>();
            if (step > 0) release(previous);
            previous = at.stage;
            at.advance();
        } while (++step < tile.steps);
        wait_for_wgmma<0>();
        pin_registers(sums);
        release(previous);
    }

    // A chain for each stage, whose results are added in turn in float32.
    template <typename A, typename B>
    __device__ void sum_with_promotion(const Tile &tile) {
        constexpr int COLUMNS = WIDTH < 128 ? WIDTH : 128; // the registers hold no more chains
#pragma unroll
        for (float &sum : sums)
            sum = 0;
#pragma unroll 1
        for (int step = 0; step < tile.steps; step++, at.advance()) {
            wait_for_stage();
#pragma unroll
            for (int column = 0; column < WIDTH; column += COLUMNS) {
                float chains[COLUMNS / 2];
                start_stage<A, B, Major::K, Major::K>(chains, column, false);
                wait_for_wgmma<0>();
                pin_registers(chains);
                if (column + COLUMNS == WIDTH) release(at.stage);
#pragma unroll
                for (int i = 0; i < COLUMNS / 2; i++)
                    sums[column / 2 + i] += chains[i];
                pin_registers(sums);
            }
        }
    }
};

} // namespace hopper
