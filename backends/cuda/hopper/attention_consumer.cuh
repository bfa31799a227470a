// A warpgroup of attention.cu that takes 64 rows through their blocks of keys.
#pragma once

#include "backends/cuda/hopper/attention_tiles.cuh"

namespace hopper {

template <typename Element, int HEAD_SIZE, int CONSUMERS>
class AttentionConsumer {
    using Memory = AttentionMemory<HEAD_SIZE, CONSUMERS>;
    static constexpr int SIZE = Memory::SIZE, HALVES = Memory::HALVES;
    using Scores = float[KEY_BLOCK / 2];
    using Sums = float[SIZE / 2];
    // The weights reach the tensor cores in parts, while the rest are still being computed.
    static constexpr int PARTS = 2, PART_STEPS = KEY_BLOCK / 16 / PARTS;
    using Weights = uint32_t[PARTS][4 * PART_STEPS];

    // Small heads are bound by their exponentials. As in FlashAttention-3, the warpgroups then take
    // turns at those, so that one's matmuls run beside another's softmax.
    static constexpr bool TAKES_TURNS = SIZE == 64;

    const AttentionJob &job;
    Memory &memory;
    const int consumer, lane = threadIdx.x % WARP_THREADS;
    AttentionTile<Memory::ROWS> tile;
    RingPosition<Memory::QUERY_STAGES> queries;
    RingPosition<Memory::STAGES> block;
    Span spans[2];
    Tally tallies[2];
    Sums totals;

  public:
    __device__ AttentionConsumer(const AttentionJob &of, Memory &in, int index)
        : job(of), memory(in), consumer(index) {}

    __device__ void run() {
        if (TAKES_TURNS && consumer == CONSUMERS - 1) end_turn();
        for (int round = 0; tile.find(job, round); round++)
            attend_tile();
        if (TAKES_TURNS && consumer == 0) await_turn();
    }

  private:
    __device__ void await_turn() const {
        sync_named(1 + consumer, 2 * WARPGROUP_THREADS);
    }

    __device__ void end_turn() const {
        arrive_named(consumer == CONSUMERS - 1 ? 1 : 2 + consumer, 2 * WARPGROUP_THREADS);
    }

    __device__ int own_row(int h) const {
        return consumer * WGMMA_ROWS + row_of_sum(2 * h);
    }

    __device__ void release_block() {
        if (lane == 0) memory.empty[block.stage].arrive();
        block.advance();
    }

    __device__ void attend_tile() {
        for (float &total : totals)
            total = 0;
        tallies[0] = tallies[1] = empty_tally();
        Pass pass = tile.pass_after(job, {});
        for (int half = 0; half < HALVES; half++)
            memory.queries_full[queries.stage + half].wait(queries.parity);
        for (; pass.exists(); pass = tile.pass_after(job, pass)) {
            for (int h = 0; h < 2; h++) {
                spans[h] = tile.span_at(job, own_row(h));
                if (!pass.has(spans[h])) spans[h] = {};
            }
#pragma unroll 1
            for (int start = pass.origin; start < pass.end; start += KEY_BLOCK)
                attend_block(start);
        }
        store_results();
    }

    __device__ void attend_block(int start) {
        const auto shows_all = [&](Span span) {
            return span.is_plain && covers_block(span, start);
        };
        Scores scores;
        start_scoring(scores);
        const bool is_whole = __all_sync(~0U, shows_all(spans[0]) && shows_all(spans[1]));
        wait_for_wgmma<0>();
        pin_registers(scores);
        for (int half = 0; half < HALVES; half++)
            release_block();
        scale(scores, start, is_whole);

        Sums sums;
        Weights weights;
        Rescaling factors[2];
        start_weighing(sums, weights, factors, scores);
        for (int i = 0; i < SIZE / 2; i++)
            totals[i] = rescaled(factors[i / 2 % 2], totals[i]);
        pin_registers(totals);
        wait_for_wgmma<0>();
        pin_registers(sums);
        if (!is_whole && has_spoilt_column(sums)) mend_columns(sums, weights, start);
        release_block();
        for (int i = 0; i < SIZE / 2; i++)
            totals[i] = with_block(factors[i / 2 % 2], totals[i], sums[i]);
    }

    __device__ void start_scoring(Scores &scores) {
        RingPosition<Memory::STAGES> keys = block;
#pragma unroll
        for (int half = 0; half < HALVES; half++, keys.advance()) {
            const Descriptor a = describe(memory.queries[queries.stage + half][0] +
                                          consumer * WGMMA_ROWS * SWIZZLE_BYTES),
                             b = describe(memory.blocks[keys.stage]);
            memory.full[keys.stage].wait(keys.parity);
            fence_wgmma();
#pragma unroll
            for (int step = 0; step < SIZE / 16; step++) {
                const int panel = step / 4, bytes = step % 4 * K_STEP_BYTES<Major::K>;
                wgmma<Element>(scores, a + (panel * int(sizeof memory.queries[0][0]) + bytes),
                               b + (panel * int(sizeof memory.blocks[0][0]) + bytes),
                               half + step > 0);
            }
            commit_wgmma();
        }
    }

    __device__ void scale(Scores &scores, int start, bool is_whole) const {
        if (is_whole) {
            for (float &score : scores)
                score *= job.scale;
            return;
        }
        const int key = start + column_of_sum(0);
#pragma unroll
        for (int h = 0; h < 2; h++) {
            const auto scale_with = [&](auto mask) {
                mask.stride = 1; // as suits_hopper_attention demands
                scale_with_mask<8>(scores, h, key, job.scale, tile.span_at(job, own_row(h)), mask);
            };
            if (__builtin_expect(spans[h].is_plain, true))
                scale_within_span<8>(scores, h, key, job.scale, spans[h]);
            else
                with_mask_row<Element>(job.attention.bias, tile.row_at(job, own_row(h)),
                                       scale_with);
        }
        __syncwarp();
    }

    __device__ void start_weighing(Sums &sums, Weights &weights, Rescaling (&factors)[2],
                                   const Scores &exponents) {
        float largest[] = {largest_in_row(exponents, 0), largest_in_row(exponents, 1)};
        float lanes[2][WEIGHT_LANES / QUAD];
        const Descriptor values = describe(memory.blocks[block.stage], sizeof memory.blocks[0][0]);
        pin_registers(largest);
        memory.full[block.stage].wait(block.parity);
        if (TAKES_TURNS) await_turn();
        pin_registers(largest);
#pragma unroll
        for (int part = 0; part < PARTS; part++) {
#pragma unroll
            for (int i = 0; i < 4 * PART_STEPS; i++) {
                const int pair = part * 4 * PART_STEPS + i, h = pair % 2;
                const float even = weight_of(exponents[2 * pair], largest[h]),
                            odd = weight_of(exponents[2 * pair + 1], largest[h]);
                float &sum = lanes[h][pair / 2 % 4];
                sum = (pair < 8 ? even : sum + even) + odd;
                weights[part][i] = pack_pair<Element>(even, odd);
            }
            pin_registers(weights[part]);
            if (TAKES_TURNS && part == PARTS - 1) end_turn();
            fence_wgmma();
#pragma unroll
            for (int i = 0; i < PART_STEPS; i++) {
                const int step = part * PART_STEPS + i;
                wgmma<Element, Major::MN>(sums, weights[part] + 4 * i,
                                          values + step * K_STEP_BYTES<Major::MN>, step > 0);
            }
            commit_wgmma();
            pin_registers(largest);
        }
        for (int h = 0; h < 2; h++)
            factors[h] = merge_tally(&tallies[h], {largest[h], sum_of_lanes(lanes[h])});
    }

    // This is so rare that it works on copies in local memory, and spares the registers.
    __device__ void mend_columns(Sums &sums, const Weights &weights, int start) const {
        uint32_t steps[KEY_BLOCK / 16][4];
        float squares[SIZE / 16][8];
        memcpy(steps, weights, sizeof steps);
        memcpy(squares, sums, sizeof squares);
#pragma unroll 1
        for (int i = 0; i < SIZE / 16; i++)
            weigh_rows_apart<Element>(
                squares[i],
                [&](auto &words, int step) { memcpy(words, steps[step], sizeof words); },
                memory.blocks[block.stage][i / 4], i % 4, start, spans[0], spans[1]);
        memcpy(sums, squares, sizeof sums);
    }

    // A warp's results go through its own rows of the queries, to leave in runs of 16 bytes.
    __device__ void store_results() {
        constexpr int CHUNKS = SIZE / 8;
        const Attention &attention = job.attention;
        const float normalisers[] = {normaliser_of(tallies[0]), normaliser_of(tallies[1])};
        const int top = own_row(0) / 16 * 16, columns = int(attention.value_size) - tile.left;
        const auto chunk_at = [&](int row, int chunk) {
            return memory.queries[queries.stage][chunk / 8] + swizzled(top + row, chunk % 8 * 16);
        };
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk += 2) {
            uint32_t words[4];
            for (int i = 0; i < 4; i++)
                words[i] = pack_pair<Element>(
                    normalised(totals[4 * chunk + 2 * i], normalisers[i % 2]),
                    normalised(totals[4 * chunk + 2 * i + 1], normalisers[i % 2]));
            store_matrices(chunk_at(lane % 16, chunk + lane / 16), words);
        }
        __syncwarp();
#pragma unroll
        for (int h = 0; h < 2; h++) {
            const Row row = tile.row_at(job, own_row(h));
            if (row.query >= attention.queries) continue;
            uint4 *to = reinterpret_cast<uint4 *>(output_of<Element>(attention, row) + tile.left);
#pragma unroll
            for (int i = 0; i < CHUNKS; i += QUAD)
                if (const int chunk = i + lane % QUAD; 8 * chunk < columns)
                    to[chunk] = *reinterpret_cast<const uint4 *>(chunk_at(own_row(h) % 16, chunk));
            if (lane % QUAD + tile.left == 0) store_logsumexp(attention, row, tallies[h]);
        }
        fence_async_proxy();
        __syncwarp();
        for (int half = 0; half < HALVES; half++, queries.advance())
            if (lane == 0) memory.queries_empty[queries.stage].arrive();
    }
};

} // namespace hopper
