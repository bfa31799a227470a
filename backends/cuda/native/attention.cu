// Tiled attention with an online softmax, for any dtype, layout, mask and head size.
//
// Each warp takes 16 rows of a stack past the keys, a block at a time. As in FlashAttention-2, a
// block's values arrive while its scores are computed, and the next keys while the values are
// weighed. Where there are too few tiles to fill the GPU, the keys are split among thread blocks,
// and a second kernel merges the splits in order.
#include "backends/cuda/native/attention_softmax.cuh"
#include "backends/cuda/native/attention_tensor_products.cuh"
#include "backends/cuda/native/attention_tiles.cuh"
#include "ops/rowwise/formulas.h"

namespace {

constexpr int MOST_WARPS = 4;

struct TiledJob {
    Stacks stacks;
    Value scale;
    bool packs_query, packs_key, packs_value, packs_output;
    // A thread block gives one slab of the output's columns for one tile of a stack's rows. It
    // reads a head a panel at a time, which is the whole head unless shared memory is short.
    Divider slabs, tiles;
    int slab, panel, warps;
    int splits;
    int64_t split_keys;
    Divider row_packs, stack_rows; // of the output, for the merge
    Value *partials; // [stacks, rows, splits, partial_pitch()], if there are several splits

    // A split's weighted sums, and in a last pack its largest score and the sum of its weights.
    __host__ __device__ int64_t partial_pitch() const {
        return round_up(stacks.attention.value_size, PACK) + PACK;
    }
    __device__ Value *partials_of(int64_t stack, int64_t row) const {
        return partials + (stack * stacks.rows + row) * splits * partial_pitch();
    }

    int shared_bytes() const {
        return ((warps * WARP_ROWS + BLOCK_KEYS) * (panel + PACK) + BLOCK_KEYS * (slab + PACK)) *
               int(sizeof(Value));
    }
};

__device__ __noinline__ void store_logsumexp(Stack stack, int64_t row, Value largest, Value total) {
    store_value(stack.logsumexp_of(row), stack.logsumexp_dtype(), largest + log(total));
}

__device__ __noinline__ void store_elements(char *row, const Heads &output, int64_t column,
                                            int count, Pack pack) {
#pragma unroll
    for (int i = 0; i < PACK; i++)
        if (i < count)
            store_value(row + (column + i) * output.column_stride * dtype_size(output.dtype),
                        output.dtype, pack.lane[i]);
}

__device__ inline void store_pack(const TiledJob &job, char *row, int64_t column, Pack pack) {
    const Attention &attention = job.stacks.attention;
    if (job.packs_output)
        *reinterpret_cast<Pack *>(row + column * sizeof(Value)) = pack;
    else
        store_elements(row, attention.output, column,
                       int(min_i64(attention.value_size - column, PACK)), pack);
}

// One thread block's part of the work.
struct Task {
    const TiledJob &job;
    int64_t stack_index;
    Stack stack;
    int64_t first_row;
    int rows;
    Columns value_columns;
    Tile queries, keys, values;

    // The last tiles come first, since under a causal mask they have the most keys.
    __device__ Task(const TiledJob &job, Value *shared, int64_t tile, int64_t first_column)
        : job(job), stack_index(job.tiles.quotient(tile)), stack(job.stacks, stack_index),
          first_row((job.tiles.divisor - 1 - job.tiles.remainder(tile)) * job.warps * WARP_ROWS),
          rows(int(min_i64(job.stacks.rows - first_row, job.warps * WARP_ROWS))),
          value_columns{attention().value, job.packs_value, first_column,
                        int(min_i64(attention().value_size - first_column, job.slab))},
          queries{shared, job.panel + PACK}, keys{queries.at(job.warps * WARP_ROWS, 0),
                                                  job.panel + PACK},
          values{keys.at(BLOCK_KEYS, 0), job.slab + PACK} {}

    __device__ const Attention &attention() const {
        return job.stacks.attention;
    }
    __device__ static int first_row_of_warp() {
        return threadIdx.x / WARP_THREADS * WARP_ROWS;
    }
    __device__ int64_t own_row(int half) const {
        return first_row + first_row_of_warp() + row_of_half(half);
    }

    __device__ Columns panel_of(const Heads &heads, bool is_packed, int64_t first) const {
        return {heads, is_packed, first, int(min_i64(attention().head_size - first, job.panel))};
    }

    __device__ void stage_queries(int64_t first_column) const {
        const Heads &query = attention().query;
        stage(queries, job.warps * WARP_ROWS, rows, panel_of(query, job.packs_query, first_column),
              [&](int row) { return stack.row_in(query, first_row + row); });
    }

    __device__ void stage_block(Tile tile, const char *head, int64_t start,
                                const Columns &columns) const {
        const int64_t pitch = columns.heads.row_stride * dtype_size(columns.heads.dtype);
        const char *first = head + start * pitch;
        stage(tile, BLOCK_KEYS, int(min_i64(attention().keys - start, BLOCK_KEYS)), columns,
              [&](int row) { return first + row * pitch; });
    }

    __device__ Masking masking() const {
        Masking masking = {attention(), {}, {}};
        for (int half = 0; half < HALVES; half++) {
            const int64_t row = own_row(half);
            if (row >= job.stacks.rows) continue;
            masking.ends[half] = stack.keys_up_to(row);
            if (attention().bias.data) masking.rows[half] = stack.row_in(attention().bias, row);
        }
        return masking;
    }

    // Calls `store` for each of the thread's packs in a row, with its column in the slab.
    template <int CHUNKS, typename Store>
    __device__ void for_packs(const Fragment (&sums)[CHUNKS], int half, Value factor,
                              Store store) const {
#pragma unroll
        for (int first = 0; first < CHUNKS * SLOTS; first += PACK) {
            const int column = first / SLOTS * CHUNK + column_of_slot(first % SLOTS);
            Pack pack;
            for (int i = 0; i < PACK; i++)
                pack.lane[i] = sums[first / SLOTS].of[half][first % SLOTS + i] * factor;
            if (column < value_columns.count) store(column, pack);
        }
    }

    template <int CHUNKS>
    __device__ void finish(const OnlineSoftmax<CHUNKS> &softmax, int half) const {
        Value total = softmax.total[half];
        for (int distance = 1; distance < QUAD; distance *= 2)
            total += __shfl_xor_sync(~0U, total, distance);
        const int64_t row = own_row(half), first = value_columns.first;
        if (row >= job.stacks.rows) return;
        const bool is_split = job.splits > 1, leads = first == 0 && lane_in_quad() == 0;
        Value *partial = job.partials_of(stack_index, row) + blockIdx.y * job.partial_pitch();
        char *to = stack.row_in(attention().output, row);
        for_packs(softmax.sums, half, is_split ? 1 : softmax_scale(total),
                  [&](int column, Pack pack) {
                      if (is_split)
                          *reinterpret_cast<Pack *>(partial + first + column) = pack;
                      else
                          store_pack(job, to, first + column, pack);
                  });
        if (leads && is_split)
            *reinterpret_cast<Pack *>(partial + job.partial_pitch() -
                                      PACK) = {{softmax.largest[half], total}};
        else if (leads && attention().logsumexp)
            store_logsumexp(stack, row, softmax.largest[half], total);
    }
};

// The registers are shared out so that this many blocks of MOST_WARPS fit an SM.
constexpr int resident_blocks(int chunks) {
    return chunks * sizeof(Value) <= 8 ? 3 : 2;
}

template <typename Products, int CHUNKS>
__global__ void __launch_bounds__(MOST_WARPS *WARP_THREADS, resident_blocks(CHUNKS))
    attend(const __grid_constant__ TiledJob job) {
    extern __shared__ Pack shared[];
    const Task task(job, shared->lane, job.slabs.quotient(blockIdx.x),
                    job.slabs.remainder(blockIdx.x) * job.slab);
    const Attention &attention = job.stacks.attention;
    const Masking masking = task.masking();
    const Tile own_queries = {task.queries.at(Task::first_row_of_warp(), 0), task.queries.pitch};
    const char *keys = task.stack.keys(), *values = task.stack.values();
    const int64_t begin = blockIdx.y * job.split_keys,
                  end = min_i64(begin + job.split_keys,
                                task.stack.keys_up_to(task.first_row + task.rows - 1));
    const auto key_panel = [&](int64_t column) {
        return task.panel_of(attention.key, job.packs_key, column);
    };
    const auto stage_panel = [&](int64_t start, int64_t column) {
        if (start == begin || attention.head_size > job.panel) task.stage_queries(column);
        task.stage_block(task.keys, keys, start, key_panel(column));
    };

    wait_for_turn();
    OnlineSoftmax<CHUNKS> softmax;
    if (begin < end) stage_panel(begin, 0);
    for (int64_t start = begin; start < end; start += BLOCK_KEYS) {
        const Fragment biases = masking.of_block(start);
        wait_for_tiles();
        task.stage_block(task.values, values, start, task.value_columns);
        const bool is_hidden = hides_warp(biases);
        Fragment scores = {};
        for (int64_t column = 0;; wait_for_tiles()) {
            if (!is_hidden)
                Products::add_scores(scores, own_queries, task.keys, key_panel(column).width());
            wait_for_tiles();
            column += job.panel;
            if (column >= attention.head_size) break;
            stage_panel(start, column);
        }
        if (start + BLOCK_KEYS < end) stage_panel(start + BLOCK_KEYS, 0);
        if (is_hidden) continue;
        scale_and_mask(scores, job.scale, biases);
        softmax.template take<Products>(scores, task.values, task.value_columns.count);
    }
    task.finish(softmax, 0);
    task.finish(softmax, 1);
}

// What some splits contribute to a pack of the output.
struct SplitSum {
    Value largest, total;
    Pack sums;

    // The loads of several splits are in flight together.
    template <int COUNT>
    __device__ void merge(const Value *row, int64_t pitch, int64_t column, int count) {
        SplitSum splits[COUNT];
        Value most = largest;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const Value *own = row + min(i, count - 1) * pitch;
            const Pack statistics = *reinterpret_cast<const Pack *>(own + pitch - PACK);
            splits[i].largest = statistics.lane[0];
            splits[i].total = statistics.lane[1];
            splits[i].sums = *reinterpret_cast<const Pack *>(own + column);
            most = fmax(most, splits[i].largest);
        }
        SplitSum merged = {most, 0, {}};
        merged.add(*this);
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            if (i < count) merged.add(splits[i]);
        *this = merged;
    }

    __device__ void add(const SplitSum &other) {
        const Value decay = quick_exp(other.largest - shift_of(largest));
        total = fma(other.total, decay, total);
        for (int i = 0; i < PACK; i++)
            sums.lane[i] = fma(other.sums.lane[i], decay, sums.lane[i]);
    }
};

// A thread for each pack of the output.
template <int AT_ONCE>
__global__ void merge_splits(const __grid_constant__ TiledJob job) {
    const Attention &attention = job.stacks.attention;
    const int64_t thread = int64_t(blockIdx.x) * blockDim.x + threadIdx.x,
                  place = job.row_packs.quotient(thread),
                  column = job.row_packs.remainder(thread) * PACK,
                  index = job.stack_rows.quotient(place), row = job.stack_rows.remainder(place),
                  pitch = job.partial_pitch();
    const Stack stack(job.stacks, index);
    char *to = stack.row_in(attention.output, row);
    wait_for_turn();
    if (index >= job.stacks.count) return;
    SplitSum all = {VALUE_LOWEST, 0, {}};
    for (int first = 0; first < job.splits; first += AT_ONCE)
        all.merge<AT_ONCE>(job.partials_of(index, row) + first * pitch, pitch, column,
                           job.splits - first);
    for (Value &sum : all.sums.lane)
        sum *= softmax_scale(all.total);
    store_pack(job, to, column, all.sums);
    if (column == 0 && attention.logsumexp) store_logsumexp(stack, row, all.largest, all.total);
}

TiledJob cut_into_tiles(const Attention &a, int widest_slab, int shared_limit) {
    TiledJob job = {};
    job.stacks = Stacks::of(a);
    job.scale = Value(a.scale);
    job.packs_query = lies_in_packs(a.query, a.head_size);
    job.packs_key = lies_in_packs(a.key, a.head_size);
    job.packs_value = lies_in_packs(a.value, a.value_size);
    job.packs_output = lies_in_packs(a.output, a.value_size);
    job.warps = int(min_i64(ceil_div(job.stacks.rows, WARP_ROWS), MOST_WARPS));
    job.tiles = Divider::by(ceil_div(job.stacks.rows, job.warps * WARP_ROWS));
    job.row_packs = Divider::by(ceil_div(a.value_size, PACK));
    job.stack_rows = Divider::by(job.stacks.rows);
    job.slabs = Divider::by(ceil_div(a.value_size, widest_slab));
    job.slab = int(round_up(ceil_div(a.value_size, job.slabs.divisor), CHUNK));
    job.panel = int(round_up(min_i64(a.head_size, shared_limit / BLOCK_KEYS), CHUNK));
    while (job.panel > CHUNK && job.shared_bytes() > shared_limit)
        job.panel -= CHUNK;
    return job;
}

// Short splits are worth their merge where they fill an idle GPU. Long ones are also worth it where
// they shorten a last wave that would be partly empty.
void split_keys(TiledJob &job, int64_t tasks, int64_t places) {
    constexpr int LONG_SPLIT = 512, MOST_SPLITS = 64, WAVES = 4;
    const int64_t keys = job.stacks.attention.keys, to_fill = places / tasks,
                  to_balance =
                      tasks > places ? min_i64(WAVES * places / tasks, keys / LONG_SPLIT) : 1,
                  wanted = min_i64(max_i64(max_i64(to_fill, to_balance), 1), MOST_SPLITS);
    job.split_keys = round_up(ceil_div(keys, wanted), BLOCK_KEYS);
    job.splits = int(ceil_div(keys, job.split_keys));
}

template <typename Products, int CHUNKS>
tn_status launch_tiles(Launch *launch, const Attention &attention) {
    const auto kernel = attend<Products, CHUNKS>;
    int shared_limit;
    TRY(cuda_status(cudaDeviceGetAttribute(&shared_limit, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                                           launch->device_index),
                    "describe the GPU"));
    TiledJob job = cut_into_tiles(attention, CHUNKS * CHUNK, shared_limit);
    const int64_t tasks = job.stacks.count * job.tiles.divisor * job.slabs.divisor,
                  rows = job.stacks.count * job.stacks.rows,
                  per_processor = min_i64(resident_blocks(CHUNKS) * MOST_WARPS / job.warps,
                                          shared_limit / job.shared_bytes());
    split_keys(job, tasks, per_processor * launch->hardware->processors);
    if (job.splits > 1)
        TRY(launch->scratch(launch, reinterpret_cast<void **>(&job.partials),
                            rows * job.splits * job.partial_pitch() * int64_t(sizeof(Value))));
    launch->math = Products::MATH;
    TRY(allow_shared_bytes(kernel, shared_limit));
    TRY(launch_early(launch, kernel, tasks, job.splits, job.warps * WARP_THREADS, job,
                     job.shared_bytes()));
    if (job.splits == 1) return TN_OK;
    constexpr int MERGING_THREADS = 64, FEW_SPLITS = 4;
    return launch_early(
        launch, job.splits > FEW_SPLITS ? merge_splits<16> : merge_splits<FEW_SPLITS>,
        ceil_div(rows * job.row_packs.divisor, MERGING_THREADS), 1, MERGING_THREADS, job);
}

} // namespace

tn_status VARIANT(cuda_attention_fma)(Launch *launch, const void *problem) {
    return launch_tiles<FmaProducts, PACK>(launch, *static_cast<const Attention *>(problem));
}

#ifdef VALUE_FLOAT32
tn_status cuda_attention_tf32x3(Launch *launch, const void *problem) {
    const Attention &attention = *static_cast<const Attention *>(problem);
    if (attention.value_size <= 2 * CHUNK)
        return launch_tiles<TensorProducts, 2>(launch, attention);
    if (attention.value_size <= 4 * CHUNK)
        return launch_tiles<TensorProducts, 4>(launch, attention);
    return launch_tiles<TensorProducts, 8>(launch, attention);
}
#else
tn_status cuda_attention_float64_mma(Launch *launch, const void *problem) {
    const Attention &attention = *static_cast<const Attention *>(problem);
    if (attention.value_size <= 2 * CHUNK)
        return launch_tiles<TensorProducts, 2>(launch, attention);
    return launch_tiles<TensorProducts, 4>(launch, attention);
}
#endif
