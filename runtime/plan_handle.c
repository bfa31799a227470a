#include "runtime/plan_handle.h"

#include <stdlib.h>
#include <string.h>

typedef struct FieldRow {
    tn_plan_field_info info;
    size_t begin, end; /* within a Plan */
    int least, most;   /* of a number */
} FieldRow;

#define SPAN(first, last) offsetof(Plan, first), offsetof(Plan, last) + sizeof((Plan){0}.last)
#define CHOICE(field) SPAN(field, field), 0, 0

static const char accumulators[] = "float16|bfloat16|float32|float64|float80";
static const char recipes[] = "cpu|cpu_columns|cpu_strided|cpu_two_pass|portable|gpu|gpu_columns|"
                              "gpu_strided|gpu_packed|cudnn|cudnn_large|cudnn_columns";

/* Other choices are stored as their position among the values, which is their enumerator. */
static const FieldRow rows[FIELD_COUNT] = {
    {{"accumulator", accumulators, "what sums are kept in"}, CHOICE(accumulator)},
    {{"order", "serial|pairwise|in_turn:N|halves:N|pairs:N|warps:N", "the order of additions"},
     SPAN(order, mean_order),
     0,
     0},
    {{"fma", "none|sums|results|all", "where a multiplication fuses with an addition"},
     CHOICE(fma)},
    {{"formula", recipes, "which of the algebraically equal ways"}, SPAN(formula, tails), 0, 0},
    {{"math_function", "sleef|libm|rounded|cuda|portable", "whose exp, log, rsqrt and so on"},
     CHOICE(math_function)},
    {{"reciprocal", "false|true", "whether to divide by multiplying"}, CHOICE(reciprocal)},
    {{"cast", "saturating|x86|cuda", "what floats beyond an integer's range become"}, CHOICE(cast)},
    {{"tf32", "off|nearest|truncated", "how a product's float32 inputs are narrowed"},
     CHOICE(tf32)},
    {{"tensor_core", NULL, "the products in a tensor core's block; 0 for a chain of multiply-adds"},
     SPAN(tensor_core.block, tensor_core.block),
     0,
     16},
    {{"tensor_core_bits", NULL, "the fraction bits that a block's terms keep"},
     SPAN(tensor_core.fraction_bits, tensor_core.fraction_bits),
     23,
     25},
    {{"slices", NULL, "the partial sums that the inner dim is cut into"},
     SPAN(slices, slices),
     1,
     MOST_SLICES},
    {{"slice_multiple", NULL, "what a slice's length is rounded up to a multiple of"},
     SPAN(slice_multiple, slice_multiple),
     1,
     1 << 20},
    {{"dealt", NULL, "stretches of this length go to the slices in turn; 0 for whole slices"},
     SPAN(dealt, dealt),
     0,
     1 << 20},
    {{"short_tile", NULL, "each slice starts with what tiles of this length leave over; or 0"},
     SPAN(short_tile, short_tile),
     0,
     1024},
    {{"partial_sums", "wide|rounded", "whether each slice's sum is rounded to the result's dtype"},
     CHOICE(rounded_partial_sums)},
    {{"bias", "before_rounding|after_rounding", "when a bias or other addend joins the product"},
     CHOICE(rounded_before_bias)},
};

const tn_plan_field_info *tn_plan_field_at(int index) {
    return index >= 0 && index < FIELD_COUNT ? &rows[index].info : NULL;
}

static tn_status find_field(PlanField *field, const char *name) {
    TRY(REQUIRE(name));
    Suggestion suggestion = {.typed = name};
    for (*field = 0; *field < FIELD_COUNT; ++*field) {
        if (strcmp(rows[*field].info.name, name) == 0) return TN_OK;
        suggestion_offer(&suggestion, rows[*field].info.name);
    }
    return fail_unknown("plan field", &suggestion);
}

static tn_status find_held(PlanField *field, const tn_plan *plan, const char *name) {
    TRY(REQUIRE(plan));
    TRY(find_field(field, name));
    return plan->fields >> *field & 1 ? TN_OK
                                      : FAIL(TN_ERROR_ARGUMENT, "the plan holds no '%s'", name);
}

static void copy_field(tn_plan *plan, const Plan *source, PlanField field) {
    const FieldRow *row = &rows[field];
    memmove((char *)&plan->choices + row->begin, (const char *)source + row->begin,
            row->end - row->begin);
    plan->fields |= 1U << field;
}

bool plan_overrule(tn_plan *plan, const tn_plan *given) {
    const FieldSet shared = given ? plan->fields & given->fields : 0;
    for (PlanField field = 0; field < FIELD_COUNT; field++)
        if (shared >> field & 1) copy_field(plan, &given->choices, field);
    return shared != 0;
}

bool tn_plan_has(const tn_plan *plan, const char *name) {
    for (PlanField field = 0; plan && name && field < FIELD_COUNT; field++)
        if (strcmp(rows[field].info.name, name) == 0) return plan->fields >> field & 1;
    return false;
}

static tn_status parse_number(int *value, PlanField field, const char *text) {
    const FieldRow *row = &rows[field];
    int64_t number;
    TRY(parse_int(&number, text));
    if (number < row->least || number > row->most)
        return FAIL(TN_ERROR_ARGUMENT, "expected %d to %d, not %s", row->least, row->most, text);
    if (field == FIELD_TENSOR_CORE && (number & (number - 1)))
        return FAIL(TN_ERROR_ARGUMENT, "expected 0 or a power of two, not %s", text);
    *value = (int)number;
    return TN_OK;
}

static tn_status parse_field(int *value, PlanField field, const char *text) {
    if (!rows[field].info.values) return parse_number(value, field, text);
    TRY(parse_any_spelling(value, rows[field].info.values, text));
    if (field != FIELD_ACCUMULATOR) return TN_OK;
    tn_dtype dtype;
    TRY(tn_dtype_parse(&dtype, text));
    *value = (int)dtype;
    return TN_OK;
}

tn_status tn_plan_set(tn_plan *plan, const char *name, const char *value) {
    TRY(REQUIRE(plan));
    TRY(REQUIRE(value));
    PlanField field;
    Plan source = {0};
    TRY(find_field(&field, name));
    TRY(blame(field == FIELD_ORDER
                  ? order_parse(&source.order, value)
                  : parse_field((int *)((char *)&source + rows[field].begin), field, value),
              name));
    source.mean_order = source.order;
    copy_field(plan, &source, field);
    return TN_OK;
}

tn_status tn_plan_get(const tn_plan *plan, char *value, size_t capacity, const char *name) {
    PlanField field;
    int stored;
    TRY(find_held(&field, plan, name));
    memcpy(&stored, (const char *)&plan->choices + rows[field].begin, sizeof stored);
    Text text = {""};
    if (field == FIELD_ORDER)
        text = order_text(&plan->choices.order);
    else if (field == FIELD_ACCUMULATOR)
        text_append(&text, "%s", tn_dtype_name((tn_dtype)stored));
    else
        text = choice_or_number(rows[field].info.values, stored);
    return text_deliver(value, capacity, &text, name);
}

tn_status tn_plan_take(tn_plan *plan, const tn_plan *source, const char *name) {
    TRY(REQUIRE(plan));
    PlanField field;
    TRY(find_held(&field, source, name));
    copy_field(plan, &source->choices, field);
    return TN_OK;
}

tn_status tn_plan_clone(tn_plan **plan, const tn_plan *original) {
    TRY(REQUIRE(plan));
    TRY(REQUIRE(original));
    tn_plan *copy = malloc(sizeof *copy);
    if (!copy) return OUT_OF_MEMORY();
    *copy = (tn_plan){1, original->fields, original->choices};
    *plan = copy;
    return TN_OK;
}

tn_status tn_plan_create(tn_plan **plan) {
    return tn_plan_clone(plan, &(tn_plan){0});
}

tn_plan *tn_plan_retain(tn_plan *plan) {
    if (plan) ref_acquire(&plan->references);
    return plan;
}

void tn_plan_release(tn_plan *plan) {
    if (plan && ref_drop(&plan->references)) free(plan);
}
