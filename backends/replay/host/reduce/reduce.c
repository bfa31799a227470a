/* Cuts a reduction's outputs into tiles, and joins the pieces and rows that the order reduces
 * separately. */
#include "backends/replay/host/reduce/output_tile.h"
#include "runtime/parallel.h"

#include <stdlib.h>

enum {
    TOTAL, /* the slots before FREE_SLOT */
    PIECE,
    TRANSPOSED_WIDTH = 16,
    NARROWEST_ACROSS = 64,
    SHORT_ROW = 512,
    ROOMY_WORKSPACE = 1 << 18, /* Values in a plane, if tiles can be that narrow */
};

typedef struct OrderedReduceJob {
    const Folding *folding;
    Levels levels;
    bool reads_across;
    int64_t width, tiles_per_run; /* a run of outputs has one stride */
    int inner_threads;
    int64_t plane;
    Value *workspaces;
} OrderedReduceJob;

static int64_t reduce_range(const OutputTile *tile, int64_t begin, int64_t end) {
    switch (tile->folding->order.kind) {
    case ORDER_CASCADE: return reduce_cascade(tile, begin, end);
    case ORDER_CARRIES: return reduce_carries(tile, begin, end);
    case ORDER_TREE: return reduce_tree(tile, begin, end);
    case ORDER_CHUNKS: /* has been replaced with the serial order */
    case ORDER_PAIRWISE: /* has a kernel of its own */ break;
    }
    abort();
}

static int64_t range_end(int64_t begin, int64_t period, int64_t limit) {
    return period ? min_i64(round_down(begin, period) + period, limit) : limit;
}

static int64_t row_end(const Order *order, int64_t begin, int64_t limit) {
    return range_end(begin, order->rows_apart ? order->row : 0, limit);
}

static int64_t reduce_rows(const OutputTile *tile, int64_t total, int64_t begin, int64_t end) {
    const Folding *folding = tile->folding;
    if (row_end(&folding->order, begin, end) == end) return reduce_range(tile, begin, end);
    clear_slots(tile, total, 1);
    for (int64_t cut; begin < end; begin = cut) {
        cut = row_end(&folding->order, begin, end);
        combine_into(tile, folding->rule.blend, total, reduce_range(tile, begin, cut), 1);
    }
    return total;
}

static void store_slots(const OutputTile *tile, int64_t first) {
    const Folding *folding = tile->folding;
    const int64_t size = dtype_size(folding->result_dtype), survivors = folding->survivors;
    for (int part = 0; part < folding->rule.parts; part++) {
        char *results = folding->results[part] + tile->first_output * survivors * size;
        if (tile->width == 1)
            write_run(results, folding->result_dtype, size, slot_part(tile, first, part),
                      survivors);
        for (int64_t slot = 0; tile->width > 1 && slot < survivors; slot++)
            write_run(results + slot * size, folding->result_dtype, survivors * size,
                      slot_part(tile, first + slot, part), tile->width);
    }
}

static void join_in_turn(const OutputTile *tile, int64_t count) {
    const Folding *folding = tile->folding;
    if (!folding->order.piece) {
        store_slots(tile, reduce_rows(tile, TOTAL, 0, count));
        return;
    }
    clear_slots(tile, TOTAL, 1);
    for (int64_t begin = 0; begin < count; begin += folding->order.piece)
        combine_into(tile, folding->rule.blend, TOTAL,
                     reduce_rows(tile, PIECE, begin, range_end(begin, folding->order.piece, count)),
                     1);
    store_slots(tile, TOTAL);
}

static void join_in_double(const OutputTile *tile, int64_t count) {
    const Folding *folding = tile->folding;
    for (int64_t begin = 0, end; begin < count; begin = end) {
        end = row_end(&folding->order, begin, range_end(begin, folding->order.piece, count));
        const int64_t slot = reduce_range(tile, begin, end);
        for (int part = 0; part < folding->rule.parts; part++) {
            double *totals = (double *)folding->results[part] + tile->first_output;
            for (int64_t i = 0; i < tile->width; i++)
                totals[i] = (begin ? totals[i] : 0) + (double)slot_part(tile, slot, part)[i];
        }
    }
}

/* The tile is one output wide. */
static void join_as_tensor(const OutputTile *tile, int64_t count) {
    const Order *order = &tile->folding->order;
    const tn_dtype dtype = order->piece_dtype;
    const int64_t size = dtype_size(dtype);
    double memory[MAX_THREADS] = {0};
    for (int64_t i = 0, begin = 0; begin < count; i++, begin += order->piece) {
        const int64_t slot = reduce_rows(tile, PIECE, begin, range_end(begin, order->piece, count));
        store_value((char *)memory + i * size, dtype, *slot_part(tile, slot, 0));
    }
    Folding pieces = *tile->folding;
    OutputTile over_pieces = *tile;
    pieces.input = (Elements){(char *)memory, dtype, 1, {order->piece_slots}, {size}, 0};
    pieces.order.cascade =
        (Cascade){.lanes = dtype == TN_FLOAT64 ? 4 : 8, .adds_halves = is_16_bit_float(dtype)};
    over_pieces.folding = &pieces;
    over_pieces.offset = 0;
    store_slots(tile, reduce_cascade(&over_pieces, 0, order->piece_slots));
}

/* Only plain sums can join in the special ways. */
static Join join_of(const Folding *folding) {
    const Order *order = &folding->order;
    if (order->join == JOIN_IN_DOUBLE && folding->survivors == 1 &&
        (folding->rule.blend == BLEND_SUM || folding->rule.blend == BLEND_PAIR))
        return JOIN_IN_DOUBLE;
    const bool fits =
        order->piece && element_count(&folding->input) <= order->piece * order->piece_slots;
    return order->join == JOIN_AS_TENSOR && fits && folding->rule.step == STEP_SUM &&
                   folding->term == TERM_ITSELF
               ? JOIN_AS_TENSOR
               : JOIN_IN_TURN;
}

static void reduce_tile(const OrderedReduceJob *job, int64_t first, int64_t width, int worker) {
    const Folding *folding = job->folding;
    RunBuffer centres;
    const OutputTile tile = {folding,
                             &job->levels,
                             first,
                             width,
                             element_offset(&folding->starts, first),
                             folding->starts.strides[0],
                             job->reads_across,
                             job->inner_threads,
                             centres.values,
                             job->workspaces + worker * job->plane * folding->rule.parts,
                             job->plane};
    if (folding->rule.step == STEP_SQUARES || folding->rule.step == STEP_PAIR) {
        const Value *own =
            read_elements(centres.values, &folding->centres, folding->centres.data, first, width);
        memmove(centres.values, own, (size_t)width * sizeof(Value));
        for (int64_t have = width; have < RUN; have *= 2)
            memcpy(centres.values + have, centres.values,
                   (size_t)min_i64(have, RUN - have) * sizeof(Value));
    }
    static void (*const joins[])(const OutputTile *, int64_t) = {join_in_turn, join_in_double,
                                                                 join_as_tensor};
    joins[join_of(folding)](&tile, element_count(&folding->input));
}

static void reduce_outputs(const void *context, int64_t task, int worker) {
    const OrderedReduceJob *job = context;
    const Order *order = &job->folding->order;
    const int64_t run = job->folding->starts.sizes[0], start = task / job->tiles_per_run * run;
    int64_t first = start + task % job->tiles_per_run * job->width;
    for (const int64_t end = min_i64(first + job->width, start + run); first < end;) {
        const int64_t width = min_i64(
            end - first, order->kind == ORDER_CASCADE ? like_columns(&order->cascade, first) : RUN);
        reduce_tile(job, first, width, worker);
        first += width;
    }
}

static int64_t choose_width(const OrderedReduceJob *job, int64_t slots, int threads) {
    const Folding *folding = job->folding;
    const Order *order = &folding->order;
    const bool is_tree = order->kind == ORDER_TREE;
    const int64_t stride = folding->starts.strides[0], run = folding->starts.sizes[0];
    if (join_of(folding) == JOIN_AS_TENSOR ||
        (is_tree && shift_of(folding, stride) != shift_of(folding, 0)))
        return 1;

    const int64_t lanes = is_tree ? order->tree.slots : order->cascade.lanes;
    if (!job->reads_across)
        return lanes < 8 || element_count(&folding->input) <= SHORT_ROW ? TRANSPOSED_WIDTH : 1;
    const int64_t widest = is_tree ? RUN / order->tree.burst : lanes > 1 ? TRANSPOSED_WIDTH : RUN;
    const bool shares_slots = is_tree && job->levels.capacity >= 4L * threads;
    const int64_t share = shares_slots ? run : ceil_div(element_count(&folding->starts), threads);
    return min_i64(widest, max_i64(min_i64(share, ROOMY_WORKSPACE / slots), NARROWEST_ACROSS));
}

tn_status host_fold(Launch *launch, const void *problem) {
    Folding folding = *(const Folding *)problem;
    if (folding.order.kind == ORDER_CHUNKS) folding.order = serial_order();
    const int64_t outputs = element_count(&folding.starts), count = element_count(&folding.input);
    const int threads = outputs * count > GRAIN ? launch->threads : 1;
    OrderedReduceJob job = {&folding, .reads_across = count == 1 || folding.starts.strides[0] <
                                                                        folding.input.strides[0]};
    if (folding.order.kind == ORDER_TREE) list_levels(&job.levels, &folding);
    const int64_t slots = FREE_SLOT + (folding.order.kind == ORDER_TREE ? tree_slots(&job.levels)
                                                                        : cascade_slots(&folding));
    job.width = min_i64(choose_width(&job, slots, threads), folding.starts.sizes[0]);
    job.tiles_per_run = ceil_div(folding.starts.sizes[0], job.width);
    job.plane = round_up(slots * job.width, CACHE_LINE);

    /* If there are few tiles with many slots, the threads share each tile's slots instead. */
    const int64_t tasks = outputs / folding.starts.sizes[0] * job.tiles_per_run;
    const bool shares_slots = tasks < 4L * threads && job.levels.capacity * job.width >= 2L * RUN;
    const int workers = shares_slots ? 1 : (int)min_i64(threads, tasks);
    job.inner_threads = shares_slots ? threads : 1;
    void *memory;
    TRY(launch->scratch(launch, &memory,
                        workers * job.plane * folding.rule.parts * (int64_t)sizeof(Value)));
    job.workspaces = memory;
    parallel_for(workers, tasks, reduce_outputs, &job);
    return TN_OK;
}
