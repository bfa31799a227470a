// Invariant attention (ops/attention/invariant.h) over prompts. One warp loads with TMA, and the
// other warpgroups multiply with wgmma. It gives the bits of attention/mma_attention.cu.
#include "backends/cuda/hopper/attention_consumer.cuh"
#include "backends/cuda/hopper/launch.cuh"

#include <numeric>

namespace hopper {
namespace {

constexpr int LARGEST_SIZE = 2 * WIDEST_STAGE, MOST_PACKED_HEADS = 16;

template <typename Memory>
__device__ void produce(const AttentionJob &job, Memory &memory) {
    const Attention &attention = job.attention;
    const bool issues = elect_one();
    AttentionTile<Memory::ROWS> tile;
    RingPosition<Memory::QUERY_STAGES> queries;
    RingPosition<Memory::STAGES> block;
    const auto load = [&](auto &panels, Mbarrier &full, const CUtensorMap &map, int left, int head,
                          int row) {
        if (!issues) return;
        full.arrive_expecting(sizeof panels);
        for (int i = 0; i < Memory::PANELS; i++)
            load_box(panels[i], map, full, left + i * PANEL_COLUMNS, head, row, tile.corner.sample);
    };
    const auto load_block = [&](const CUtensorMap &map, int left, int head, int start) {
        memory.empty[block.stage].wait(block.parity ^ 1);
        load(memory.blocks[block.stage], memory.full[block.stage], map, left, head, start);
        block.advance();
    };
    for (int round = 0; tile.find(job, round); round++) {
        const int head = tile.corner.head, heads = int(attention.query.count),
                  key_head = head / (heads / int(attention.key.count)),
                  value_head = head / (heads / int(attention.value.count));
        for (int half = 0; half < Memory::HALVES; half++, queries.advance()) {
            memory.queries_empty[queries.stage].wait(queries.parity ^ 1);
            load(memory.queries[queries.stage], memory.queries_full[queries.stage], job.query_map,
                 half * Memory::SIZE, head, tile.corner.query);
        }
        for (Pass pass = tile.pass_after(job, {}); pass.exists(); pass = tile.pass_after(job, pass))
            for (int start = pass.origin; start < pass.end; start += KEY_BLOCK) {
                for (int half = 0; half < Memory::HALVES; half++)
                    load_block(job.key_map, half * Memory::SIZE, key_head, start);
                load_block(job.value_map, tile.left, value_head, start);
            }
    }
}

template <typename Element, int HEAD_SIZE, int CONSUMERS>
__global__ void __launch_bounds__((1 + CONSUMERS) * WARPGROUP_THREADS, 1)
    attend_with_wgmma(const __grid_constant__ AttentionJob job) {
    using Memory = AttentionMemory<HEAD_SIZE, CONSUMERS>;
    constexpr int CONSUMING_WARPS = CONSUMERS * WARPGROUP_THREADS / WARP_THREADS;
    Memory &memory = shared_as<Memory>();
    if (threadIdx.x == 0) {
        for (const CUtensorMap *map : {&job.query_map, &job.key_map, &job.value_map})
            prefetch_map(*map);
        for (int i = 0; i < Memory::QUERY_STAGES; i++)
            memory.queries_full[i].init(1), memory.queries_empty[i].init(CONSUMING_WARPS);
        for (int i = 0; i < Memory::STAGES; i++)
            memory.full[i].init(1), memory.empty[i].init(CONSUMING_WARPS);
        publish_barriers();
    }
    __syncthreads();
    wait_for_turn();
    if (const int warpgroup = warpgroup_index(); warpgroup == 0) {
        shrink_registers<CONSUMERS == 2 ? 40 : 32>();
        if (warp_index() == 0) produce(job, memory);
    } else {
        grow_registers<CONSUMERS == 2 ? 232 : 160>();
        AttentionConsumer<Element, HEAD_SIZE, CONSUMERS>(job, memory, warpgroup - 1).run();
    }
}

int64_t size_of(const Attention &attention) {
    return max_i64(attention.head_size, attention.value_size);
}

int packed_heads(const Attention &attention) {
    return std::gcd(shared_heads(&attention), MOST_PACKED_HEADS);
}

tn_status map_heads(CUtensorMap *map, const Attention &attention, const Heads &heads, int64_t rows,
                    int64_t columns, int box_heads, int box_rows) {
    return make_tensor_map(map, heads.data, heads.dtype,
                           {{columns, 1, PANEL_COLUMNS},
                            {heads.count, heads.head_stride, box_heads},
                            {rows, heads.row_stride, box_rows},
                            {attention.batch, heads.batch_stride, 1}});
}

// A section must also last two rounds, or thread blocks would meet the same part of each.
int packs_in_section(const Launch *launch, const AttentionJob &job) {
    const Attention &attention = job.attention;
    const int64_t head_bytes = 2 * attention.keys * (attention.head_size + attention.value_size),
                  fitting = launch->hardware->cache_bytes / 2 / head_bytes *
                            (shared_heads(&attention) >> job.pack_bits << job.halves_bit),
                  wanted = max_i64(fitting, ceil_div(2 * launch->hardware->processors, job.tiles));
    return int(ceil_div(job.packs, ceil_div(job.packs, wanted)));
}

template <typename Element, int HEAD_SIZE, int CONSUMERS>
tn_status launch_tiles(Launch *launch, const Attention &attention) {
    using Memory = AttentionMemory<HEAD_SIZE, CONSUMERS>;
    const int pack = packed_heads(attention), tile_queries = Memory::ROWS / pack;
    AttentionJob job = {};
    job.attention = attention;
    job.scale = exponent_scale(attention.scale);
    job.pack_bits = ceil_log2(pack);
    job.halves_bit = attention.value_size > WIDEST_STAGE;
    job.packs = int(attention.batch * attention.query.count / pack) << job.halves_bit;
    job.tiles = int(ceil_div(attention.queries, tile_queries));
    job.section_packs = packs_in_section(launch, job);
    job.is_invariant = launch->plan;
    TRY(map_heads(&job.query_map, attention, attention.query, attention.queries,
                  attention.head_size, pack, tile_queries));
    TRY(map_heads(&job.key_map, attention, attention.key, attention.keys, attention.head_size, 1,
                  KEY_BLOCK));
    TRY(map_heads(&job.value_map, attention, attention.value, attention.keys, attention.value_size,
                  1, KEY_BLOCK));
    if (attention.bias.data) TRY(find_spans(launch, &job.table, attention));
    const Grid grid = {unsigned(min_i64(job.packs * job.tiles, launch->hardware->processors)),
                       (1 + CONSUMERS) * WARPGROUP_THREADS, shared_bytes_for<Memory>};
    return launch_grid<attend_with_wgmma<Element, HEAD_SIZE, CONSUMERS>>(launch, grid, job);
}

// Small heads leave registers for a third warpgroup, whose larger tiles suit long prompts.
template <typename Element>
tn_status attend(Launch *launch, const Attention &attention) {
    const int64_t rows = attention.queries * packed_heads(attention),
                  all_rows = attention.batch * attention.query.count * attention.queries;
    if (size_of(attention) > 128) return launch_tiles<Element, 256, 2>(launch, attention);
    if (size_of(attention) > 64) return launch_tiles<Element, 128, 2>(launch, attention);
    return rows >= 2048 && all_rows >= 512 * launch->hardware->processors
               ? launch_tiles<Element, 64, 3>(launch, attention)
               : launch_tiles<Element, 64, 2>(launch, attention);
}

// A tensor map broadcasts no dim.
bool has_tensor_map(const Attention &attention, const Heads &heads, int64_t rows) {
    return has_aligned_rows(heads) && (attention.batch == 1 || heads.batch_stride > 0) &&
           (heads.count == 1 || heads.head_stride > 0) && (rows == 1 || heads.row_stride > 0);
}

} // namespace
} // namespace hopper

bool suits_hopper_attention(const Launch *launch, const void *problem) {
    using namespace hopper;
    const Attention &attention = *static_cast<const Attention *>(problem);
    return is_hopper(launch) && size_of(attention) <= LARGEST_SIZE &&
           has_tensor_map(attention, attention.query, attention.queries) &&
           has_tensor_map(attention, attention.key, attention.keys) &&
           has_tensor_map(attention, attention.value, attention.keys) &&
           has_aligned_rows(attention.output) && attention.value_size % 8 == 0 &&
           (!attention.bias.data || attention.bias.column_stride == 1);
}

// With fewer rows for each head of keys, or with few tiles, splitting the keys is quicker.
bool fills_hopper_tiles(const Launch *launch, const void *problem) {
    const Attention &attention = *static_cast<const Attention *>(problem);
    // The models with wide heads have sliding windows, whose many passes suit smaller tiles.
    if (launch->plan && attention.bias.data && attention.value_size > hopper::WIDEST_STAGE)
        return false;
    const int pack = hopper::packed_heads(attention);
    const int64_t packs = attention.batch * attention.query.count / pack;
    return attention.queries * shared_heads(&attention) > 128 ||
           (attention.queries * pack > 16 && 2 * packs >= launch->hardware->processors);
}

tn_status hopper_attention(Launch *launch, const void *problem) {
    const Attention &attention = *static_cast<const Attention *>(problem);
    TRY(check_sizes(attention));
    launch->math = "tensor_core";
    return attention.query.dtype == TN_FLOAT16 ? hopper::attend<half>(launch, attention)
                                               : hopper::attend<nv_bfloat16>(launch, attention);
}
