// Hopper's matmul for a few rows times a large b, the weight, whose reading is most of the work.
//
// Each sum is one chain of tensor-core blocks from k = 0, as in the large kernel, so K cannot be
// split among blocks. Instead each block streams a narrow band of the weight's columns. The band
// lies on the M side of wgmma, since N can be as small as 8, and such a wgmma takes half the time
// of an mma.sync to add to its chain. A tile that is smaller than its wgmma is multiplied together
// with whatever follows it in shared memory, and those sums are dropped.
#include "backends/cuda/hopper/gemm_few_rows_tiling.cuh"
#include "backends/cuda/hopper/launch.cuh"
#include "backends/cuda/hopper/tma.cuh"
#include "ops/gemm/invariant_formulas.h"

namespace {

using namespace hopper;
using namespace hopper::few_rows;

// Issuing a box keeps a thread busy for long, so each operand has a producer warp of its own.
constexpr int PRODUCERS = 2, MOST_THREADS = 2 * WARPGROUP_THREADS + PRODUCERS * WARP_THREADS;
constexpr int OVERREAD_BYTES = WGMMA_ROWS * SWIZZLE_BYTES;
constexpr int PREFETCHED_BYTES = 32 << 10;
constexpr int CONSUMERS_BARRIER = 1;

// An operand's boxes, which follow each other along K.
struct Source {
    CUtensorMap map;
    int3 pace;            // from one box to the next
    int boxes, box_bytes; // in a stage
    bool is_k_major;

    __device__ int3 corner(int line, int box) const {
        return is_k_major ? int3{box * pace.x, line, box * pace.z} : int3{line, box * pace.y, 0};
    }
};

struct Job {
    Source weight, input;
    Gemm gemm;
    Tiling tiling;
    int steps;
    unsigned tiles_down;
    bool prefetches;
};

// The stages follow. Each has the panels of the weight, and then those of the input.
struct alignas(PANEL_ALIGNMENT) Ring {
    Mbarrier full[MOST_STAGES], empty[MOST_STAGES];

    __device__ char *stage(const Tiling &tiling, int index) {
        return reinterpret_cast<char *>(this + 1) + index * tiling.stage_bytes();
    }
};

// The corner of a block's tile in the output.
struct Place {
    int row, column;
};

// Blocks that read the same band run side by side, so that it comes from memory once.
__device__ Place place_of_block(const Job &job) {
    return {int(blockIdx.x % job.tiles_down) * job.tiling.rows,
            int(blockIdx.x / job.tiles_down) * job.tiling.band};
}

// Asks the L2 cache for the start of the band. That is sound even while the kernel ahead is still
// writing the weight, since its writes go through that cache too.
__device__ void prefetch_band(const Job &job, Place place, int thread, int threads) {
    const Gemm &gemm = job.gemm;
    const int size = dtype_size(gemm.b.dtype), band = job.tiling.band,
              panels = PREFETCHED_BYTES / (band * SWIZZLE_BYTES);
    for (int i = thread; i < panels * band; i += threads) {
        const int column = place.column + i / panels, byte = i % panels * SWIZZLE_BYTES;
        if (column < gemm.n && byte < gemm.k * size)
            prefetch(gemm.b.data + column * gemm.b.column_stride * size + byte);
    }
}

// Fills one operand's part of each stage.
__device__ void produce(const Job &job, Ring &ring, Place place, bool of_weight) {
    const Tiling &tiling = job.tiling;
    const Source &source = of_weight ? job.weight : job.input;
    const int line = of_weight ? place.column : place.row,
              offset = of_weight ? 0 : tiling.weight_bytes();
    const Eviction eviction = of_weight && job.tiles_down == 1 ? Eviction::FIRST : Eviction::NORMAL;
    wait_for_turn();
    for (int step = 0, index = 0, parity = 1; step < job.steps; step++) {
        Mbarrier &full = ring.full[index];
        ring.empty[index].wait(parity);
        full.arrive_expecting(source.boxes * source.box_bytes);
#pragma unroll 1
        for (int box = 0; box < source.boxes; box++) {
            char *to = ring.stage(tiling, index) + offset + box * source.box_bytes;
            const int3 at = source.corner(line, step * source.boxes + box);
            load_box(to, source.map, full, at.x, at.y, at.z, eviction);
        }
        if (++index == tiling.stages) index = 0, parity ^= 1;
    }
}

template <typename Element, Major MAJOR, int COUNT>
__device__ void consume(float (&sums)[COUNT], const Job &job, Ring &ring, int warpgroup) {
    const Tiling &tiling = job.tiling;
    for (int step = 0, index = 0, parity = 0, previous = 0; step < job.steps; step++) {
        const char *stage = ring.stage(tiling, index);
        Descriptor weight = describe(stage + warpgroup * WGMMA_ROWS * SWIZZLE_BYTES),
                   input = describe(stage + tiling.weight_bytes());
        const auto multiply_panel = [&] {
            fence_wgmma();
#pragma unroll
            for (int i = 0; i < SWIZZLE_BYTES / WGMMA_K_BYTES; i++)
                wgmma<Element, MAJOR>(sums, weight + i * K_STEP_BYTES<MAJOR>,
                                      input + i * WGMMA_K_BYTES);
            commit_wgmma();
            weight = weight + tiling.band * SWIZZLE_BYTES;
            input = input + tiling.rows * SWIZZLE_BYTES;
        };
        ring.full[index].wait(parity);
        multiply_panel();
        wait_for_wgmma<1>();
        if (step > 0 && threadIdx.x % WARPGROUP_THREADS == 0) ring.empty[previous].arrive();
#pragma unroll 1
        for (int panel = 1; panel < tiling.panels; panel++)
            multiply_panel();
        previous = index;
        if (++index == tiling.stages) index = 0, parity ^= 1;
    }
    wait_for_wgmma<0>();
    pin_registers(sums);
}

// The sums lie transposed in the registers, so they leave through the ring's memory.
__host__ __device__ int pitch_of_sums(const Tiling &tiling) {
    return tiling.consumers() * WGMMA_ROWS + 4; // padded against bank conflicts
}

template <typename Element>
__device__ void store_tile(const float *tile, const Job &job, Place place) {
    constexpr int RUN = 4, ROWS_AT_ONCE = WARPGROUP_THREADS * RUN / WGMMA_ROWS;
    struct alignas(RUN * sizeof(Element)) Run {
        Element values[RUN];
    };
    const Gemm &gemm = job.gemm;
    const Tiling &tiling = job.tiling;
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
    const Tiling &tiling = job.tiling;
    Ring &ring = shared_as<Ring>();
    const Place place = place_of_block(job);
    const int warpgroup = warpgroup_index(),
              consumer_threads = tiling.consumers() * WARPGROUP_THREADS;
    if (threadIdx.x == consumer_threads) {
        prefetch_map(job.weight.map);
        prefetch_map(job.input.map);
    }
    if (threadIdx.x < tiling.stages) {
        ring.full[threadIdx.x].init(PRODUCERS);
        ring.empty[threadIdx.x].init(tiling.consumers());
        publish_barriers();
    }
    __syncthreads();

    if (warpgroup == tiling.consumers()) {
        const bool of_weight = warp_index() % PRODUCERS == 0;
        if (elect_one()) produce(job, ring, place, of_weight);
    } else {
        if (job.prefetches) prefetch_band(job, place, threadIdx.x, consumer_threads);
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
}

int wgmma_width(const Tiling &tiling) {
    return power_of_two_within(tiling.rows, MOST_ROWS);
}

template <typename Element, Major MAJOR>
tn_status launch_rows(const Launch *launch, const Grid &grid, const Job &job) {
    switch (wgmma_width(job.tiling)) {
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

// One box can have several panels only if its third dim counts them, and that dim would run on into
// the next line where K ends within a panel.
bool has_whole_panels(const Gemm &gemm) {
    return gemm.k % k_per_panel(gemm) == 0;
}

tn_status map_boxes(Source *source, const Matrix &matrix, std::initializer_list<MapDim> dims) {
    return make_tensor_map(&source->map, matrix.data, matrix.dtype, dims,
                           matrix.dtype == TN_FLOAT32, CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
}

tn_status describe_k_major(Source *source, const Gemm &gemm, const Matrix &matrix, MapDim lines,
                           int panels) {
    const int width = k_per_panel(gemm), panel_bytes = lines.box * SWIZZLE_BYTES;
    if (has_whole_panels(gemm)) {
        *source = {{}, {0, 0, panels}, 1, panels * panel_bytes, true};
        return map_boxes(source, matrix,
                         {{width, 1, width}, lines, {gemm.k / width, width, panels}});
    }
    *source = {{}, {width, 0, 0}, panels, panel_bytes, true};
    return map_boxes(source, matrix, {{gemm.k, 1, width}, lines, {1, 1, 1}});
}

tn_status describe_weight(Source *source, const Gemm &gemm, const Tiling &tiling) {
    const Matrix &b = gemm.b;
    if (weight_is_k_major(gemm))
        return describe_k_major(source, gemm, b, {gemm.n, b.column_stride, tiling.band},
                                tiling.panels);
    const int depth = tiling.panels * k_per_panel(gemm);
    *source = {{}, {0, depth, 0}, 1, tiling.weight_bytes(), false};
    return map_boxes(source, b,
                     {{gemm.n, 1, tiling.band}, {gemm.k, b.row_stride, depth}, {1, 1, 1}});
}

tn_status multiply(Launch *launch, const Gemm &gemm, const Tiling &tiling) {
    const tn_dtype dtype = gemm.a.dtype;
    TRY(require_gemm_dtypes(&gemm, dtype, "the wgmma kernel"));
    Job job;
    job.gemm = gemm;
    job.tiling = tiling;
    job.steps = int(ceil_div(gemm.k, tiling.panels * k_per_panel(gemm)));
    job.tiles_down = unsigned(ceil_div(gemm.m, tiling.rows));
    // Outside a graph the kernel ahead has mostly ended, and a prefetch only holds up the loads.
    job.prefetches = launch->capturing && job.tiles_down == 1 && weight_is_k_major(gemm);
    TRY(describe_weight(&job.weight, gemm, tiling));
    TRY(describe_k_major(&job.input, gemm, gemm.a, {gemm.m, gemm.a.row_stride, tiling.rows},
                         tiling.panels));

    const int ring_bytes =
        int(max_i64(tiling.stages * tiling.stage_bytes(),
                    wgmma_width(tiling) * pitch_of_sums(tiling) * sizeof(float)));
    constexpr int OTHER_BYTES = shared_bytes_for<Ring> + OVERREAD_BYTES;
    const Grid grid = {dim3(unsigned(job.tiles_down * ceil_div(gemm.n, tiling.band))),
                       tiling.consumers() * WARPGROUP_THREADS + PRODUCERS * WARP_THREADS,
                       ring_bytes + OTHER_BYTES, 1, WHOLE_RING_BYTES + OTHER_BYTES};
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
    constexpr int64_t TALLEST = 256, LONGEST_SIDE = 1 << 28; // so that blocks are counted in ints
    const Gemm &gemm = *static_cast<const Gemm *>(problem);
    const Matrix &a = gemm.a, &b = gemm.b;
    const bool takes_weight = weight_is_k_major(gemm) ? lines_suit_tma(b, gemm.n, b.column_stride)
                                                      : is_16_bit_float(b.dtype) &&
                                                            lines_suit_tma(b, gemm.k, b.row_stride);
    return gemm.batch == 1 && gemm.m <= TALLEST && max_i64(gemm.n, gemm.k) <= LONGEST_SIDE &&
           a.column_stride == 1 && lines_suit_tma(a, gemm.m, a.row_stride) && takes_weight;
}

// With many rows, the large kernel is quicker once its tiles can fill the GPU.
bool few_rows_outrun_large_tiles(const Launch *launch, const void *problem) {
    const Gemm &gemm = *static_cast<const Gemm *>(problem);
    return gemm.m <= WGMMA_ROWS ||
           band_for(gemm, ceil_div(gemm.m, MOST_ROWS), launch->hardware->processors) <= WGMMA_ROWS;
}

// cuBLAS splits K, which wins where a few long chains would leave most of the GPU idle.
bool few_rows_outrun_cublas(const void *problem) {
    const Gemm &gemm = *static_cast<const Gemm *>(problem);
    return is_16_bit_float(gemm.a.dtype) && weight_is_k_major(gemm) && has_whole_panels(gemm) &&
           gemm.m <= 32 && (gemm.k <= 2048 || gemm.n >= 1024);
}

tn_status hopper_few_rows(Launch *launch, const void *problem) {
    const Gemm &gemm = *static_cast<const Gemm *>(problem);
    return multiply(launch, gemm, choose_tiling(gemm, launch->hardware->processors));
}
