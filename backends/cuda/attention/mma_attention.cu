// Invariant attention (ops/attention/invariant.h) with mma.sync, for any shape, layout and mask.
// With few queries it is the kernel for decoding: it reads a shared head of keys once, and splits
// the keys among thread blocks to fill the GPU.
#include "backends/cuda/attention/mma_tile.cuh"
#include "backends/cuda/hopper/launch.cuh"

namespace {

constexpr int TALL_GROUPS = 4, TALL_ROWS = 16 * TALL_GROUPS;
constexpr int MOST_CLUSTERED_SPLITS = 8;
// Every warp scans a mask of up to so many bytes for itself, which is quicker than another launch.
constexpr int MOST_SCANNED_BYTES = 8192;

template <typename Element, int GROUPS>
__global__ void __launch_bounds__(STREAM_THREADS, 2)
    attend_with_mma(const __grid_constant__ MmaJob job) {
    MmaTile<Element, GROUPS> tile(job);
    if (GROUPS == 1) tile.prefetch();
    wait_for_turn();
    tile.attend();
}

template <typename Element>
__global__ void merge_splits(const __grid_constant__ MmaJob job) {
    wait_for_turn();
    const Attention &attention = job.attention;
    const int index = blockIdx.x, column = blockIdx.y * blockDim.x + threadIdx.x,
              queries = int(attention.queries), heads = int(attention.query.count);
    if (column < attention.value_size)
        merge_partials<Element>(attention, job.partials,
                                {index / queries / heads, index / queries % heads, index % queries},
                                column, job.partials.counts[index]);
}

// Tiles that take all the keys, with `rows` rows each.
int64_t count_tiles(const Attention &attention, int rows) {
    const int group = shared_heads(&attention);
    return attention.batch * (attention.query.count / group) *
           ceil_div(attention.queries * group, rows) * ceil_div(attention.value_size, TILE_COLUMNS);
}

// The number that takes the least time, counted in blocks of keys.
int choose_splits(const Launch *launch, const Attention &attention) {
    constexpr int START = 1, MERGE = 2, MOST_WAVES = 8;
    // With more rows, the partial sums would take more memory than the keys do.
    if (attention.queries * shared_heads(&attention) > TALL_ROWS) return 1;
    const int64_t tiles = count_tiles(attention, 16), places = 2 * launch->hardware->processors,
                  blocks = ceil_div(attention.keys, KEY_BLOCK);
    int64_t best = 1, least = ceil_div(tiles, places) * (START + blocks);
    for (int64_t waves = 1; waves <= MOST_WAVES; waves++) {
        const int64_t each = ceil_div(blocks, max_i64(waves * places / tiles, 1)),
                      splits = ceil_div(blocks, each),
                      time = ceil_div(tiles * splits, places) * (START + each) + MERGE;
        if (time < least) best = splits, least = time;
    }
    return int(best);
}

bool has_one_short_mask_row(const Attention &attention, int group) {
    const Heads &mask = attention.bias;
    return (attention.queries == 1 || !mask.row_stride) && (group == 1 || !mask.head_stride) &&
           mask.column_stride == 1 && attention.keys * dtype_size(mask.dtype) <= MOST_SCANNED_BYTES;
}

template <typename Element, int GROUPS>
tn_status launch_tiles(Launch *launch, const Attention &attention, int splits, bool clusters) {
    MmaJob job = {};
    job.attention = attention;
    job.scale = exponent_scale(attention.scale);
    job.group = shared_heads(&attention);
    job.tiles = int(ceil_div(attention.queries * job.group, 16 * GROUPS));
    job.splits = splits;
    job.is_invariant = launch->plan || splits > 1;
    job.scans_mask =
        GROUPS == 1 && attention.bias.data && has_one_short_mask_row(attention, job.group);
    job.merges_in_cluster = splits > 1 && clusters;
    job.has_aligned_queries = has_aligned_rows(attention.query);
    job.has_aligned_keys = has_aligned_rows(attention.key);
    job.has_aligned_values = has_aligned_rows(attention.value);
    if (splits > 1) TRY(allocate_partials(launch, &job.partials, attention));
    if (attention.bias.data && !job.scans_mask) TRY(find_spans(launch, &job.table, attention));

    const int64_t heads = attention.batch * attention.query.count,
                  chunks = ceil_div(attention.value_size, TILE_COLUMNS);
    const hopper::Grid grid = {
        dim3(unsigned(heads / job.group * job.tiles * splits), unsigned(chunks)), STREAM_THREADS,
        hopper::shared_bytes_for<MmaMemory<GROUPS>>, job.merges_in_cluster ? splits : 1};
    TRY((hopper::launch_grid<attend_with_mma<Element, GROUPS>>(launch, grid, job)));
    if (splits == 1 || job.merges_in_cluster) return TN_OK;
    return launch_early(launch, merge_splits<Element>, heads * attention.queries, chunks,
                        TILE_COLUMNS, job);
}

template <typename Element>
tn_status attend(Launch *launch, const Attention &attention) {
    if (attention.queries * shared_heads(&attention) > 16 &&
        count_tiles(attention, TALL_ROWS) >= launch->hardware->processors)
        return launch_tiles<Element, TALL_GROUPS>(launch, attention, 1, false);
    const int splits = choose_splits(launch, attention);
    return launch_tiles<Element, 1>(launch, attention, splits,
                                    is_hopper(launch) && splits <= MOST_CLUSTERED_SPLITS);
}

} // namespace

tn_status mma_attention(Launch *launch, const void *problem) {
    const Attention &attention = *static_cast<const Attention *>(problem);
    if (launch->hardware->compute_capability < 80)
        return FAIL(TN_ERROR_UNSUPPORTED,
                    "invariant attention in 16 bits needs a GPU of compute capability 8.0 or more; "
                    "use float32, or the portable profile");
    TRY(check_sizes(attention));
    launch->math = "tensor_core";
    return attention.query.dtype == TN_FLOAT16 ? attend<half>(launch, attention)
                                               : attend<nv_bfloat16>(launch, attention);
}
