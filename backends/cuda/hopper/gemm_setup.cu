// What comes before one of Hopper's large matmuls: its tiling, its tensor maps and its schedule.
#include "backends/cuda/hopper/gemm_kernel.cuh"

#include "dispatch/loop.h"

#include <algorithm>
#include <cinttypes>
#include <utility>

namespace hopper {
namespace {

// TMA's coordinates have 32 bits, and a cluster's tiles may reach a little past the edge.
constexpr int64_t LONGEST_SIDE = INT32_MAX - 1024;
constexpr int CACHE_LINE_BYTES = 128, SECTOR_BYTES = 32;

// An operand as lines of K elements is a's own matrix, or the transpose of b's.
Matrix transposed(Matrix matrix) {
    std::swap(matrix.row_stride, matrix.column_stride);
    return matrix;
}

int k_per_stage(const Gemm &gemm) {
    return SWIZZLE_BYTES / dtype_size(gemm.a.dtype);
}

// For groups of rows this is an upper bound, since any of them may end in a partial tile.
int64_t clusters_down(const Gemm &gemm, Tiling tiling, Grouping grouping) {
    return ceil_div(gemm.m, TILE_ROWS * tiling.blocks_down()) +
           (grouping == Grouping::ROWS ? gemm.batch : 0);
}

int64_t clusters_across(const Gemm &gemm, Tiling tiling) {
    return ceil_div(gemm.n, tiling.width * tiling.blocks_across());
}

// The bytes between a copy's rows. Long ones can afford to start on a line of the cache.
int64_t staged_pitch(int64_t row_bytes) {
    return round_up(row_bytes, row_bytes < 4 * CACHE_LINE_BYTES ? TMA_ALIGNMENT : CACHE_LINE_BYTES);
}

// What a line of a stage costs to load, by how it lies across the cache's lines and sectors.
double cycles_per_line(const Matrix &matrix) {
    int64_t pitch = max_i64(matrix.row_stride, matrix.column_stride) * dtype_size(matrix.dtype);
    if (pitch % TMA_ALIGNMENT != 0) pitch = staged_pitch(pitch);
    return pitch % CACHE_LINE_BYTES == 0 ? 2.4 : pitch % SECTOR_BYTES == 0 ? 3.2 : 5;
}

// A step takes the longest of the tensor cores' time, the loads' and shared memory's. The constants
// are an H100's, in cycles.
double cycles_for(const Launch *launch, const Gemm &gemm, Tiling tiling, Grouping grouping) {
    constexpr double PER_COLUMN = 4, PER_STEP = 40, SHORTEST_STEP = 400, PER_STORED_COLUMN = 3,
                     TO_FORM_CLUSTERS = 800;
    // Loads cost power even where they keep up, and the clock then falls.
    constexpr double POWER_PER_LINE = 0.3;
    const int64_t clusters = clusters_down(gemm, tiling, grouping) * clusters_across(gemm, tiling) *
                             (grouping == Grouping::ROWS ? 1 : gemm.batch),
                  waves =
                      ceil_div(clusters * tiling.cluster_blocks(), launch->hardware->processors),
                  steps = ceil_div(gemm.k, k_per_stage(gemm));
    const int a_lines = TILE_ROWS / tiling.blocks_across(),
              b_lines = tiling.width / tiling.blocks_down();
    const double loads = cycles_per_line(gemm.a) * a_lines + cycles_per_line(gemm.b) * b_lines;
    const double step = std::max({PER_COLUMN * tiling.width + PER_STEP, loads, SHORTEST_STEP});
    return waves * (steps * (step + POWER_PER_LINE * (a_lines + b_lines)) +
                    PER_STORED_COLUMN * tiling.width) +
           (tiling.pairing == Pairing::NONE ? 0 : TO_FORM_CLUSTERS);
}

bool suits_tma(const Matrix &lines, Major major, int64_t batch, int64_t count, int64_t k) {
    const bool along_k = major == Major::K;
    const int64_t dense = along_k ? lines.column_stride : lines.row_stride,
                  leading = (along_k ? count : k) == 1 ? TMA_ALIGNMENT
                            : along_k                  ? lines.row_stride
                                                       : lines.column_stride,
                  strides = leading | (batch == 1 ? 0 : lines.batch_stride);
    return dense == 1 && leading > 0 &&
           (uintptr_t(lines.data) | strides * dtype_size(lines.dtype)) % TMA_ALIGNMENT == 0;
}

struct Lines {
    Matrix matrix;
    int64_t batch, count, k;
    int per_tile;
    bool is_shared, are_grouped;
};

// TMA starts a box anywhere but in the dense dim, so groups must cut the other one.
Major major_for(const Lines &lines, Grouping grouping) {
    if (grouping == Grouping::K) return Major::MN;
    if (lines.are_grouped || !is_16_bit_float(lines.matrix.dtype)) return Major::K;
    return lines.matrix.column_stride == 1 ? Major::K : Major::MN;
}

// A tile's lines start on a multiple of this, and come in multiples of it.
int line_multiple(Major major) {
    return major == Major::MN ? PANEL_SIDE : WARP_ROWS;
}

int last_start(const Source &source, int64_t count) {
    return int(round_up(count, line_multiple(source.major)) - source.lines);
}

tn_status describe_source(Launch *launch, Source *source, Lines lines, Grouping grouping) {
    Matrix &matrix = lines.matrix;
    if (matrix.batch_stride == 0) lines.batch = 1;
    const Major major = major_for(lines, grouping);
    if (!suits_tma(matrix, major, lines.batch, lines.count, lines.k))
        TRY(stage_matrix(launch, &matrix, lines.batch, lines.count, lines.k, major == Major::K));
    source->major = major;
    source->lines = int(min_i64(lines.per_tile, round_up(lines.count, line_multiple(major))));
    source->is_batched = lines.batch > 1;
    source->is_shared = lines.is_shared;
    const int sharers = lines.is_shared ? 2 : 1;
    const MapDim matrices = {lines.batch, matrix.batch_stride, 1};
    if (major == Major::MN)
        return make_tensor_map(&source->map, matrix.data, matrix.dtype,
                               {{lines.count, 1, PANEL_SIDE},
                                {lines.k, matrix.column_stride, PANEL_SIDE / sharers},
                                matrices});
    return make_tensor_map(&source->map, matrix.data, matrix.dtype,
                           {{lines.k, 1, int(SWIZZLE_BYTES / dtype_size(matrix.dtype))},
                            {lines.count, matrix.row_stride, source->lines / sharers},
                            matrices},
                           matrix.dtype == TN_FLOAT32);
}

tn_status describe_output(Destination *output, const Gemm &gemm, int64_t batch) {
    const int64_t size = dtype_size(gemm.output_dtype);
    output->data = gemm.output;
    output->m = gemm.m;
    output->n = gemm.n;
    output->is_batched = batch > 1;
    output->has_map = (uintptr_t(gemm.output) | gemm.n * size) % TMA_ALIGNMENT == 0;
    if (!output->has_map) return TN_OK;
    return make_tensor_map(&output->map, gemm.output, gemm.output_dtype,
                           {{gemm.n, 1, int(SWIZZLE_BYTES / size)},
                            {gemm.m, gemm.n, WARP_ROWS},
                            {batch, gemm.m * gemm.n, 1}});
}

} // namespace

Tiling choose_tiling(const Launch *launch, const Gemm &gemm, Grouping grouping,
                     std::initializer_list<int> widths) {
    Tiling best = {};
    double fewest = INFINITY;
    for (const int width : widths) {
        for (const Pairing pairing : {Pairing::NONE, Pairing::SHARES_A, Pairing::SHARES_B}) {
            // Tiles that lie one above the other may belong to different groups.
            if (pairing == Pairing::SHARES_B && grouping == Grouping::ROWS) continue;
            // The narrowest tiles' steps are too short to hide their waiting for each other.
            if (pairing != Pairing::NONE && width < TILE_ROWS) continue;
            const double cycles = cycles_for(launch, gemm, {width, pairing}, grouping);
            if (cycles < fewest) fewest = cycles, best = {width, pairing};
        }
    }
    return best;
}

tn_status stage_matrix(Launch *launch, Matrix *matrix, int64_t batch, int64_t rows, int64_t columns,
                       bool row_major) {
    const Matrix from = row_major ? *matrix : transposed(*matrix);
    if (!row_major) std::swap(rows, columns);
    const int64_t size = dtype_size(from.dtype), pitch = staged_pitch(columns * size) / size;
    void *memory;
    TRY(launch->scratch(launch, &memory, batch * rows * pitch * size));
    const Matrix to = {static_cast<char *>(memory), from.dtype, rows * pitch, pitch, 1};
    *matrix = row_major ? to : transposed(to);
    const auto operand = [&](const Matrix &side) {
        return Operand{
            const_cast<char *>(side.data),
            side.dtype,
            {side.column_stride * size, side.row_stride * size, side.batch_stride * size}};
    };
    const Loop loop = {
        3, 2, batch * rows * columns, {columns, rows, batch}, {operand(to), operand(from)}};
    const char *name = launch->kernel;
    TRY(cuda_copy(launch, &loop));
    launch->kernel = name; // the trace keeps the matmul's
    return TN_OK;
}

tn_status prepare_gemm(Launch *launch, TiledGemm *tiled, const Gemm &gemm, Tiling tiling,
                       Grouping grouping, const int32_t *ends) {
    constexpr unsigned BAND_TILES = 16;
    const int64_t batch = grouping == Grouping::ROWS ? 1 : gemm.batch,
                  down = clusters_down(gemm, tiling, grouping),
                  across = clusters_across(gemm, tiling);
    if (max_i64(max_i64(gemm.m, gemm.n), max_i64(gemm.k, batch * down * across)) > LONGEST_SIDE)
        return FAIL(TN_ERROR_UNSUPPORTED,
                    "a matmul of %" PRId64 " x %" PRId64 " x %" PRId64 " is too large for TMA",
                    gemm.m, gemm.k, gemm.n);
    TRY(describe_source(launch, &tiled->a,
                        {gemm.a, gemm.batch, gemm.m, gemm.k, TILE_ROWS,
                         tiling.pairing == Pairing::SHARES_A, grouping == Grouping::ROWS},
                        grouping));
    TRY(describe_source(launch, &tiled->b,
                        {transposed(gemm.b), gemm.batch, gemm.n, gemm.k, tiling.width,
                         tiling.pairing == Pairing::SHARES_B, false},
                        grouping));
    tiled->schedule = {tiling,
                       int(batch),
                       int(gemm.m),
                       int(gemm.n),
                       int(gemm.k),
                       k_per_stage(gemm),
                       int(ceil_div(gemm.k, k_per_stage(gemm))),
                       unsigned(down),
                       unsigned(across),
                       BAND_TILES / tiling.blocks_down(),
                       last_start(tiled->a, gemm.m),
                       last_start(tiled->b, gemm.n),
                       grouping,
                       ends,
                       nullptr};
    if (grouping != Grouping::NONE) TRY(queue_survey(launch, &tiled->schedule, gemm.batch));
    return describe_output(&tiled->output, gemm, batch);
}

} // namespace hopper
