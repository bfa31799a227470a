// The warps of mma_attention.cu that compute.
//
// All four work on every row. They share the keys in the first matmul, eight at a time, and the
// values' columns in the second. So even a single query keeps them all busy.
#pragma once

#include "backends/cuda/attention/mma_tile.cuh"

template <typename Element, int GROUPS>
class MmaConsumer {
    using Memory = MmaMemory<GROUPS>;
    using Stage = typename Memory::Stage;
    static constexpr int OWN_ROWS = 2 * GROUPS, KEY_STEP = 8 * ROLE_WARPS;
    using Scores = float[GROUPS][KEY_BLOCK / KEY_STEP * 4];
    using Sums = float[GROUPS][8]; // of a warp's 16 columns in a panel

    const MmaTile<GROUPS> &tile;
    const MmaJob &job = tile.job;
    const Attention &attention = job.attention;
    Memory &memory = hopper::shared_as<Memory>();
    const int warp = threadIdx.x / WARP_THREADS, lane = threadIdx.x % WARP_THREADS;
    const bool is_split = GROUPS == 1 && job.splits.divisor > 1;
    int stage;
    bool is_plain; // as all the spans are
    Tally tallies[OWN_ROWS];
    Sums totals[VALUE_PANELS] = {};
    int64_t first_partials[OWN_ROWS];

  public:
    __device__ explicit MmaConsumer(const MmaTile<GROUPS> &of) : tile(of) {}

    __device__ void run() {
        for (int i = 0; i < OWN_ROWS; i++) {
            tallies[i] = empty_tally();
            first_partials[i] = index_of(attention, tile.row_at(own_row(i))) * job.partials.blocks;
        }
        for (Pass pass = tile.pass_after({}); pass.exists(); pass = tile.pass_after(pass)) {
            start_pass(pass);
            for (int start = tile.first_key(pass); start < pass.end; start += tile.key_step())
                attend_block(start, (start - pass.origin) / KEY_BLOCK);
            hand_over_panel();
        }
        if (!is_split) store_totals();
    }

  private:
    // Where the thread's i-th row lies in the tile.
    __device__ int own_row(int i) const {
        return 8 * i + lane / QUAD;
    }

    // The thread's j-th column, of four in each panel.
    __device__ int own_column(int j) const {
        return tile.left + 16 * warp + lane % QUAD * 2 + j / 4 * PANEL_COLUMNS + j / 2 % 2 * 8 +
               j % 2;
    }

    __device__ void start_pass(const Pass &pass) {
        stage = 0;
        is_plain = __all_sync(~0U, tile.span.is_plain);
        if (threadIdx.x < Memory::ROWS)
            memory.spans[lane] = pass.has(tile.span) ? tile.span : Span();
    }

    __device__ const Stage &next_stage() {
        const Stage &next = memory.stages[stage];
        stage = stage + 1 == Memory::STAGES ? 0 : stage + 1;
        hand_over_panel();
        return next;
    }

    __device__ void attend_block(int start, int block) {
        Scores scores = {};
#pragma unroll 1
        for (int panel = panels_of(int(attention.head_size)); panel > 0; panel--)
            score_panel(scores, next_stage());
        scale(scores, start);
        Tally own[OWN_ROWS];
        weigh(own, scores);

        Rescaling factors[OWN_ROWS];
#pragma unroll
        for (int panel = 0; panel < VALUE_PANELS; panel++) {
            if (panel > 0 && panel == panels_of(tile.columns)) break;
            const char *values = next_stage().block;
            for (int i = 0; i < OWN_ROWS && panel == 0; i++) {
                own[i].weights = sum_of_lanes(memory.lanes[own_row(i)][lane % QUAD]);
                factors[i] = merge_tally(&tallies[i], own[i]);
            }
            Sums sums = {};
            weigh_panel(sums, values, start);
            if (is_split) {
                store_partials(start, block, panel, own, sums);
                continue;
            }
            for (int i = 0; i < 8 * GROUPS; i++) {
                float &total = totals[panel][i / 8][i % 8];
                total = merged_sum(factors[i / 8 * 2 + i / 2 % 2], total, sums[i / 8][i % 8]);
            }
        }
    }

    __device__ void score_panel(Scores &scores, const Stage &from) const {
#pragma unroll
        for (int step = 0; step < PANEL_COLUMNS / 16; step++) {
            uint32_t queries[4], keys[2][4];
            for (int i = 0; i < 2; i++) {
                const int key = (2 * i + lane / 16) * KEY_STEP + 8 * warp + lane % 8;
                hopper::load_matrices(
                    keys[i], from.block + hopper::swizzled(key, 32 * step + lane % 16 / 8 * 16));
            }
#pragma unroll
            for (int g = 0; g < GROUPS; g++) {
                load_square(queries, from.queries, 16 * g, step);
                mma_square<Element>(scores[g], queries, keys[0]);
                mma_square<Element>(scores[g] + 8, queries, keys[1]);
            }
        }
    }

    __device__ void scale(Scores &scores, int start) const {
        const int key = start + 8 * warp + lane % QUAD * 2;
        if (__builtin_expect(is_plain, true)) {
#pragma unroll
            for (int i = 0; i < OWN_ROWS; i++)
                scale_within_span<KEY_STEP>(scores[i / 2], i % 2, key, job.scale,
                                            memory.spans[own_row(i)]);
            return;
        }
        with_mask_row<Element>(attention.bias, {}, [&](auto of_its_type) {
#pragma unroll
            for (int i = 0; i < OWN_ROWS; i++)
                scale_with_mask<KEY_STEP>(
                    scores[i / 2], i % 2, key, job.scale, memory.spans[own_row(i)],
                    decltype(of_its_type)(attention.bias, tile.row_at(own_row(i))));
        });
    }

    // Finds the largest exponents. It leaves the weights, and their partial sums, in shared memory.
    __device__ void weigh(Tally (&own)[OWN_ROWS], const Scores &exponents) {
        for (int i = 0; i < OWN_ROWS; i++)
            own[i].largest = largest_in_row(exponents[i / 2], i % 2);
        for (int i = 0; i < OWN_ROWS; i++)
            if (lane % QUAD == 0) memory.largest[own_row(i)][warp] = own[i].largest;
        hopper::sync_named(2, ROLE_THREADS);
        for (int i = 0; i < OWN_ROWS; i++) {
            const float *warps = memory.largest[own_row(i)];
            own[i].largest = fmaxf(fmaxf(warps[0], warps[1]), fmaxf(warps[2], warps[3]));
        }
#pragma unroll
        for (int i = 0; i < OWN_ROWS; i++) {
            float sum = 0;
#pragma unroll
            for (int j = 0; j < KEY_BLOCK / KEY_STEP; j++) {
                const float *pair = exponents[i / 2] + sum_of_row(i % 2, 2 * j);
                const float even = weight_of(pair[0], own[i].largest),
                            odd = weight_of(pair[1], own[i].largest);
                sum = sum + even + odd;
                const int column = j % 2 * KEY_STEP + 8 * warp + lane % QUAD * 2;
                char *to = memory.weights[j / 2] + hopper::swizzled(own_row(i), 2 * column);
                *reinterpret_cast<uint32_t *>(to) = hopper::pack_pair<Element>(even, odd);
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

    __device__ void store_partials(int start, int block, int panel, const Tally (&own)[OWN_ROWS],
                                   const Sums &sums) const {
        const Partials &partials = job.partials;
        for (int i = 0; i < 2; i++) {
            if (start >= memory.spans[own_row(i)].end) continue;
            const int64_t index = first_partials[i] + block;
            float *to = partials.sums + index * partials.width + own_column(4 * panel);
            for (int j = 0; j < 4; j += 2)
                *reinterpret_cast<float2 *>(to + 4 * j) = {sums[0][sum_of_row(i, j)],
                                                           sums[0][sum_of_row(i, j + 1)]};
            if (panel == 0 && warp == 0 && lane % QUAD == 0) partials.tallies[index] = own[i];
        }
    }

    __device__ void store_totals() const {
        const int columns = int(attention.value_size);
        const int64_t stride = attention.output.column_stride;
#pragma unroll
        for (int i = 0; i < OWN_ROWS; i++) {
            if (own_row(i) >= tile.rows) break;
            const Row row = tile.row_at(own_row(i));
            const float normaliser = normaliser_of(tallies[i]);
            Element *to = output_of<Element>(attention, row) + own_column(0) * stride;
            asm("" : "+l"(to)); // or the compiler works the address out again for each store
#pragma unroll
            for (int j = 0; j < 4 * VALUE_PANELS; j++)
                if (own_column(j) < columns)
                    to[(own_column(j) - own_column(0)) * stride] = Element(
                        normalised(totals[j / 4][i / 2][sum_of_row(i % 2, j % 4)], normaliser));
            if (own_column(0) == 0) store_logsumexp(attention, row, tallies[i]);
        }
    }
};
