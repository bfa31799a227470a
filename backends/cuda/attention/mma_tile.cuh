// A thread block's work in mma_attention.cu: a tile of 16 * GROUPS rows meets its blocks of keys.
//
// All four warps work on every row. They share the keys in the first matmul, eight at a time, and
// the values' columns in the second. So even a single query keeps them all busy.
#pragma once

#include "backends/cuda/attention/key_stream.cuh"
#include "backends/cuda/attention/partials.cuh"

constexpr int WARPS = STREAM_THREADS / WARP_THREADS;
constexpr int VALUE_PANELS = 2, TILE_COLUMNS = VALUE_PANELS * PANEL_COLUMNS;

struct MmaJob {
    Attention attention;
    SpanTable table;
    Partials partials; // only with splits
    float scale;
    int group; // the heads that share keys and values are neighbouring rows, query by query
    int tiles; // of such a group
    int splits;
    bool is_invariant, scans_mask, merges_in_cluster;
    bool has_aligned_queries, has_aligned_keys, has_aligned_values;
};

// It fits the 99 KiB that sm_86 allows, and two fit an SM of sm_90.
template <int GROUPS>
struct MmaMemory {
    static constexpr int ROWS = 16 * GROUPS, STAGES = GROUPS == 1 ? 5 : 3;
    Stage<ROWS> stages[STAGES];
    Panel<ROWS> weights[KEY_BLOCK / PANEL_COLUMNS];
    alignas(16) float largest[ROWS][WARPS], lanes[ROWS][QUAD][WARPS];
    Span spans[ROWS];
};

template <typename Element, int GROUPS>
class MmaTile {
    using Memory = MmaMemory<GROUPS>;
    static constexpr int ROWS = Memory::ROWS, OWN_ROWS = 2 * GROUPS, KEY_STEP = 8 * WARPS;
    using Scores = float[GROUPS][KEY_BLOCK / KEY_STEP * 4];
    using Sums = float[GROUPS][8]; // of a warp's 16 columns in a panel

    const MmaJob &job;
    const Attention &attention = job.attention;
    Memory &memory = hopper::shared_as<Memory>();
    const int warp = threadIdx.x / WARP_THREADS, lane = threadIdx.x % WARP_THREADS;
    const int split = blockIdx.x % job.splits, left = blockIdx.y * TILE_COLUMNS;
    int sample, head, top;
    KeyStream<ROWS, Memory::STAGES> stream;
    Tally tallies[OWN_ROWS];
    Sums totals[VALUE_PANELS] = {};

  public:
    // The tiles of late queries see the most keys, so they start first.
    __device__ explicit MmaTile(const MmaJob &of) : job(of) {
        const int tile = blockIdx.x / job.splits, heads = int(attention.query.count),
                  group = tile / job.tiles;
        sample = group / (heads / job.group);
        head = group % (heads / job.group) * job.group;
        top = (job.tiles - 1 - tile % job.tiles) * ROWS;

        stream.stages = memory.stages;
        stream.keys = matrix_of(attention.key, 0, int(attention.head_size), job.has_aligned_keys);
        stream.values =
            matrix_of(attention.value, left, min(int(attention.value_size) - left, TILE_COLUMNS),
                      job.has_aligned_values);
        for (int i = 0; i < GROUPS; i++)
            stream.queries[i] = reinterpret_cast<const uint16_t *>(attention.query.data) +
                                offset_of(attention.query, row_at(16 * i + threadIdx.x / 8));
        stream.query_columns = {attention.query.column_stride, int(attention.head_size),
                                job.has_aligned_queries};
        stream.rows = min(int(attention.queries) * job.group - top, ROWS);
        stream.step = job.splits * KEY_BLOCK;
        for (Tally &tally : tallies)
            tally = empty_tally();
    }

    // Most spans start at key 0.
    __device__ void prefetch() const {
        const int key = split * KEY_BLOCK + threadIdx.x;
        if (key >= attention.keys) return;
        stream.keys.prefetch_row(key);
        stream.values.prefetch_row(key);
    }

    __device__ void attend() {
        Span spans[(ROWS + WARP_THREADS - 1) / WARP_THREADS];
        find_spans(spans);
        for (Pass pass = Pass().next(spans, job.is_invariant); pass.exists();
             pass = pass.next(spans, job.is_invariant)) {
            const int first = pass.origin + split * KEY_BLOCK;
            stream.open(first, pass.end);
            for (int start = first; start < pass.end; start += stream.step)
                attend_block(pass, start);
        }
        if (job.splits == 1) store_totals();
        if constexpr (GROUPS == 1)
            if (job.splits > 1) finish_split(spans[0]);
    }

  private:
    __device__ Row row_at(int i) const {
        return {sample, head + (top + i) % job.group, (top + i) / job.group};
    }

    // Where the thread's i-th row lies in the tile.
    __device__ int own_row(int i) const {
        return 8 * i + lane / QUAD;
    }

    __device__ int own_column(int panel, int i) const {
        return left + panel * PANEL_COLUMNS + 16 * warp + i / 2 * 8 + lane % QUAD * 2 + i % 2;
    }

    __device__ HeadMatrix matrix_of(const Heads &heads, int first, int count, bool aligned) const {
        const int own_head = head / (int(attention.query.count) / int(heads.count));
        return {reinterpret_cast<const uint16_t *>(heads.data) +
                    offset_of(heads, {sample, own_head, 0}) + first * heads.column_stride,
                heads.row_stride,
                {heads.column_stride, count, aligned}};
    }

    // Each warp holds them all, a row to a lane.
    template <int COUNT>
    __device__ void find_spans(Span (&spans)[COUNT]) {
        for (int i = 0; i < COUNT; i++)
            if (const int row = i * WARP_THREADS + lane; row < stream.rows)
                spans[i] = span_of(attention, job.table, row_at(row));
        if (GROUPS == 1 && job.scans_mask) {
            const Span span = with_mask_row<Element>(attention.bias, row_at(0), [&](auto mask) {
                return scan_span(mask, int(attention.keys));
            });
            if (lane < stream.rows) spans[0] = span;
        }
        for (int i = 0; i < COUNT; i++)
            if (const int row = i * WARP_THREADS + lane; warp == 0 && row < ROWS)
                memory.spans[row] = spans[i];
    }

    __device__ void score_panel(Scores &scores, const Stage<ROWS> &stage) const {
#pragma unroll
        for (int step = 0; step < PANEL_COLUMNS / 16; step++) {
            uint32_t queries[4], keys[2][4];
            for (int i = 0; i < 2; i++) {
                const int key = (2 * i + lane / 16) * KEY_STEP + 8 * warp + lane % 8;
                hopper::load_matrices(keys[i],
                                      stage.keys_or_values +
                                          hopper::swizzled(key, 32 * step + lane % 16 / 8 * 16));
            }
#pragma unroll
            for (int g = 0; g < GROUPS; g++) {
                load_square(queries, stage.queries, 16 * g, step);
                mma_square<Element>(scores[g], queries, keys[0]);
                mma_square<Element>(scores[g] + 8, queries, keys[1]);
            }
        }
    }

    __device__ void scale_scores(Scores &scores, const Pass &pass, int start) const {
        const int key = start + 8 * warp + lane % QUAD * 2;
#pragma unroll
        for (int i = 0; i < OWN_ROWS; i++) {
            const Span span =
                pass.has(memory.spans[own_row(i)]) ? memory.spans[own_row(i)] : Span();
            if (span.is_plain)
                scale_within_span<KEY_STEP>(scores[i / 2], i % 2, key, job.scale, span);
            else
                with_mask_row<Element>(attention.bias, row_at(own_row(i)), [&](auto mask) {
                    scale_with_mask<KEY_STEP>(scores[i / 2], i % 2, key, job.scale, span, mask);
                });
        }
    }

    // Leaves the weights, and their partial sums, in shared memory.
    __device__ void weigh(float (&largest)[OWN_ROWS], const Scores &exponents) {
#pragma unroll
        for (int i = 0; i < OWN_ROWS; i++) {
            const float in_warp = largest_in_row(exponents[i / 2], i % 2);
            if (lane % QUAD == 0) memory.largest[own_row(i)][warp] = in_warp;
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < OWN_ROWS; i++) {
            const float *warps = memory.largest[own_row(i)];
            largest[i] = fmaxf(fmaxf(warps[0], warps[1]), fmaxf(warps[2], warps[3]));
            float sum = 0;
#pragma unroll
            for (int j = 0; j < KEY_BLOCK / KEY_STEP; j++) {
                const float *pair = exponents[i / 2] + sum_of_row(i % 2, 2 * j);
                const float even = weight_of(pair[0], largest[i]),
                            odd = weight_of(pair[1], largest[i]);
                sum = sum + even + odd;
                const int column = j % 2 * KEY_STEP + 8 * warp + lane % QUAD * 2;
                *reinterpret_cast<uint32_t *>(memory.weights[j / 2] +
                                              hopper::swizzled(own_row(i), 2 * column)) =
                    hopper::pack_pair<Element>(even, odd);
            }
            memory.lanes[own_row(i)][lane % QUAD][warp] = sum;
        }
    }

    __device__ void load_weights(uint32_t (&words)[4], int g, int step) const {
        load_square(words, memory.weights[step / 4], 16 * g, step % 4);
    }

    __device__ void weigh_panel(Sums &sums, const char *panel, int start) const {
#pragma unroll
        for (int step = 0; step < KEY_BLOCK / 16; step++) {
            uint32_t weights[4], values[4];
            load_square<true>(values, panel, 16 * step, warp);
#pragma unroll
            for (int g = 0; g < GROUPS; g++) {
                load_weights(weights, g, step);
                mma_square<Element>(sums[g], weights, values);
            }
        }
        if (!has_spoilt_column(sums[0])) return;
#pragma unroll
        for (int g = 0; g < GROUPS; g++)
            weigh_rows_apart<Element>(
                sums[g], [&](auto &words, int step) { load_weights(words, g, step); }, panel, warp,
                start, memory.spans[own_row(2 * g)], memory.spans[own_row(2 * g + 1)]);
    }

    __device__ void attend_block(const Pass &pass, int start) {
        Scores scores = {};
#pragma unroll 1
        for (int panel = 0; panel < stream.keys.panels(); panel++)
            score_panel(scores, stream.next());
        scale_scores(scores, pass, start);
        float largest[OWN_ROWS];
        weigh(largest, scores);

        Rescaling factors[OWN_ROWS];
#pragma unroll
        for (int panel = 0; panel < VALUE_PANELS; panel++) {
            if (panel == stream.values.panels()) break;
            Sums sums = {};
            weigh_panel(sums, stream.next().keys_or_values, start);
#pragma unroll
            for (int i = 0; i < OWN_ROWS; i++) {
                const Tally tally = {
                    largest[i], panel ? 0 : sum_of_lanes(memory.lanes[own_row(i)][lane % QUAD])};
                const Span &span = memory.spans[own_row(i)];
                if (!pass.has(span) || start >= span.end) continue;
                if (GROUPS == 1 && job.splits > 1) {
                    store_partial(i, (start - pass.origin) / KEY_BLOCK, panel, tally, sums[0]);
                    continue;
                }
                if (panel == 0) factors[i] = merge_tally(&tallies[i], tally);
                for (int j = 0; j < 4; j++) {
                    float &total = totals[panel][i / 2][sum_of_row(i % 2, j)];
                    total = merged_sum(factors[i], total, sums[i / 2][sum_of_row(i % 2, j)]);
                }
            }
        }
    }

    __device__ void store_partial(int i, int block, int panel, Tally tally,
                                  const float (&sums)[8]) const {
        const Partials &partials = job.partials;
        const int64_t index = index_of(attention, row_at(own_row(i))) * partials.blocks + block;
        if (panel == 0 && warp == 0 && lane % QUAD == 0) partials.tallies[index] = tally;
        for (int j = 0; j < 4; j += 2)
            if (const int column = own_column(panel, j); column < partials.width)
                *reinterpret_cast<float2 *>(partials.sums + index * partials.width + column) = {
                    sums[sum_of_row(i, j)], sums[sum_of_row(i, j + 1)]};
    }

    __device__ void store_totals() const {
#pragma unroll
        for (int i = 0; i < OWN_ROWS; i++) {
            if (own_row(i) >= stream.rows) break;
            const Row row = row_at(own_row(i));
            const float normaliser = normaliser_of(tallies[i]);
#pragma unroll
            for (int j = 0; j < 4 * VALUE_PANELS; j++)
                if (const int column = own_column(j / 4, j % 4); column < attention.value_size)
                    store_result<Element>(
                        attention, row, column,
                        normalised(totals[j / 4][i / 2][sum_of_row(i % 2, j % 4)], normaliser));
            if (own_column(0, 0) == 0) store_logsumexp(attention, row, tallies[i]);
        }
    }

    // The splits of a tile are a cluster, or else another kernel merges them.
    __device__ void finish_split(const Span &of_lane) const {
        if (!job.merges_in_cluster) {
            if (split == 0 && left == 0 && threadIdx.x < stream.rows)
                job.partials.counts[index_of(attention, row_at(lane))] = blocks_in(of_lane);
            return;
        }
#if __CUDA_ARCH__ >= 900
        hopper::sync_cluster();
        const int columns = stream.values.columns.count;
        for (int i = split * STREAM_THREADS + threadIdx.x; i < stream.rows * columns;
             i += job.splits * STREAM_THREADS)
            merge_partials<Element>(attention, job.partials, row_at(i / columns),
                                    left + i % columns, blocks_in(memory.spans[i / columns]));
#endif
    }
};
