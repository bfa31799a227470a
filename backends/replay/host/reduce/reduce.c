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
    const PlannedReduction *planned;
    Levels levels;
    bool reads_across;
    int64_t width, tiles_per_run; /* a run of outputs has one stride */
    int inner_threads;
    int64_t plane;
    Value *workspaces;
} OrderedReduceJob;

static int64_t reduce_range(const OutputTile *tile, int64_t begin, int64_t end) {
    switch (tile->planned->order.kind) {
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
    const PlannedReduction *planned = tile->planned;
    if (row_end(&planned->order, begin, end) == end) return reduce_range(tile, begin, end);
    clear_slots(tile, total, 1);
    for (int64_t cut; begin < end; begin = cut) {
        cut = row_end(&planned->order, begin, end);
        combine_into(tile, planned->reducer.combine, total, reduce_range(tile, begin, cut), 1);
    }
    return total;
}

static void store_slots(const OutputTile *tile, int64_t first) {
    const PlannedReduction *planned = tile->planned;
    const int64_t size = dtype_size(planned->result_dtype), survivors = planned->survivors;
    for (int part = 0; part < planned->reducer.parts; part++) {
        char *results = planned->results[part] + tile->first_output * survivors * size;
        if (tile->width == 1)
            write_run(results, planned->result_dtype, size, slot_part(tile, first, part),
                      survivors);
        for (int64_t slot = 0; tile->width > 1 && slot < survivors; slot++)
            write_run(results + slot * size, planned->result_dtype, survivors * size,
                      slot_part(tile, first + slot, part), tile->width);
    }
}

static void join_in_turn(const OutputTile *tile, int64_t count) {
    const PlannedReduction *planned = tile->planned;
    if (!planned->order.piece) {
        store_slots(tile, reduce_rows(tile, TOTAL, 0, count));
        return;
    }
    clear_slots(tile, TOTAL, 1);
    for (int64_t begin = 0; begin < count; begin += planned->order.piece)
        combine_into(tile, planned->reducer.combine, TOTAL,
                     reduce_rows(tile, PIECE, begin, range_end(begin, planned->order.piece, count)),
                     1);
    store_slots(tile, TOTAL);
}

static void join_in_double(const OutputTile *tile, int64_t count) {
    const PlannedReduction *planned = tile->planned;
    for (int64_t begin = 0, end; begin < count; begin = end) {
        end = row_end(&planned->order, begin, range_end(begin, planned->order.piece, count));
        const int64_t slot = reduce_range(tile, begin, end);
        for (int part = 0; part < planned->reducer.parts; part++) {
            double *totals = (double *)planned->results[part] + tile->first_output;
            for (int64_t i = 0; i < tile->width; i++)
                totals[i] = (begin ? totals[i] : 0) + (double)slot_part(tile, slot, part)[i];
        }
    }
}

/* The tile is one output wide. */
static void join_as_tensor(const OutputTile *tile, int64_t count) {
    const Order *order = &tile->planned->order;
    const tn_dtype dtype = order->piece_dtype;
    const int64_t size = dtype_size(dtype);
    double memory[MAX_THREADS] = {0};
    for (int64_t i = 0, begin = 0; begin < count; i++, begin += order->piece) {
        const int64_t slot = reduce_rows(tile, PIECE, begin, range_end(begin, order->piece, count));
        store_value((char *)memory + i * size, dtype, *slot_part(tile, slot, 0));
    }
    PlannedReduction pieces = *tile->planned;
    OutputTile over_pieces = *tile;
    pieces.input = (Elements){(char *)memory, dtype, 1, {order->piece_slots}, {size}, 0};
    pieces.order.cascade =
        (Cascade){.lanes = dtype == TN_FLOAT64 ? 4 : 8, .adds_halves = is_16_bit_float(dtype)};
    over_pieces.planned = &pieces;
    over_pieces.offset = 0;
    store_slots(tile, reduce_cascade(&over_pieces, 0, order->piece_slots));
}

/* Only plain sums can join in the special ways. */
static Join join_of(const PlannedReduction *planned) {
    const Order *order = &planned->order;
    if (order->join == JOIN_IN_DOUBLE && planned->survivors == 1 &&
        (planned->reducer.combine == COMBINE_SUM || planned->reducer.combine == COMBINE_PAIR))
        return JOIN_IN_DOUBLE;
    const bool fits =
        order->piece && element_count(&planned->input) <= order->piece * order->piece_slots;
    return order->join == JOIN_AS_TENSOR && fits && planned->reducer.update == UPDATE_SUM &&
                   planned->term == TERM_ITSELF
               ? JOIN_AS_TENSOR
               : JOIN_IN_TURN;
}

static void reduce_tile(const OrderedReduceJob *job, int64_t first, int64_t width, int worker) {
    const PlannedReduction *planned = job->planned;
    RunBuffer centres;
    const OutputTile tile = {planned,
                             &job->levels,
                             first,
                             width,
                             element_offset(&planned->starts, first),
                             planned->starts.strides[0],
                             job->reads_across,
                             job->inner_threads,
                             centres.values,
                             job->workspaces + worker * job->plane * planned->reducer.parts,
                             job->plane};
    if (planned->reducer.update == UPDATE_SQUARES || planned->gradient) {
        const Value *own =
            read_elements(centres.values, &planned->centres, planned->centres.data, first, width);
        memmove(centres.values, own, (size_t)width * sizeof(Value));
        for (int64_t have = width; have < RUN; have *= 2)
            memcpy(centres.values + have, centres.values,
                   (size_t)min_i64(have, RUN - have) * sizeof(Value));
    }
    static void (*const joins[])(const OutputTile *, int64_t) = {join_in_turn, join_in_double,
                                                                 join_as_tensor};
    joins[join_of(planned)](&tile, element_count(&planned->input));
}

static void reduce_outputs(const void *context, int64_t task, int worker) {
    const OrderedReduceJob *job = context;
    const Order *order = &job->planned->order;
    const int64_t run = job->planned->starts.sizes[0], start = task / job->tiles_per_run * run;
    int64_t first = start + task % job->tiles_per_run * job->width;
    for (const int64_t end = min_i64(first + job->width, start + run); first < end;) {
        const int64_t width = min_i64(
            end - first, order->kind == ORDER_CASCADE ? like_columns(&order->cascade, first) : RUN);
        reduce_tile(job, first, width, worker);
        first += width;
    }
}

static int64_t choose_width(const OrderedReduceJob *job, int64_t slots, int threads) {
    const PlannedReduction *planned = job->planned;
    const Order *order = &planned->order;
    const bool is_tree = order->kind == ORDER_TREE;
    const int64_t stride = planned->starts.strides[0], run = planned->starts.sizes[0];
    if (join_of(planned) == JOIN_AS_TENSOR ||
        (is_tree && shift_of(planned, stride) != shift_of(planned, 0)))
        return 1;

    const int64_t lanes = is_tree ? order->tree.slots : order->cascade.lanes;
    if (!job->reads_across)
        return lanes < 8 || element_count(&planned->input) <= SHORT_ROW ? TRANSPOSED_WIDTH : 1;
    const int64_t widest = is_tree     ? RUN / order->tree.vector_width
                           : lanes > 1 ? TRANSPOSED_WIDTH
                                       : RUN;
    const bool shares_slots = is_tree && job->levels.capacity >= 4L * threads;
    const int64_t share = shares_slots ? run : ceil_div(element_count(&planned->starts), threads);
    return min_i64(widest, max_i64(min_i64(share, ROOMY_WORKSPACE / slots), NARROWEST_ACROSS));
}

tn_status host_reduce(Launch *launch, const void *problem) {
    PlannedReduction planned = *(const PlannedReduction *)problem;
    if (planned.order.kind == ORDER_CHUNKS) planned.order = serial_order();
    const int64_t outputs = element_count(&planned.starts), count = element_count(&planned.input);
    const int threads = outputs * count > GRAIN ? launch->threads : 1;
    OrderedReduceJob job = {&planned, .reads_across = count == 1 || planned.starts.strides[0] <
                                                                        planned.input.strides[0]};
    if (planned.order.kind == ORDER_TREE) list_levels(&job.levels, &planned);
    const int64_t slots = FREE_SLOT + (planned.order.kind == ORDER_TREE ? tree_slots(&job.levels)
                                                                        : cascade_slots(&planned));
    job.width = min_i64(choose_width(&job, slots, threads), planned.starts.sizes[0]);
    job.tiles_per_run = ceil_div(planned.starts.sizes[0], job.width);
    job.plane = round_up(slots * job.width, CACHE_LINE);

    /* If there are few tiles with many slots, the threads share each tile's slots instead. */
    const int64_t tasks = outputs / planned.starts.sizes[0] * job.tiles_per_run;
    const bool shares_slots = tasks < 4L * threads && job.levels.capacity * job.width >= 2L * RUN;
    const int workers = shares_slots ? 1 : (int)min_i64(threads, tasks);
    job.inner_threads = shares_slots ? threads : 1;
    void *memory;
    TRY(launch->scratch(launch, &memory,
                        workers * job.plane * planned.reducer.parts * (int64_t)sizeof(Value)));
    job.workspaces = memory;
    parallel_for(workers, tasks, reduce_outputs, &job);
    return TN_OK;
}
