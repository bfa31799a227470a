#include "runtime/order_text.h"

#include "runtime/parallel.h"

#include <inttypes.h>
#include <string.h>
#include <tenon/plan.h>

enum { MOST_SLOTS = 1 << 28, WIDEST_VECTOR = 8, SHORTEST_CHUNK = 32, LONGEST_CHUNK = 1024 };

#define MOST_ELEMENTS (INT64_C(1) << 48)
#define AT(member) INTEGER_MEMBER(Order, member)

/* The words are in the order of their enums. */
static const char kinds[] = "tree|cascade|carries|chunks|pairwise";
static const char merges[] = "in_turn|onto_empty|halves|pairs";

static const TextAttribute common_attributes[] = {
    {"piece", AT(piece), 0, MOST_ELEMENTS, NULL},
    {"row", AT(row), 0, MOST_ELEMENTS, NULL},
    {"rows_apart", AT(rows_apart), .choices = "false|true"},
    {"join", AT(join), .choices = "in_turn|in_double|as_tensor"},
    {"piece_slots", AT(piece_slots), 0, MAX_THREADS, NULL},
    {0},
};

static const TextAttribute tree_attributes[] = {
    {"slots", AT(tree.slots), 1, MOST_SLOTS, NULL},
    {"row_groups", AT(tree.row_groups.count), 1, 1 << 16, NULL},
    {"turn", AT(tree.row_groups.turn), 1, 1 << 8, NULL},
    {"turns", AT(tree.row_groups.turns), 0, INT32_MAX, NULL},
    {"last_turn", AT(tree.row_groups.last_turn), 0, 1 << 8, NULL},
    {"lead", AT(tree.row_groups.lead), 0, 1 << 24, NULL},
    {"vector_width", AT(tree.vector_width), 1, WIDEST_VECTOR, NULL},
    {"edges", AT(tree.edges), .choices = "strided|to_threads|singly|tail_last|tail_beside"},
    {"pack", AT(tree.pack), 1, INT32_MAX, NULL},
    {"misalignment", AT(tree.misalignment), 0, WIDEST_VECTOR - 1, NULL},
    {"unfused_group", AT(tree.unfused_group), 0, WIDEST_VECTOR, NULL},
    {0},
};

static const TextAttribute cascade_attributes[] = {
    {"lanes", AT(cascade.lanes), 1, WIDEST_VECTOR, NULL},
    {"adds_halves", AT(cascade.adds_halves), .choices = "false|true"},
    {"columns", AT(cascade.columns), 0, MOST_ELEMENTS, NULL},
    {"column_repeat", AT(cascade.column_repeat), 0, MOST_ELEMENTS, NULL},
    {"thread_columns", AT(cascade.thread_columns), 0, MOST_ELEMENTS, NULL},
    {"cut_multiple", AT(cascade.cut_multiple), 0, 1 << 8, NULL},
    {"vector_columns", AT(cascade.vector_columns), 0, 1 << 8, NULL},
    {"group_lanes", AT(cascade.group_lanes), 0, 1 << 8, NULL},
    {0},
};

static const TextAttribute chunk_attributes[] = {
    {"length", AT(chunk), SHORTEST_CHUNK, LONGEST_CHUNK, NULL},
    {0},
};

static const TextAttribute *attributes_of(OrderKind kind) {
    static const TextAttribute none[] = {{0}};
    switch (kind) {
    case ORDER_TREE: return tree_attributes;
    case ORDER_CASCADE:
    case ORDER_CARRIES: return cascade_attributes;
    case ORDER_CHUNKS: return chunk_attributes;
    case ORDER_PAIRWISE: break;
    }
    return none;
}

static void describe_tree(Text *text, const Tree *tree) {
    static const char *const words[] = {"in turn", "in turn", "by halves", "by pairs"};
    if (tree->slots * tree->row_groups.count == 1) {
        text_append(text, "serial");
        return;
    }
    text_append(text, "%" PRId64 " partial sums, merged", tree->slots * tree->row_groups.count);
    for (int i = 0; i < tree->stage_count; i++)
        text_append(text, "%s %d %s", i ? "," : "", tree->stages[i].count,
                    words[tree->stages[i].merge]);
}

Text describe_order(const Order *order) {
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

void print_order(TextWriter *writer, const Order *order) {
    write_text(writer, "%s", choice_at(kinds, (int)order->kind).chars);
    print_attributes(writer, attributes_of(order->kind), order);
    for (int i = 0; order->kind == ORDER_TREE && i < order->tree.stage_count; i++) {
        const MergeStage *stage = &order->tree.stages[i];
        write_text(writer, "/%s:%d", choice_at(merges, (int)stage->merge).chars, stage->count);
        if (stage->stride != 1) write_text(writer, "x%d", stage->stride);
    }
    print_attributes(writer, common_attributes, order);
    if (order->piece_dtype)
        write_text(writer, "/piece_dtype:%s", tn_dtype_name(order->piece_dtype));
}

bool are_same_orders(const Order *a, const Order *b) {
    char texts[2][TN_PLAN_TEXT_CAPACITY / 2];
    print_order(&(TextWriter){texts[0], sizeof texts[0], 0}, a);
    print_order(&(TextWriter){texts[1], sizeof texts[1], 0}, b);
    return strcmp(texts[0], texts[1]) == 0;
}

static bool is_power_of_two(int64_t n) {
    return n > 0 && !(n & (n - 1));
}

/* The checks return what is wrong, or NULL. They admit the kinds of order that planners make. */
static const char *fault_in_edges(const Tree *tree) {
    if (tree->edges == EDGES_STRIDED) return NULL;
    if (tree->row_groups.count > 1 || tree->row_groups.turns)
        return "row groups need edges:strided";
    if (tree->misalignment >= tree->pack) return "the misalignment must be less than a pack";
    if (tree->edges == EDGES_SINGLY)
        return tree->vector_width == tree->pack && tree->pack <= tree->slots
                   ? NULL
                   : "edges:singly needs a vector_width of one pack, and as many slots or more";
    if (tree->vector_width > 1) return "these edges need a vector_width of 1";
    return tree->edges == EDGES_TO_THREADS && tree->slots % tree->pack
               ? "edges:to_threads needs the slots to fill whole packs"
               : NULL;
}

static const char *fault_in_tree(const Order *order) {
    const Tree *tree = &order->tree;
    const bool has_plain_rows = order->row == tree->slots && !order->rows_apart && !order->piece;
    int rounds = 0;
    for (const MergeStage *stage = tree->stages; stage < tree->stages + tree->stage_count;
         stage++) {
        const bool doubles = stage->merge == MERGE_HALVES || stage->merge == MERGE_PAIRS;
        if (doubles && !is_power_of_two(stage->count))
            return "halves and pairs need a power of two";
        rounds += doubles ? ceil_log2(stage->count) : 1;
    }
    if (rounds >= MAX_MERGE_ROUNDS) return "there are too many rounds of merges";
    if (tree->slots * tree->row_groups.count > MOST_SLOTS) return "there are too many slots";
    if (!is_power_of_two(tree->vector_width)) return "the vector_width must be a power of two";
    if (tree->row_groups.lead &&
        (!has_plain_rows || tree->vector_width > 1 || tree->edges != EDGES_STRIDED))
        return "a lead needs rows with one element for each slot";
    return fault_in_edges(tree);
}

static const char *fault_in_cascade(const Order *order) {
    const Cascade *cascade = &order->cascade;
    if (!is_power_of_two(cascade->lanes)) return "the lanes must be a power of two";
    if (cascade->lanes == 1 && (cascade->adds_halves || order->kind == ORDER_CARRIES))
        return "carries and adds_halves need several lanes";
    if (!cascade->columns) return NULL;
    if (cascade->lanes > 1) return "a cascade has either lanes or columns";
    if (!cascade->column_repeat || !cascade->thread_columns || !cascade->cut_multiple ||
        !cascade->group_lanes)
        return "columns need a column_repeat, thread_columns, a cut_multiple and group_lanes";
    return cascade->columns > MOST_ELEMENTS / cascade->column_repeat ? "there are too many columns"
                                                                     : NULL;
}

static const char *fault_in(const Order *order) {
    const bool stores_floats = is_floating(order->piece_dtype) && order->piece_dtype != TN_FLOAT80;
    if (order->join == JOIN_AS_TENSOR && (order->kind != ORDER_CASCADE || !stores_floats))
        return "join:as_tensor needs a cascade, and a tensor's floating dtype as piece_dtype";
    switch (order->kind) {
    case ORDER_TREE: return fault_in_tree(order);
    case ORDER_CASCADE:
    case ORDER_CARRIES: return fault_in_cascade(order);
    case ORDER_CHUNKS:
        if (!is_power_of_two(order->chunk)) return "a chunk's length must be a power of two";
        break;
    case ORDER_PAIRWISE: break;
    }
    return order->piece || order->row || order->rows_apart || order->join != JOIN_IN_TURN
               ? "this kind of order has no pieces, rows or join"
               : NULL;
}

/* Reads "COUNT" or "COUNTxSTRIDE". */
static tn_status parse_stage(Order *order, Merge merge, const char *text) {
    int64_t count, stride = 1;
    TRY(parse_int(&count, take_word(&text, "x").chars));
    if (*text) TRY(parse_int(&stride, text + 1));
    if (count < 1 || stride < 1 || count > MOST_SLOTS / stride)
        return FAIL(TN_ERROR_ARGUMENT, "a merge spans 1 to %d slots", MOST_SLOTS);
    if (order->tree.stage_count == MAX_STAGES)
        return FAIL(TN_ERROR_ARGUMENT, "a tree has at most %d merges", MAX_STAGES);
    add_stage(order, merge, count, stride);
    return TN_OK;
}

static int position_among(const char *choices, const char *word) {
    for (int position = 0; *choice_at(choices, position).chars; position++)
        if (strcmp(choice_at(choices, position).chars, word) == 0) return position;
    return -1;
}

static tn_status parse_detail(Order *order, const char *name, const char *value) {
    const TextAttribute *attribute = find_attribute(attributes_of(order->kind), name);
    if (!attribute) attribute = find_attribute(common_attributes, name);
    if (attribute) return parse_attribute(order, attribute, value);
    if (strcmp(name, "piece_dtype") == 0) return tn_dtype_parse(&order->piece_dtype, value);
    const int merge = position_among(merges, name);
    if (order->kind == ORDER_TREE && merge >= 0)
        return blame(parse_stage(order, (Merge)merge, value), name);
    return FAIL(TN_ERROR_ARGUMENT, "'%s' is no part of %s", name,
                choice_at(kinds, (int)order->kind).chars);
}

static tn_status parse_short_form(Order *order, const char *text) {
    enum { IN_TURN, HALVES, PAIRS, WARPS, WARP_SLOTS = 32, MOST_SHORT_SLOTS = 1 << 16 };
    *order = serial_order();
    if (strcmp(text, "serial") == 0) return TN_OK;
    const char *number = text;
    const int way = position_among("in_turn|halves|pairs|warps", take_word(&number, ":").chars);
    int64_t slots;
    if (way < 0 || !*number || parse_int(&slots, number + 1) != TN_OK || slots > MOST_SHORT_SLOTS ||
        !is_power_of_two(slots))
        return FAIL(
            TN_ERROR_ARGUMENT,
            "expected serial, pairwise, or in_turn:N, halves:N, pairs:N or warps:N with a power of "
            "two up to %d, not '%s'",
            MOST_SHORT_SLOTS, text);
    *order = strided_order(slots);
    const int64_t first = way == WARPS ? min_i64(slots, WARP_SLOTS) : slots;
    add_stage(order,
              way == IN_TURN ? MERGE_IN_TURN
              : way == PAIRS ? MERGE_PAIRS
                             : MERGE_HALVES,
              first, 1);
    add_stage(order, MERGE_HALVES, slots / first, 1);
    return TN_OK;
}

tn_status parse_order(Order *order, const char **text) {
    const Text head = take_word(text, "/+");
    const int kind = position_among(kinds, head.chars);
    if (kind < 0) return parse_short_form(order, head.chars);
    memset(order, 0, sizeof *order);
    order->kind = (OrderKind)kind;
    for (const TextAttribute *attribute = attributes_of(order->kind); attribute->name; attribute++)
        store_member(order, attribute->member, attribute->least);
    for (Text name, value; next_attribute(text, &name, &value);)
        TRY(parse_detail(order, name.chars, value.chars));
    const char *fault = fault_in(order);
    return fault ? FAIL(TN_ERROR_ARGUMENT, "%s", fault) : TN_OK;
}
