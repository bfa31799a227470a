// Invariant attention (ops/attention/invariant.h) with mma.sync, for any shape, layout and mask.
// With few queries it is the kernel for decoding: it reads a shared head of keys once, and splits
// the keys among thread blocks to fill the GPU.
#include "backends/cuda/attention/mma_consumer.cuh"
#include "backends/cuda/attention/mma_producer.cuh"
#include "backends/cuda/hopper/launch.cuh"

namespace {

constexpr int TALL_GROUPS = 2, TALL_ROWS = 16 * TALL_GROUPS;
// With more rows for a head of keys, the partial sums would take more memory than the keys do.
constexpr int MOST_SPLIT_ROWS = 128;
constexpr int MOST_CLUSTERED_BLOCKS = 8;
// Each thread block scans a mask of up to so many bytes, which is quicker than another launch.
constexpr int MOST_SCANNED_BYTES = 16384;

// The splits of a tile are a cluster, or else merge_splits follows.
template <typename Element>
__device__ void finish_split(const MmaTile<1> &tile) {
    const MmaJob &job = tile.job;
    const int blocks = blocks_in(tile.span), lane = threadIdx.x % WARP_THREADS;
    if (!job.merges_in_cluster) {
        if (job.attention.bias.data && tile.split + tile.left == 0 && threadIdx.x < tile.rows)
            job.partials.counts[index_of(job.attention, tile.row_at(lane))] = blocks;
        return;
    }
#if __CUDA_ARCH__ >= 900
    constexpr int PARTS = TILE_COLUMNS / WARP_THREADS;
    const int splits = job.splits.divisor, warp = threadIdx.x / WARP_THREADS;
    hopper::sync_cluster();
    for (int i = warp * splits + tile.split; i < tile.rows * PARTS;
         i += MMA_THREADS / WARP_THREADS * splits)
        if (const int column = i % PARTS * WARP_THREADS; column < tile.columns)
            merge_partials<Element>(job.attention, job.partials, tile.row_at(i / PARTS),
                                    tile.left + column + lane, __shfl_sync(~0U, blocks, i / PARTS));
#endif
}

template <typename Element, int GROUPS>
__global__ void __launch_bounds__(MMA_THREADS, 2)
    attend_with_mma(const __grid_constant__ MmaJob job) {
    MmaTile<GROUPS> tile(job);
    const bool loads = hopper::warp_index() >= ROLE_WARPS;
    if (GROUPS == 1 && loads) MmaProducer<GROUPS>(tile).prefetch();
    wait_for_turn();
    tile.template find_spans<Element>();
    if (loads)
        MmaProducer<GROUPS>(tile).run();
    else
        MmaConsumer<Element, GROUPS>(tile).run();
    if constexpr (GROUPS == 1)
        if (job.splits.divisor > 1) finish_split<Element>(tile);
}

template <typename Element>
__global__ void merge_splits(const __grid_constant__ MmaJob job) {
    const Attention &attention = job.attention;
    const int index = blockIdx.x, column = blockIdx.y * blockDim.x + threadIdx.x,
              queries = int(attention.queries), heads = int(attention.query.count);
    const Row row = {index / queries / heads, index / queries % heads, index % queries};
    wait_for_turn();
    merge_partials<Element>(attention, job.partials, row, column,
                            attention.bias.data ? job.partials.counts[index]
                                                : blocks_in(span_of(attention, {}, row)));
}

// Tiles that take all the keys, with `rows` rows each.
int64_t count_tiles(const Attention &attention, int rows) {
    const int group = shared_heads(&attention);
    return attention.batch * (attention.query.count / group) *
           ceil_div(attention.queries * group, rows) * ceil_div(attention.value_size, TILE_COLUMNS);
}

// A thread block on each SM uses all of the memory's bandwidth, and more splits only add work.
int choose_splits(const Launch *launch, const Attention &attention) {
    if (attention.queries * shared_heads(&attention) > MOST_SPLIT_ROWS) return 1;
    const int64_t blocks = ceil_div(attention.keys, KEY_BLOCK),
                  most = max_i64(launch->hardware->processors / count_tiles(attention, 16), 1);
    return int(ceil_div(blocks, ceil_div(blocks, most)));
}

// A cluster saves a launch, but in a long call it finds room later than single thread blocks do.
bool forms_clusters(const Launch *launch, const Attention &attention, int splits) {
    return is_hopper(launch) && splits > 1 && attention.keys <= MOST_CLUSTERED_BLOCKS * KEY_BLOCK;
}

bool has_one_short_mask_row(const Attention &attention, int group) {
    const Heads &mask = attention.bias;
    return (attention.queries == 1 || !mask.row_stride) && (group == 1 || !mask.head_stride) &&
           mask.column_stride == 1 && attention.keys * dtype_size(mask.dtype) <= MOST_SCANNED_BYTES;
}

template <typename Element, int GROUPS>
tn_status launch_tiles(Launch *launch, const Attention &attention, int splits) {
    const int group = shared_heads(&attention);
    const int64_t heads = attention.query.count,
                  tiles = ceil_div(attention.queries * group, 16 * GROUPS);
    MmaJob job = {};
    job.attention = attention;
    job.scale = exponent_scale(attention.scale);
    job.splits = NarrowDivider::by(splits);
    job.tiles = NarrowDivider::by(tiles);
    job.groups = NarrowDivider::by(heads / group);
    job.group = NarrowDivider::by(group);
    job.key_heads = NarrowDivider::by(heads / attention.key.count);
    job.value_heads = NarrowDivider::by(heads / attention.value.count);
    job.is_invariant = launch->plan || splits > 1;
    job.scans_mask = GROUPS == 1 && attention.bias.data && has_one_short_mask_row(attention, group);
    job.merges_in_cluster = forms_clusters(launch, attention, splits);
    job.has_aligned_queries = has_aligned_rows(attention.query);
    job.has_aligned_keys = has_aligned_rows(attention.key);
    job.has_aligned_values = has_aligned_rows(attention.value);
    if (splits > 1) TRY(allocate_partials(launch, &job.partials, attention));
    if (attention.bias.data && !job.scans_mask) TRY(find_spans(launch, &job.table, attention));

    const dim3 blocks(unsigned(attention.batch * heads / group * tiles * splits),
                      unsigned(ceil_div(attention.value_size, TILE_COLUMNS)));
    const hopper::Grid grid = {blocks, MMA_THREADS, hopper::shared_bytes_for<MmaMemory<GROUPS>>,
                               job.merges_in_cluster ? splits : 1};
    TRY((hopper::launch_grid<attend_with_mma<Element, GROUPS>>(launch, grid, job)));
    if (splits == 1 || job.merges_in_cluster) return TN_OK;
    return launch_early(launch, merge_splits<Element>, attention.batch * heads * attention.queries,
                        job.partials.width / PARTIAL_COLUMNS, PARTIAL_COLUMNS, job);
}

template <typename Element>
tn_status attend(Launch *launch, const Attention &attention) {
    if (attention.queries * shared_heads(&attention) > 16 &&
        count_tiles(attention, TALL_ROWS) >= launch->hardware->processors)
        return launch_tiles<Element, TALL_GROUPS>(launch, attention, 1);
    return launch_tiles<Element, 1>(launch, attention, choose_splits(launch, attention));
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
