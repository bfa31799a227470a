#include "runtime/order.h"

#include <inttypes.h>
#include <string.h>

Order dealt_order(int64_t slots) {
    return (Order){
        ORDER_TREE,
        .tree = {.slots = slots, .hands = {.count = 1, .turn = 1}, .burst = 1, .pack = 1}};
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
    case ORDER_PAIRWISE: text_append(&text, "pairwise"); break;
    case ORDER_CHUNKS: text_append(&text, "trees over chunks of %" PRId64, order->chunk); break;
    }
    if (order->rows_apart) text_append(&text, "; for each row of %" PRId64, order->row);
    if (order->piece) text_append(&text, "; for each thread's %" PRId64, order->piece);
    return text;
}

tn_status order_parse(Order *order, const char *text) {
    enum { IN_TURN, HALVES, PAIRS, WARPS, WARP_SLOTS = 32, MOST_SLOTS = 1 << 16 };
    const bool is_pairwise = strcmp(text, "pairwise") == 0;
    *order = is_pairwise ? (Order){.kind = ORDER_PAIRWISE} : serial_order();
    if (is_pairwise || strcmp(text, "serial") == 0) return TN_OK;
    const size_t length = strcspn(text, ":");
    Text name = {""};
    int way;
    int64_t slots;
    text_append(&name, "%.*s", (int)min_i64((int64_t)length, sizeof name.chars), text);
    if (!text[length] || parse_choice(&way, "in_turn|halves|pairs|warps", name.chars) != TN_OK ||
        parse_int(&slots, text + length + 1) != TN_OK || slots < 1 || slots > MOST_SLOTS ||
        slots & (slots - 1))
        return FAIL(
            TN_ERROR_ARGUMENT,
            "expected serial, pairwise, or in_turn:N, halves:N, pairs:N or warps:N with a power of "
            "two up to %d, not '%s'",
            MOST_SLOTS, text);
    *order = dealt_order(slots);
    const int64_t first = way == WARPS ? min_i64(slots, WARP_SLOTS) : slots;
    add_stage(order,
              way == IN_TURN ? MERGE_IN_TURN
              : way == PAIRS ? MERGE_PAIRS
                             : MERGE_HALVES,
              first, 1);
    add_stage(order, MERGE_HALVES, slots / first, 1);
    return TN_OK;
}
