// The body that Hopper's large matmuls share, and the host's work before one is launched.
#pragma once

#include "backends/cuda/hopper/gemm_output.cuh"
#include "backends/cuda/hopper/launch.cuh"
#include "ops/gemm/problem.h"

namespace hopper {

constexpr int GEMM_THREADS = CONSUMER_THREADS + WARPGROUP_THREADS;

struct TiledGemm {
    Source a, b;
    Destination output;
    Schedule schedule;
};

// The quickest tiling whose width is one of these.
Tiling choose_tiling(const Launch *launch, const Gemm &gemm, Grouping grouping,
                     std::initializer_list<int> widths);

// Makes the tensor maps and the schedule. An operand that TMA or wgmma cannot take as it lies is
// first copied to scratch memory. `ends` is as in GroupedGemm.
tn_status prepare_gemm(Launch *launch, TiledGemm *tiled, const Gemm &gemm, Tiling tiling,
                       Grouping grouping = Grouping::NONE, const int32_t *ends = nullptr);

// Queues the kernel that makes the schedule's GroupSurvey.
tn_status queue_survey(Launch *launch, Schedule *schedule, int groups);

// Replaces a matrix with a copy whose rows, or else columns, are dense and start on 16 bytes.
tn_status stage_matrix(Launch *launch, Matrix *matrix, int64_t batch, int64_t rows, int64_t columns,
                       bool row_major);

// Calls `consume` for each tile, in each consumer.
template <int WIDTH, typename Consume>
__device__ void run_gemm(const TiledGemm &gemm, Consume consume) {
    constexpr int PRODUCER_REGISTERS = 40, CONSUMER_REGISTERS = 232;
    auto &memory = shared_as<GemmMemory<WIDTH>>();
    const int warp = warp_index(), cluster_blocks = gemm.schedule.tiling.cluster_blocks();
    if (threadIdx.x == 0) {
        prefetch_map(gemm.a.map);
        prefetch_map(gemm.b.map);
        if (gemm.output.has_map) prefetch_map(gemm.output.map);
        for (int stage = 0; stage < memory.STAGES; stage++) {
            memory.full[stage].init(1);
            memory.empty[stage].init(cluster_blocks * CONSUMER_WARPS);
        }
        publish_barriers();
    }
    __syncthreads();
    if (cluster_blocks > 1) sync_cluster();
    wait_for_turn();
    if (warp >= CONSUMER_WARPS) {
        shrink_registers<PRODUCER_REGISTERS>();
        if (elect_one()) produce(memory, gemm.a, gemm.b, gemm.schedule, warp - CONSUMER_WARPS);
    } else {
        grow_registers<CONSUMER_REGISTERS>();
        Consumer<WIDTH> consumer = {memory, warp, cluster_blocks};
        gemm.schedule.for_each_tile([&](const Tile &tile) { consume(consumer, tile); });
        wait_for_stores<0>();
    }
}

// The job's member `tiled` is its TiledGemm.
template <auto KERNEL, int WIDTH, typename Job>
tn_status launch_gemm(const Launch *launch, const Job &job) {
    const Schedule &schedule = job.tiled.schedule;
    const int blocks = schedule.tiling.cluster_blocks();
    const int64_t clusters = min_i64(int64_t(schedule.batch) * schedule.down * schedule.across,
                                     max_i64(launch->hardware->processors / blocks, 1));
    return launch_grid<KERNEL>(
        launch,
        {unsigned(clusters * blocks), GEMM_THREADS, shared_bytes_for<GemmMemory<WIDTH>>, blocks},
        job);
}

} // namespace hopper
