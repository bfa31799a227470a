#include "runtime/order.h"

Order strided_order(int64_t slots) {
    return (Order){ORDER_TREE, .tree = {.slots = slots,
                                        .row_groups = {.count = 1, .turn = 1},
                                        .vector_width = 1,
                                        .pack = 1}};
}

void add_stage(Order *order, Merge merge, int64_t count, int64_t stride) {
    if (count > 1 || merge == MERGE_ONTO_EMPTY)
        order->tree.stages[order->tree.stage_count++] =
            (MergeStage){merge, (int)count, (int)stride};
}
