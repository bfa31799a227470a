// Attention with the portable profile's bits, as the composite in ops/attention/ gives them on a
// CPU.
//
// That order divides a row's weights by their sum before they meet the values, so the softmax
// cannot be online. The work goes in rounds instead, each of which holds the scores of some rows
// only.
#include "backends/cuda/common/canonical_nan.cuh"
#include "backends/cuda/common/thread_group.cuh"
#include "backends/cuda/replay/attention_chains.cuh"
#include "functions/exp.h"
#include "functions/log.h"
#include "ops/attention/masking.h"
#include "ops/rowwise/formulas.h"

namespace {

// The same rows of some stacks. The arrays are dense, and start with [stack_count, rows].
struct Round {
    Stacks stacks;
    int64_t first_stack, stack_count, first_row, rows;
    Value scale;
    Value *scaled_queries, *scores;
    int *first_keys;

    __device__ Stack stack_at(int64_t index) const {
        return Stack(stacks, first_stack + index);
    }
};

__global__ void scale_queries(const __grid_constant__ Round round) {
    const Attention &attention = round.stacks.attention;
    const Heads &query = attention.query;
    const int64_t place = thread_in_grid() / attention.head_size,
                  column = thread_in_grid() % attention.head_size;
    if (place >= round.stack_count * round.rows) return;
    const char *row =
        round.stack_at(place / round.rows).row_in(query, round.first_row + place % round.rows);
    round.scaled_queries[thread_in_grid()] =
        load_value(row + column * query.column_stride * dtype_size(query.dtype), query.dtype) *
        round.scale;
}

// Where a thread block's tile lies in a round's matmuls.
struct TilePlace {
    int64_t stack, top, left;

    __device__ static TilePlace of(const Round &round, int rows, int64_t columns) {
        const unsigned across = unsigned(ceil_div(columns, TILE_COLUMNS)),
                       down = unsigned(ceil_div(round.rows, rows));
        return {blockIdx.x / across / down, int64_t(blockIdx.x / across % down) * rows,
                int64_t(blockIdx.x % across) * TILE_COLUMNS};
    }
};

template <int SPAN>
__global__ void __launch_bounds__(BLOCK_THREADS, 2)
    score_keys(const __grid_constant__ Round round) {
    const Attention &a = round.stacks.attention;
    const TilePlace at = TilePlace::of(round, ChainTile<SPAN>::ROWS, a.keys);
    const Stack stack = round.stack_at(at.stack);
    if (at.left >= stack.keys_up_to(round.first_row + at.top + ChainTile<SPAN>::ROWS - 1)) return;
    const Factors factors = {round.scaled_queries + at.stack * round.rows * a.head_size,
                             nullptr,
                             stack.keys(),
                             a.key.dtype,
                             a.key.column_stride,
                             a.key.row_stride,
                             round.rows,
                             a.keys,
                             a.head_size};
    ChainTile<SPAN>(factors, at.top, at.left)
        .multiply([&](int64_t row, int64_t key, const Values<GROUP> &sums) {
            Value *scores = round.scores + (at.stack * round.rows + row) * a.keys;
#pragma unroll
            for (int j = 0; j < GROUP; j++)
                if (key + j < a.keys) scores[key + j] = sums.lane[j];
        });
}

// A row of scores, which one warp turns into weights.
struct ScoreRow {
    const Heads &bias;
    const char *mask; // or NULL
    Value *scores;
    int64_t end; // of the keys that a causal mask leaves

    __device__ static int lane() {
        return threadIdx.x % WARP_THREADS;
    }
    __device__ Value mask_at(int64_t key) const {
        return load_value(mask + key * bias.column_stride * dtype_size(bias.dtype), bias.dtype);
    }

    // Returns the largest score.
    __device__ Value apply_mask() const {
        Value largest = VALUE_LOWEST;
#pragma unroll 4
        for (int64_t key = lane(); key < end; key += WARP_THREADS) {
            Value score = scores[key];
            if (mask && bias.dtype != TN_BOOL) scores[key] = score += mask_at(key);
            if (mask && bias.dtype == TN_BOOL && mask_at(key) == 0)
                scores[key] = score = VALUE_LOWEST;
            largest = maximum(largest, score);
        }
        __syncwarp();
        return reduce_lanes<REDUCE_MAX>(largest, WARP_THREADS);
    }

    // The key with the largest score is never masked, so the search ends.
    __device__ int64_t first_unmasked(Value largest) const {
        const Value highest_hiding = bias.dtype == TN_BOOL ? 0 : Value(HIGHEST_MASKING_VALUE);
        for (int64_t start = 0;; start += WARP_THREADS) {
            const int64_t key = start + lane();
            const bool is_masked = key >= end || (scores[key] < largest - Value(VANISHING_GAP) &&
                                                  !(mask_at(key) > highest_hiding));
            if (const unsigned unmasked = __ballot_sync(~0U, !is_masked))
                return start + __ffs(unmasked) - 1;
        }
    }

    // The pairwise sum of `term` over the keys from `first` on. Whole subtrees wait for their
    // siblings as in a binary counter, with a lane for each level.
    template <typename Term>
    __device__ Value sum_from(int64_t first, Term term) const {
        constexpr int RUNS = 8;
        Value waiting = 0, total = 0;
        unsigned count = 0;
        for (int64_t start = first; start < end; start += RUNS * WARP_THREADS, count++) {
            Value runs[RUNS];
#pragma unroll
            for (int i = 0; i < RUNS; i++) {
                const int64_t key = start + i * WARP_THREADS + lane();
                runs[i] = key < end ? scores[key] : VALUE_LOWEST;
            }
#pragma unroll
            for (int i = 0; i < RUNS; i++)
                runs[i] = reduce_lanes<REDUCE_SUM>(term(start + i * WARP_THREADS + lane(), runs[i]),
                                                   WARP_THREADS);
            Value subtree = tree_of<REDUCE_SUM, RUNS>(runs);
            int level = 0;
            for (; count >> level & 1; level++)
                subtree += __shfl_sync(~0U, waiting, level);
            if (lane() == level) waiting = subtree;
        }
        for (int level = 0; count >> level; level++)
            if (count >> level & 1) total += __shfl_sync(~0U, waiting, level);
        __syncwarp();
        return total;
    }
};

__global__ void weigh_keys(const __grid_constant__ Round round) {
    const Attention &a = round.stacks.attention;
    const int64_t place = thread_in_grid() / WARP_THREADS;
    if (place >= round.stack_count * round.rows) return;
    const Stack stack = round.stack_at(place / round.rows);
    const int64_t index = round.first_row + place % round.rows;
    const ScoreRow row = {a.bias, a.bias.data ? stack.row_in(a.bias, index) : nullptr,
                          round.scores + place * a.keys, stack.keys_up_to(index)};
    const Value largest = row.apply_mask(), shift = isinf(largest) ? 0 : largest;
    const int64_t first = row.mask ? row.first_unmasked(largest) : 0;
    if (ScoreRow::lane() == 0) round.first_keys[place] = int(first);

    if (a.logsumexp) { // which counts the keys from the start of the row
        const Value total =
            row.sum_from(0, [&](int64_t, Value score) { return portable_exp(score - shift); });
        if (ScoreRow::lane() == 0)
            store_canonical(stack.logsumexp_of(index), VALUE_DTYPE, portable_log(total) + shift);
    }
    const Value factor = softmax_scale(row.sum_from(first, [&](int64_t key, Value score) {
        const Value power = portable_exp(score - shift);
        if (key < row.end) row.scores[key] = power;
        return power;
    }));
#pragma unroll 4
    for (int64_t key = first + ScoreRow::lane(); key < a.keys; key += WARP_THREADS)
        row.scores[key] = key < row.end ? row.scores[key] * factor : 0;
}

__device__ __noinline__ void store_results(const Round &round, int64_t stack, int64_t row,
                                           int64_t column, Values<GROUP> sums) {
    const Attention &a = round.stacks.attention;
    const int64_t step = a.output.column_stride * dtype_size(a.output.dtype);
    char *to = round.stack_at(stack).row_in(a.output, round.first_row + row);
#pragma unroll
    for (int j = 0; j < GROUP; j++)
        if (column + j < a.value_size)
            store_canonical(to + (column + j) * step, a.output.dtype, sums.lane[j]);
}

// Keys that a causal mask hides are not skipped, since 0 times an infinite value is NaN.
template <int SPAN>
__global__ void __launch_bounds__(BLOCK_THREADS, 2)
    weigh_values(const __grid_constant__ Round round) {
    const Attention &a = round.stacks.attention;
    const TilePlace at = TilePlace::of(round, ChainTile<SPAN>::ROWS, a.value_size);
    const Factors factors = {round.scores + at.stack * round.rows * a.keys,
                             round.first_keys + at.stack * round.rows,
                             round.stack_at(at.stack).values(),
                             a.value.dtype,
                             a.value.row_stride,
                             a.value.column_stride,
                             round.rows,
                             a.value_size,
                             a.keys};
    ChainTile<SPAN>(factors, at.top, at.left)
        .multiply([&](int64_t row, int64_t column, const Values<GROUP> &sums) {
            store_results(round, at.stack, row, column, sums);
        });
}

constexpr int HIGH_SPAN = 32 / sizeof(Value), HIGH_ROWS = ChainTile<HIGH_SPAN>::ROWS;

template <int SPAN>
tn_status run_round(const Launch *launch, const Round &round) {
    const Attention &a = round.stacks.attention;
    const int64_t rows = round.stack_count * round.rows,
                  bands = round.stack_count * ceil_div(round.rows, ChainTile<SPAN>::ROWS);
    TRY(launch_threads(launch, scale_queries, rows * a.head_size, round));
    TRY(launch_kernel(launch, score_keys<SPAN>, bands * ceil_div(a.keys, TILE_COLUMNS), 1,
                      BLOCK_THREADS, round));
    TRY(launch_threads(launch, weigh_keys, rows * WARP_THREADS, round));
    return launch_kernel(launch, weigh_values<SPAN>, bands * ceil_div(a.value_size, TILE_COLUMNS),
                         1, BLOCK_THREADS, round);
}

template <typename Element>
tn_status get_scratch(Launch *launch, Element **array, int64_t count) {
    return launch->scratch(launch, reinterpret_cast<void **>(array),
                           count * int64_t(sizeof(Element)));
}

} // namespace

tn_status VARIANT(cuda_portable_attention)(Launch *launch, const void *problem) {
    constexpr int64_t ROUND_BYTES = int64_t(256) << 20;
    const Attention &a = *static_cast<const Attention *>(problem);
    if (a.keys > INT32_MAX)
        return FAIL(TN_ERROR_UNSUPPORTED, "portable attention on CUDA takes under 2^31 keys");
    Round round = {};
    round.stacks = Stacks::of(a);
    round.scale = Value(a.scale);
    const int64_t row_bytes = (a.keys + a.head_size) * int64_t(sizeof(Value)),
                  most_rows = max_i64(ROUND_BYTES / row_bytes / HIGH_ROWS, 1) * HIGH_ROWS,
                  rows = min_i64(round.stacks.rows, most_rows),
                  stacks = min_i64(round.stacks.count, most_rows / rows);
    TRY(get_scratch(launch, &round.scaled_queries, stacks * rows * a.head_size));
    TRY(get_scratch(launch, &round.scores, stacks * rows * a.keys));
    TRY(get_scratch(launch, &round.first_keys, stacks * rows));
    for (; round.first_stack < round.stacks.count; round.first_stack += stacks)
        for (round.first_row = 0; round.first_row < round.stacks.rows; round.first_row += rows) {
            round.stack_count = min_i64(stacks, round.stacks.count - round.first_stack);
            round.rows = min_i64(rows, round.stacks.rows - round.first_row);
            // High tiles are quicker, unless they are mostly empty or leave SMs without one.
            const bool are_high = round.rows > HIGH_ROWS / 4 &&
                                  round.stack_count * round.rows * a.value_size >=
                                      launch->hardware->processors / 4 * HIGH_ROWS * TILE_COLUMNS;
            TRY(are_high ? run_round<HIGH_SPAN>(launch, round) : run_round<1>(launch, round));
        }
    return TN_OK;
}
