/* A direct convolution, or its input's gradient: micro-kernels read pixels where they lie, so no
 * patches are gathered.
 *
 * A task makes one tile of positions for one block of filters. It goes through K in blocks, in the
 * order of the weight's memory, and adds each block's products to the tile's sums. That order is
 * the same however the work is cut, so the bits do not depend on the thread count. */
#include "backends/cpu/conv/micro_kernels.h"
#include "backends/cpu/conv/padding.h"
#include "backends/cpu/conv/staging.h"
#include "backends/cpu/gemm/packed.h"
#include "backends/cpu/gemm/sharing.h"
#include "runtime/interrupt.h"
#include "runtime/parallel.h"

#include <stdatomic.h>

#define cpu_conv_direct VARIANT(cpu_conv_direct)
Kernel cpu_conv_direct;

enum {
    LINE = CACHE_LINE / sizeof(Value),
    TILE_BYTES = 384 << 10, /* a tile's pixels and sums stay in the second-level cache */
    FEWEST_POSITIONS = 192, /* that make up for fetching the weights */
    MOST_POSITIONS = 1024,
    SMALLEST_TILE = 4 * MOST_ROWS, /* that is cut for the sake of idle threads */
    WIDEST_DEPTHWISE = 512,
    DEPTHWISE_BYTES = 8 << 10, /* of weights, which share the first-level cache with their pixels */
};

/* What a worker keeps from one task to the next. */
typedef struct Workspace {
    _Alignas(CACHE_LINE) int64_t tile_index;
    Tile tile;
    int64_t staged_channel; /* the first of those in `staged`, or -1 */
    void *tile_memory;
    Value *staged, *sums, *weights;
} Workspace;

typedef struct DirectJob {
    const Conv *conv;
    Tiling tiling;
    bool is_depthwise, reads_in_place;
    int64_t channels, taps; /* of a filter */
    int64_t block_channels, block_taps, k_blocks;
    int64_t group_filters;                   /* a depthwise convolution counts as one group */
    int64_t width, blocks_per_group, blocks; /* of filters */
    int64_t filter_lanes;                    /* see MOST_FILTER_LANES */
    Pixels staged;                           /* only its strides */
    Value *shared_weights;                   /* NULL if each task packs its own */
    Workspace *workspaces;
    atomic_bool *met_non_finite; /* NULL if no padding could meet such a weight */
} DirectJob;

static Range part_of(int64_t total, int64_t length, int64_t index) {
    return (Range){index * length, min_i64(length, total - index * length)};
}

static Range filters_at(const DirectJob *job, int64_t block) {
    Range filters = part_of(job->group_filters, job->width, block % job->blocks_per_group);
    filters.first += block / job->blocks_per_group * job->group_filters;
    return filters;
}

/* Blocks follow the weight's memory, so only one of their two ranges is ever a part. */
static KBlock k_block_at(const DirectJob *job, int64_t index) {
    const int64_t channel_parts = ceil_div(job->channels, job->block_channels);
    return (KBlock){part_of(job->channels, job->block_channels, index % channel_parts),
                    part_of(job->taps, job->block_taps, index / channel_parts)};
}

static Value *shared_weights_at(const DirectJob *job, int64_t block, int64_t k_block) {
    return job->shared_weights +
           (block * job->k_blocks + k_block) * job->block_channels * job->block_taps * job->width;
}

static int64_t packed_length(const DirectJob *job, int64_t filters, int64_t terms) {
    return terms / job->filter_lanes * round_up(filters, VECTOR_LANES);
}

static void pack(const DirectJob *job, Value *packed, Range filters, KBlock block) {
    pack_filters(packed, job->conv, filters, block, job->filter_lanes);
    if (!job->met_non_finite) return;
    const int64_t count =
        packed_length(job, filters.count, block.channels.count * block.taps.count);
    VectorBits nans = {0};
    for (int64_t i = 0; i < count; i += VECTOR_LANES)
        nans |= (VectorBits)(vector_load(packed + i) * 0);
    if (mask_bits(lanes_with_nan((Vector)nans))) *job->met_non_finite = true;
}

static void pack_shared(const void *context, int64_t task, int worker) {
    (void)worker;
    const DirectJob *job = context;
    const int64_t block = task / job->k_blocks, k_block = task % job->k_blocks;
    pack(job, shared_weights_at(job, block, k_block), filters_at(job, block),
         k_block_at(job, k_block));
}

/* Where a tile's pixels are found, from the first channel that `filters` read. */
static Pixels find_source(const DirectJob *job, Workspace *own, Range filters) {
    const FeatureMap *map = conv_source(job->conv);
    const Range channels =
        job->is_depthwise
            ? filters
            : (Range){filters.first / job->group_filters * job->channels, job->channels};
    if (job->reads_in_place) return (Pixels){(Value *)map->data + channels.first, map->channels, 1};
    const Pixels staged = {own->staged, job->staged.pixel_stride, job->staged.channel_stride};
    if (own->staged_channel != channels.first)
        stage_source(staged, job->conv, &own->tile.source, channels);
    own->staged_channel = channels.first;
    return staged;
}

static void add_k_block(const DirectJob *job, const Tile *tile, Products products, KBlock block) {
    Tap taps[K_BLOCK];
    const Tap unit = {products.pixel_stride,
                      packed_length(job, products.filters, block.channels.count)};
    products.taps = taps;
    products.channels = block.channels.count;
    products.source += block.channels.first * products.channel_stride;
    for (int64_t i = 0; i < tile->region_count; i++) {
        products.region = &tile->regions[i];
        products.tap_count = list_taps(taps, &job->tiling, tile, products.region, block.taps, unit);
        if (products.tap_count > 0 || products.bias)
            (job->is_depthwise ? add_depthwise_products : add_dense_products)(&products);
    }
}

static void convolve_tile(const void *context, int64_t task, int worker) {
    const DirectJob *job = context;
    const Conv *conv = job->conv;
    Workspace *own = &job->workspaces[worker];
    const int64_t block = task % job->blocks, size = dtype_size(conv->dtype);
    if (own->tile_index != task / job->blocks) {
        own->tile_index = task / job->blocks;
        own->tile = find_tile(own->tile_memory, &job->tiling, own->tile_index, job->reads_in_place);
        own->staged_channel = -1;
    }
    const Range filters = filters_at(job, block);
    const int64_t padded = round_up(filters.count, VECTOR_LANES);
    _Alignas(CACHE_LINE) Value bias[WIDEST_DEPTHWISE];
    memset(bias, 0, (size_t)padded * sizeof(Value));
    if (conv->bias)
        copy_run(bias, conv->bias + filters.first * size, conv->dtype, size, filters.count);

    const FeatureMap *target = conv_target(conv);
    const bool sums_in_place = job->reads_in_place && (job->is_depthwise || job->filter_lanes > 1 ||
                                                       padded == filters.count);
    const Pixels source = find_source(job, own, filters),
                 sums = sums_in_place ? (Pixels){(Value *)target->data +
                                                     own->tile.first_position * target->channels +
                                                     filters.first,
                                                 target->channels, 1}
                                      : (Pixels){own->sums, padded, 1};
    Products products = {.filters = filters.count,
                         .filter_lanes = job->filter_lanes,
                         .source = source.values,
                         .pixel_stride = source.pixel_stride,
                         .channel_stride = source.channel_stride,
                         .weights = own->weights,
                         .bias = bias,
                         .sums = sums.values,
                         .sums_stride = sums.pixel_stride,
                         .is_in_place = sums_in_place};
    for (int64_t i = 0; i < job->k_blocks && !poll_interrupt(); i++, products.bias = NULL) {
        const KBlock k_block = k_block_at(job, i);
        if (job->shared_weights)
            products.weights = shared_weights_at(job, block, i);
        else
            pack(job, own->weights, filters, k_block);
        add_k_block(job, &own->tile, products, k_block);
    }
    if (!sums_in_place) write_sums(conv, &own->tile, filters, sums);
}

/* The length of equal parts that are no longer than `longest`. */
static int64_t even_part(int64_t total, int64_t longest) {
    return ceil_div(total, ceil_div(total, max_i64(longest, 1)));
}

/* With channels first, each channel of a depthwise block is one more stream of memory. */
static int64_t most_vectors(const DirectJob *job) {
    if (!job->is_depthwise) return MOST_VECTORS;
    if (!job->conv->channels_last) return 2;
    return min_i64(WIDEST_DEPTHWISE / VECTOR_LANES, DEPTHWISE_BYTES / VECTOR_BYTES / job->taps);
}

static bool suits_filter_lanes(const DirectJob *job) {
    const int64_t lanes = job->filter_lanes;
    return job->group_filters * lanes <= VECTOR_LANES && job->channels % lanes == 0 &&
           (job->conv->channels_last || job->taps * lanes <= K_BLOCK);
}

static void choose_filter_blocks(DirectJob *job) {
    const Conv *conv = job->conv;
    const int64_t groups = job->is_depthwise ? 1 : conv->groups;
    job->group_filters = conv_target(conv)->channels / groups;
    job->width =
        even_part(ceil_div(job->group_filters, VECTOR_LANES), most_vectors(job)) * VECTOR_LANES;
    job->blocks_per_group = ceil_div(job->group_filters, job->width);
    job->blocks = groups * job->blocks_per_group;
    job->filter_lanes = MOST_FILTER_LANES;
    while (job->filter_lanes > 1 && !suits_filter_lanes(job))
        job->filter_lanes /= 2;
}

static void choose_k_blocks(DirectJob *job) {
    const bool last = job->conv->channels_last;
    const int64_t lanes = job->filter_lanes;
    job->block_taps = even_part(job->taps, last ? K_BLOCK / job->channels : K_BLOCK);
    job->block_channels =
        lanes * even_part(job->channels / lanes, (last ? K_BLOCK : K_BLOCK / job->taps) / lanes);
    job->k_blocks =
        ceil_div(job->channels, job->block_channels) * ceil_div(job->taps, job->block_taps);
}

/* Tiles are as large as the cache allows, and are cut further only to keep every thread busy. */
static void choose_tiles(DirectJob *job, int threads) {
    Tiling *tiling = &job->tiling;
    const int64_t channels = job->is_depthwise ? job->width : job->channels,
                  per_position =
                      job->width + channels * tiling->most_sources / tiling->most_positions;
    int64_t positions = clamp_i64(TILE_BYTES / (int64_t)sizeof(Value) / per_position,
                                  FEWEST_POSITIONS, MOST_POSITIONS);
    do {
        cut_tiles(tiling, positions);
        positions = tiling->most_positions - 1;
    } while (!shares_out_evenly(tiling->count * job->blocks, threads) && positions > SMALLEST_TILE);
}

/* A wide window gives an image many regions. If a tile has few rows, those in its corners are so
 * small that their micro-tiles waste more than the products with the rows' padding would. */
static bool gains_by_padded_rows(const DirectJob *job) {
    const Axis *axes = job->tiling.axes;
    const Window *window = &axes[TILE_X].window;
    if (job->tiling.backward || window->dilation > 1 || window->padding < 2 ||
        window->padding >= window->size)
        return false;
    const int64_t rows =
                      axes[TILE_SAMPLES].tile_length * axes[TILE_Z].tile_length * axes[TILE_Y].size,
                  wasted_rows =
                      job->is_depthwise ? 2 : 1 + MOST_VECTORS / (job->width / VECTOR_LANES);
    return rows < wasted_rows * axes[TILE_Y].span_count;
}

/* Planes that start an odd number of lines apart do not compete for the cache's sets. */
static Pixels staged_layout(const DirectJob *job) {
    if (job->is_depthwise) return (Pixels){NULL, job->width, 1};
    if (job->conv->channels_last) return (Pixels){NULL, job->channels, 1};
    if (job->filter_lanes > 1) return (Pixels){NULL, round_up(job->channels, VECTOR_LANES), 1};
    return (Pixels){NULL, 1, (ceil_div(job->tiling.most_sources, LINE) | 1) * LINE};
}

static tn_status allocate(Launch *launch, DirectJob *job, int threads) {
    const Tiling *tiling = &job->tiling;
    const int64_t k_block = round_up(job->block_channels * job->block_taps * job->width, LINE),
                  staged = job->reads_in_place
                               ? 0
                               : round_up(max_i64(tiling->most_sources * job->staged.pixel_stride,
                                                  job->channels * job->staged.channel_stride),
                                          LINE),
                  sums = round_up(tiling->most_positions * job->width, LINE),
                  tile = round_up(tile_bytes(tiling), CACHE_LINE) / (int64_t)sizeof(Value),
                  shared = tiling->count > 2 ? job->blocks * job->k_blocks * k_block : 0;
    void *memory;
    TRY(launch->scratch(launch, &memory,
                        threads * (int64_t)sizeof(Workspace) +
                            (threads * (tile + staged + sums + k_block) + shared) *
                                (int64_t)sizeof(Value)));
    job->workspaces = memory;
    Value *next = (Value *)(job->workspaces + threads);
    for (int i = 0; i < threads; i++, next += tile + staged + sums + k_block)
        job->workspaces[i] = (Workspace){.tile_index = -1,
                                         .tile_memory = next,
                                         .staged = next + tile,
                                         .sums = next + tile + staged,
                                         .weights = next + tile + staged + sums};
    job->shared_weights = shared > 0 ? next : NULL;
    return TN_OK;
}

tn_status cpu_conv_direct(Launch *launch, const void *problem) {
    const Conv *conv = problem;
    atomic_bool met_non_finite = false;
    DirectJob job = {.conv = conv,
                     .is_depthwise = is_depthwise(conv),
                     .reads_in_place = conv->channels_last && conv->dtype == VALUE_DTYPE,
                     .channels = conv_source(conv)->channels / conv->groups,
                     .taps = spatial_size(&conv->weight),
                     .met_non_finite = reads_padding(conv) ? &met_non_finite : NULL};
    const int64_t outputs = feature_count(conv_target(conv));
    int threads = outputs < SERIAL_WORK / (conv_k(conv) + 16) ? 1 : launch->threads;
    TRY(start_tiling(launch, &job.tiling, conv));
    choose_filter_blocks(&job);
    choose_k_blocks(&job);
    choose_tiles(&job, threads);
    if (gains_by_padded_rows(&job)) {
        job.reads_in_place = false;
        pad_rows(&job.tiling);
        choose_tiles(&job, threads);
    }
    job.staged = staged_layout(&job);
    const int64_t tasks = job.tiling.count * job.blocks;
    threads = (int)min_i64(threads, tasks);
    TRY(allocate(launch, &job, threads));
    if (job.shared_weights) parallel_for(threads, job.blocks * job.k_blocks, pack_shared, &job);
    parallel_for(threads, tasks, convolve_tile, &job);
    if (met_non_finite) add_padding_nans(conv);
    return TN_OK;
}
