// Hopper's matmul for a few rows times a large b, the weight, whose reading is most of the work.
//
// Each sum is one chain of tensor-core blocks from k = 0, as in the large kernel, so K cannot be
// split among blocks. Instead each block streams a narrow band of the weight's columns. The band
// lies on the M side of wgmma, since N can be as small as 8, and such a wgmma takes half the time
// of an mma.sync to add to its chain. A band of under 64 columns is multiplied together with
// whatever follows it in shared memory, and those sums are dropped.
#include "backends/cuda/hopper/few_rows_tiling.h"
#include "backends/cuda/hopper/launch.cuh"
#include "backends/cuda/hopper/tma.cuh"
#include "ops/gemm/invariant_formulas.h"

namespace {

using namespace hopper;

constexpr int MOST_THREADS = 2 * WARPGROUP_THREADS + WARP_THREADS;
constexpr int OVERREAD_BYTES = WGMMA_ROWS * SWIZZLE_BYTES;
constexpr int CONSUMERS_BARRIER = 1;

// An operand's boxes. Each step along K moves the box by `pace`.
struct Source {
    CUtensorMap map;
    int3 pace;
    bool is_k_major;

    __device__ int3 corner(int line, int step) const {
        return is_k_major ? int3{step * pace.x, line, step * pace.z} : int3{line, step * pace.y, 0};
    }
};

struct Job {
    Source weight, input;
    Gemm gemm;
    FewRowsTiling tiling;
    int steps;
    unsigned clusters_down;
};

// The stages follow. Each has the panels of the weight, and then those of the input.
struct alignas(PANEL_ALIGNMENT) Ring {
    Mbarrier full[MOST_STAGES], empty[MOST_STAGES];

    __device__ char *stage(const FewRowsTiling &tiling, int index) {
        return reinterpret_cast<char *>(this + 1) + index * tiling.stage_bytes();
    }
};

// A block's place in its cluster, and its tile's corner in the output.
struct Place {
    int x, y, row, column;
};

// Blocks that read the same band run side by side, so that it comes from memory once.
__device__ Place place_of_block(const Job &job) {
    const FewRowsTiling &tiling = job.tiling;
    const unsigned cluster = blockIdx.x / tiling.cluster(), rank = blockIdx.x % tiling.cluster();
    const int x = rank % tiling.across, y = rank / tiling.across;
    return {x, y, int(cluster % job.clusters_down * tiling.down + y) * tiling.rows,
            int(cluster / job.clusters_down * tiling.across + x) * tiling.band};
}

// The blocks of a cluster that need the same boxes. They take turns to load them for all.
struct Sharers {
    int count, own;
    uint16_t ranks;

    __device__ Sharers(int count, int own, int first_rank, int spacing)
        : count(count), own(own), ranks(0) {
        for (int i = 0; i < count; i++)
            ranks |= 1 << (first_rank + i * spacing);
    }

    __device__ void load(char *to, const Source &source, Mbarrier &full, int line, int step,
                         Eviction eviction) const {
        const int3 at = source.corner(line, step);
        if (count == 1)
            load_box(to, source.map, full, at.x, at.y, at.z, eviction);
        else if ((step & (count - 1)) == own)
            multicast_box(to, source.map, full, ranks, at.x, at.y, at.z);
    }
};

__device__ void produce(const Job &job, Ring &ring, Place place) {
    const FewRowsTiling &tiling = job.tiling;
    const Sharers of_weight(tiling.down, place.y, place.x, tiling.across),
        of_input(tiling.across, place.x, place.y * tiling.across, 1);
    // The kernel ahead may still be writing the weight, but its writes go through the L2 cache too.
    for (int step = 0; place.row == 0 && step < min(job.steps, tiling.prefetched_steps); step++) {
        const int3 at = job.weight.corner(place.column, step);
        prefetch_box(job.weight.map, at.x, at.y, at.z);
    }
    wait_for_turn();
    const Eviction eviction = job.gemm.m <= tiling.rows ? Eviction::FIRST : Eviction::NORMAL;
    for (int step = 0, index = 0, parity = 1; step < job.steps; step++) {
        char *stage = ring.stage(tiling, index);
        Mbarrier &full = ring.full[index];
        ring.empty[index].wait(parity);
        full.arrive_expecting(tiling.stage_bytes());
        of_weight.load(stage, job.weight, full, place.column, step, eviction);
        of_input.load(stage + tiling.weight_bytes(), job.input, full, place.row, step,
                      Eviction::NORMAL);
        if (++index == tiling.stages) index = 0, parity ^= 1;
    }
}

// A stage is free again once every consumer of the cluster has read it.
__device__ void release(Mbarrier &empty, int cluster) {
    const int rank = threadIdx.x % WARPGROUP_THREADS;
    if (rank >= cluster) return;
    if (cluster == 1)
        empty.arrive();
    else
        empty.arrive_in_block(rank);
}

template <typename Element, Major MAJOR, int COUNT>
__device__ void consume(float (&sums)[COUNT], const Job &job, Ring &ring, int warpgroup) {
    const FewRowsTiling &tiling = job.tiling;
    for (int step = 0, index = 0, parity = 0, previous = 0; step < job.steps; step++) {
        const char *stage = ring.stage(tiling, index);
        Descriptor weight = describe(stage + warpgroup * WGMMA_ROWS * SWIZZLE_BYTES),
                   input = describe(stage + tiling.weight_bytes());
        ring.full[index].wait(parity);
#pragma unroll 1
        for (int panel = 0; panel < tiling.panels; panel++) {
            fence_wgmma();
#pragma unroll
            for (int i = 0; i < SWIZZLE_BYTES / WGMMA_K_BYTES; i++)
                wgmma<Element, MAJOR>(sums, weight + i * K_STEP_BYTES<MAJOR>,
                                      input + i * WGMMA_K_BYTES);
            commit_wgmma();
            weight = weight + tiling.band * SWIZZLE_BYTES;
            input = input + 2 * COUNT * SWIZZLE_BYTES;
        }
        wait_for_wgmma<1>();
        if (step > 0) release(ring.empty[previous], tiling.cluster());
        previous = index;
        if (++index == tiling.stages) index = 0, parity ^= 1;
    }
    wait_for_wgmma<0>();
    pin_registers(sums);
}

// The sums lie transposed in the registers, so they leave through the ring's memory.
__host__ __device__ int pitch_of_sums(const FewRowsTiling &tiling) {
    return tiling.consumers() * WGMMA_ROWS + 4; // padded against bank conflicts
}

template <typename Element>
__device__ void store_tile(const float *tile, const Job &job, Place place) {
    constexpr int RUN = 4, ROWS_AT_ONCE = WARPGROUP_THREADS * RUN / WGMMA_ROWS;
    struct alignas(RUN * sizeof(Element)) Run {
        Element values[RUN];
    };
    const Gemm &gemm = job.gemm;
    const FewRowsTiling &tiling = job.tiling;
    const int runs = tiling.consumers() * WGMMA_ROWS / RUN, x = threadIdx.x % runs * RUN;
    const int column = place.column + x, count = min(tiling.band - x, int(gemm.n) - column),
              rows = min(tiling.rows, int(gemm.m) - place.row);
    const float alpha = float(gemm.alpha), beta = float(gemm.beta);
    const Element *addend = reinterpret_cast<const Element *>(gemm.addend.data);
#pragma unroll 1
    for (int y = threadIdx.x / runs; count > 0 && y < rows; y += ROWS_AT_ONCE) {
        const int row = place.row + y;
        const float4 sums = reinterpret_cast<const float4 &>(tile[y * pitch_of_sums(tiling) + x]);
        Run run;
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            const float sum = (&sums.x)[i];
            const int64_t at = matrix_offset(&gemm.addend, 0, row, column + i);
            run.values[i] =
                Element(addend && i < count ? invariant_epilogue(sum, alpha, addend[at], beta)
                                            : invariant_scaling(sum, alpha));
        }
        Element *output = reinterpret_cast<Element *>(gemm.output) + row * gemm.n + column;
        if (count >= RUN && uintptr_t(output) % sizeof(Run) == 0) {
            *reinterpret_cast<Run *>(output) = run;
            continue;
        }
#pragma unroll
        for (int i = 0; i < RUN; i++)
            if (i < count) output[i] = run.values[i];
    }
}

template <typename Element, Major MAJOR, int ROWS>
__global__ __launch_bounds__(MOST_THREADS) void multiply_band(const __grid_constant__ Job job) {
    const FewRowsTiling &tiling = job.tiling;
    Ring &ring = shared_as<Ring>();
    const Place place = place_of_block(job);
    const int warpgroup = warpgroup_index(), consumer_threads = blockDim.x - WARP_THREADS;
    if (threadIdx.x == consumer_threads) {
        prefetch_map(job.weight.map);
        prefetch_map(job.input.map);
    }
    if (threadIdx.x < tiling.stages) {
        ring.full[threadIdx.x].init(1);
        ring.empty[threadIdx.x].init(tiling.cluster() * tiling.consumers());
        publish_barriers();
    }
    if (tiling.cluster() > 1)
        sync_cluster();
    else
        __syncthreads();

    if (warpgroup == tiling.consumers()) {
        if (elect_one()) produce(job, ring, place);
        __syncwarp();
    } else {
        wait_for_turn();
        float sums[ROWS / 2] = {};
        consume<Element, MAJOR>(sums, job, ring, warpgroup);
        float *tile = reinterpret_cast<float *>(ring.stage(tiling, 0));
        sync_named(CONSUMERS_BARRIER, consumer_threads);
#pragma unroll
        for (int i = 0; i < ROWS / 2; i++)
            tile[column_of_sum(i) * pitch_of_sums(tiling) + warpgroup * WGMMA_ROWS +
                 row_of_sum(i)] = sums[i];
        sync_named(CONSUMERS_BARRIER, consumer_threads);
        store_tile<Element>(tile, job, place);
    }
    if (tiling.cluster() > 1) sync_cluster();
}

template <typename Element, Major MAJOR>
tn_status launch_rows(const Launch *launch, const Grid &grid, const Job &job) {
    switch (job.tiling.rows) {
    case 8: return launch_grid<multiply_band<Element, MAJOR, 8>>(launch, grid, job);
    case 16: return launch_grid<multiply_band<Element, MAJOR, 16>>(launch, grid, job);
    case 32: return launch_grid<multiply_band<Element, MAJOR, 32>>(launch, grid, job);
    case 64: return launch_grid<multiply_band<Element, MAJOR, 64>>(launch, grid, job);
    }
    return launch_grid<multiply_band<Element, MAJOR, 128>>(launch, grid, job);
}

template <typename Element>
tn_status launch_major(const Launch *launch, const Grid &grid, const Job &job) {
    return job.weight.is_k_major ? launch_rows<Element, Major::K>(launch, grid, job)
                                 : launch_rows<Element, Major::MN>(launch, grid, job);
}

int k_per_panel(const Gemm &gemm) {
    return SWIZZLE_BYTES / dtype_size(gemm.a.dtype);
}

tn_status describe_k_major(Source *source, const Gemm &gemm, const char *data, MapDim lines,
                           int panels) {
    const int width = k_per_panel(gemm);
    const bool is_whole = has_whole_panels(gemm);
    source->is_k_major = true;
    source->pace = is_whole ? int3{0, 0, panels} : int3{width, 0, 0};
    return make_tensor_map(&source->map, data, gemm.a.dtype,
                           {{is_whole ? width : gemm.k, 1, width},
                            lines,
                            {is_whole ? gemm.k / width : 1, width, panels}},
                           gemm.a.dtype == TN_FLOAT32);
}

tn_status describe_weight(Source *source, const Gemm &gemm, const FewRowsTiling &tiling) {
    const Matrix &b = gemm.b;
    if (weight_is_k_major(gemm))
        return describe_k_major(source, gemm, b.data, {gemm.n, b.column_stride, tiling.band},
                                tiling.panels);
    source->is_k_major = false;
    source->pace = {0, tiling.panels * k_per_panel(gemm), 0};
    return make_tensor_map(
        &source->map, b.data, b.dtype,
        {{gemm.n, 1, tiling.band}, {gemm.k, b.row_stride, source->pace.y}, {1, 1, 1}});
}

tn_status multiply(Launch *launch, const Gemm &gemm, const FewRowsTiling &tiling) {
    const tn_dtype dtype = gemm.a.dtype;
    TRY(require_gemm_dtypes(&gemm, dtype, "the wgmma kernel"));
    Job job;
    job.gemm = gemm;
    job.tiling = tiling;
    job.steps = int(ceil_div(gemm.k, tiling.panels * k_per_panel(gemm)));
    job.clusters_down = unsigned(ceil_div(gemm.m, tiling.down * tiling.rows));
    TRY(describe_weight(&job.weight, gemm, tiling));
    TRY(describe_k_major(&job.input, gemm, gemm.a.data, {gemm.m, gemm.a.row_stride, tiling.rows},
                         tiling.panels));

    const int64_t clusters = job.clusters_down * ceil_div(gemm.n, tiling.across * tiling.band);
    const int ring_bytes = int(max_i64(tiling.stages * tiling.stage_bytes(),
                                       tiling.rows * pitch_of_sums(tiling) * sizeof(float)));
    constexpr int OTHER_BYTES = shared_bytes_for<Ring> + OVERREAD_BYTES;
    const Grid grid = {dim3(unsigned(clusters * tiling.cluster())),
                       tiling.consumers() * WARPGROUP_THREADS + WARP_THREADS,
                       ring_bytes + OTHER_BYTES, tiling.cluster(), MOST_RING_BYTES + OTHER_BYTES};
    launch->math = dtype == TN_FLOAT32 ? "tf32" : "tensor_core";
    return dtype == TN_FLOAT32   ? launch_rows<float, Major::K>(launch, grid, job)
           : dtype == TN_FLOAT16 ? launch_major<half>(launch, grid, job)
                                 : launch_major<nv_bfloat16>(launch, grid, job);
}

// Whether TMA can read so many lines, which lie that far apart.
bool lines_suit_tma(const Matrix &matrix, int64_t count, int64_t stride) {
    return is_aligned(matrix.data, TMA_ALIGNMENT) &&
           (count == 1 || stride * dtype_size(matrix.dtype) % TMA_ALIGNMENT == 0);
}

} // namespace

bool fits_hopper_few_rows(const void *problem) {
    constexpr int64_t MOST_ROWS = 256, LONGEST_SIDE = 1 << 28; // so that blocks are counted in ints
    const Gemm &gemm = *static_cast<const Gemm *>(problem);
    const Matrix &a = gemm.a, &b = gemm.b;
    const bool takes_weight = weight_is_k_major(gemm) ? lines_suit_tma(b, gemm.n, b.column_stride)
                                                      : is_16_bit_float(b.dtype) &&
                                                            lines_suit_tma(b, gemm.k, b.row_stride);
    return gemm.batch == 1 && gemm.m <= MOST_ROWS && max_i64(gemm.n, gemm.k) <= LONGEST_SIDE &&
           a.column_stride == 1 && lines_suit_tma(a, gemm.m, a.row_stride) && takes_weight;
}

tn_status hopper_few_rows(Launch *launch, const void *problem) {
    const Gemm &gemm = *static_cast<const Gemm *>(problem);
    return multiply(launch, gemm, tile_few_rows(gemm, launch->hardware->processors));
}
