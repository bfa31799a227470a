#include "runtime/order.h"

#include <inttypes.h>

Order dealt_order(int64_t slots) {
    return (Order){ORDER_TREE, .tree = {.slots = slots, .hands = {1, 1}, .burst = 1, .pack = 1}};
}

void add_stage(Order *order, Merge merge, int64_t count, int64_t stride) {
    if (count > 1 || merge == MERGE_ONTO_EMPTY)
        order->tree.stages[order->tree.stage_count++] = (Stage){merge, (int)count, (int)stride};
}

static void describe_tree(Text *text, const Tree *tree) {
    static const char *const merges[] = {"in turn", "in turn", "by halves", "by pairs"};
    if (tree->slots * tree->hands.count == 1) {
        text_append(text, "serial");
        return;
    }
    text_append(text, "%" PRId64 " partial sums, merged", tree->slots * tree->hands.count);
    for (int i = 0; i < tree->stage_count; i++)
        text_append(text, "%s %d %s", i ? "," : "", tree->stages[i].count,
                    merges[tree->stages[i].merge]);
}

Text order_text(const Order *order) {
    Text text = {""};
    switch (order->kind) {
    case ORDER_TREE: describe_tree(&text, &order->tree); break;
    case ORDER_CASCADE: text_append(&text, "cascades, %d wide", order->cascade.lanes); break;
    case ORDER_CARRIES: text_append(&text, "binary carries, %d wide", order->cascade.lanes); break;
    case ORDER_CHUNKS: text_append(&text, "trees over chunks of %" PRId64, order->chunk); break;
    }
    if (order->rows_apart) text_append(&text, "; for each row of %" PRId64, order->row);
    if (order->piece) text_append(&text, "; for each thread's %" PRId64, order->piece);
    return text;
}
