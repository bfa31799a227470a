/* The order of cascade_sum, in ATen's native/cpu/SumKernel.cpp. */
#include "ops/reduce/orders.h"

enum { CUT_BYTES = 128 };

/* Threads share the last dim that has room for them all, or else the largest. */
static const struct Dim *threaded_dim(const ReductionLayout *layout, int threads) {
    const struct Dim *best = &layout->dims[layout->rank - 1];
    for (const struct Dim *dim = best; dim >= layout->dims + layout->reduced_rank; dim--) {
        if (dim->size >= threads) return dim;
        if (dim->size > best->size) best = dim;
    }
    return best;
}

/* Where outputs lie side by side in memory, groups of them are summed together. */
static void plan_columns(Cascade *cascade, const ReductionLayout *layout,
                         const EmulationTarget *target) {
    const struct Dim *columns = &layout->dims[1];
    const int lanes = cpu_lanes(layout->dtype);
    cascade->columns = cascade->thread_columns = columns->size;
    cascade->column_repeat = columns->repeat;
    cascade->cut_multiple = cascade->group_lanes = cascade->vector_columns = 1;
    if (columns->stride == 1) {
        cascade->group_lanes = lanes;
        cascade->vector_columns = is_16_bit_float(layout->dtype) ? 2 * lanes : lanes;
    }
    if (layout->outputs * layout->per_output < CPU_GRAIN || target->threads == 1 ||
        threaded_dim(layout, target->threads) != columns)
        return;
    cascade->thread_columns = thread_piece(target, columns->size, 1);
    if (columns->stride == 1) cascade->cut_multiple = CUT_BYTES / dtype_size(layout->dtype);
}

Order cpu_sum_order(const ReductionLayout *layout, const EmulationTarget *target) {
    Order order = {ORDER_CASCADE, .cascade = {.lanes = 1}};
    if (layout->reduced_rank == 0 || layout->per_output == 0) return order;
    const struct Dim *row = &layout->dims[0];
    const int lanes = cpu_lanes(layout->dtype);
    const bool is_half = is_16_bit_float(layout->dtype);
    if (row->stride == 1 && row->size >= (is_half ? 2 * lanes : lanes))
        order.cascade = (Cascade){.lanes = lanes, .adds_halves = is_half};
    else if (layout->reduced_rank == 1 && layout->rank > 1 && row->stride >= layout->dims[1].stride)
        plan_columns(&order.cascade, layout, target);

    order.rows_apart = layout->reduced_rank > 1;
    if (order.rows_apart) order.row = row->size;
    if (layout->outputs == 1) {
        order.piece = thread_piece(target, layout->per_output, CPU_GRAIN);
        order.join = JOIN_AS_TENSOR;
        order.piece_slots = target->threads;
        order.piece_dtype = layout->dtype;
    }
    return order;
}
