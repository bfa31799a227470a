/* The public fields of plans, and their values as text. */
#include "runtime/order_text.h"
#include "runtime/plan_handle.h"

#include <string.h>

_Static_assert(FIELD_COUNT <= 8 * sizeof(FieldSet), "a FieldSet has a bit for each field");

typedef enum PlanFieldType {
    TYPE_CHOICE,
    TYPE_NUMBER,
    TYPE_BLOCK_SIZE, /* a number that is 0 or a power of two */
    TYPE_DTYPE,
    TYPE_ORDER,
    TYPE_VARIANT, /* a choice, with the variant's scalar tails */
} PlanFieldType;

typedef struct FieldDescriptor {
    tn_plan_field_info info;
    PlanFieldType type;
    int least, most; /* of a number */
} FieldDescriptor;

#define PART_MERGES "in_turn|reversed|last_first|folded|halves|last_pairs|fours"

static const FieldDescriptor descriptors[FIELD_COUNT] = {
    [FIELD_ACCUMULATOR] = {{"accumulator", "float16|bfloat16|float32|float64|float80",
                            "the dtype that sums are kept in", "accumulator"},
                           .type = TYPE_DTYPE},
    [FIELD_ORDER] = {{"order", "serial|pairwise|in_turn:N|halves:N|pairs:N|warps:N",
                      "the order of additions", "order"},
                     .type = TYPE_ORDER},
    [FIELD_FMA] = {{"fma", "none|sums|results|all", "where a multiplication fuses with an addition",
                    "fma"},
                   .type = TYPE_CHOICE},
    [FIELD_FORMULA] = {{"formula",
                        "cpu|cpu_columns|cpu_strided|cpu_two_pass|portable|gpu|gpu_columns|"
                        "gpu_strided|gpu_packed|cudnn|cudnn_large|cudnn_columns|"
                        "cudnn_decoding|cudnn_sliced|flash|efficient|invariant",
                        "the kernel variant, whose formula is one of several equal ones",
                        "formula"},
                       .type = TYPE_VARIANT},
    [FIELD_MATH_FUNCTION] = {{"math_function", "sleef|libm|rounded|cuda|portable",
                              "the library that exp, log, rsqrt and so on come from",
                              "math_function"},
                             .type = TYPE_CHOICE},
    [FIELD_RECIPROCAL] = {{"reciprocal", "false|true",
                           "whether a division is a multiplication by the reciprocal",
                           "reciprocal"},
                          .type = TYPE_CHOICE},
    [FIELD_CAST] = {{"cast", "saturating|x86|cuda", "what floats beyond an integer's range become",
                     "cast"},
                    .type = TYPE_CHOICE},
    [FIELD_TF32] = {{"tf32", "off|nearest|truncated|ties_away",
                     "how a matmul's float32 inputs are rounded to TF32", "tf32"},
                    .type = TYPE_CHOICE},
    [FIELD_TENSOR_CORE] = {{"tensor_core", NULL,
                            "the products that a tensor core adds at once; 0 for a chain of FMAs",
                            "tensor_core"},
                           TYPE_BLOCK_SIZE,
                           0,
                           32},
    [FIELD_TENSOR_CORE_BITS] = {{"tensor_core_bits", NULL,
                                 "the fraction bits that a tensor core keeps of each term",
                                 "tensor_core"},
                                TYPE_NUMBER,
                                13,
                                25},
    [FIELD_SLICES] = {{"slices", NULL, "split-K: the number of parts that K is cut into", "order"},
                      TYPE_NUMBER,
                      1,
                      MOST_SPLITS},
    [FIELD_SLICE_MULTIPLE] = {{"slice_multiple", NULL,
                               "the length of a part is rounded up to a multiple of this", "order"},
                              TYPE_NUMBER,
                              1,
                              1 << 20},
    [FIELD_DEALT] = {{"dealt", NULL,
                      "interleaved split-K: the parts take turns at runs of this length; or 0",
                      "order"},
                     TYPE_NUMBER,
                     0,
                     1 << 20},
    [FIELD_SHORT_TILE] = {{"short_tile", NULL,
                           "each part does its partial K tile first, with tiles this long; or 0",
                           "order"},
                          TYPE_NUMBER,
                          0,
                          1024},
    [FIELD_SLICE_MERGE] = {{"slice_merge", PART_MERGES, "how the parts' sums are added up",
                            "order"},
                           .type = TYPE_CHOICE},
    [FIELD_LANES] = {{"lanes", NULL,
                      "the number of threads that share a part of K, each with a sum of its own",
                      "order"},
                     TYPE_NUMBER,
                     1,
                     1024},
    [FIELD_LANE_RUN] = {{"lane_run", NULL,
                         "the lanes take turns at runs of this length; with 0, each takes one run",
                         "order"},
                        TYPE_NUMBER,
                        0,
                        1 << 20},
    [FIELD_LANE_MERGE] = {{"lane_merge", PART_MERGES, "how the lanes' sums are added up", "order"},
                          .type = TYPE_CHOICE},
    [FIELD_CHAIN] = {{"chain", NULL,
                      "a lane sums so many terms from zero, and adds that to its total; or 0",
                      "order"},
                     TYPE_NUMBER,
                     0,
                     1 << 20},
    [FIELD_CHAINS] = {{"chains", NULL,
                       "a lane keeps so many sums, which take turns at its chains; or 0", "order"},
                      TYPE_NUMBER,
                      0,
                      1024},
    [FIELD_SLICE_LENGTHS] = {{"slice_lengths", "equal|balanced",
                              "whether the last part is the short one, or the shortfall is spread",
                              "order"},
                             .type = TYPE_CHOICE},
    [FIELD_ALPHA] = {{"alpha", "fused|apart|left|right", "where a matmul multiplies by alpha",
                      "formula"},
                     .type = TYPE_CHOICE},
    [FIELD_PARTIAL_SUMS] = {{"partial_sums", "wide|rounded|running",
                             "whether each part's sum, or their running total, is rounded to the "
                             "result's dtype",
                             "partial_sums"},
                            .type = TYPE_CHOICE},
    [FIELD_BIAS] = {{"bias", "before_rounding|after_rounding|first",
                     "when a bias or other addend is added to a matmul", "formula"},
                    .type = TYPE_CHOICE},
    [FIELD_TERMS] = {{"terms", "stored|by_channel|by_tap|by_sample|winograd",
                      "whether a convolution's outer loop is over channel tiles or over taps",
                      "order"},
                     .type = TYPE_CHOICE},
    [FIELD_CHANNEL_TILE] = {{"channel_tile", NULL,
                             "a convolution's channels are padded to a multiple of this", "order"},
                            TYPE_NUMBER,
                            1,
                            256},
    [FIELD_TAPS] = {{"taps", "rows|columns|reversed|pairs",
                     "the order in which a convolution goes through its window", "order"},
                    .type = TYPE_CHOICE},
    [FIELD_K_VECTOR] = {{"k_vector", NULL,
                         "the consecutive terms that each thread loads for a tensor core; or 0",
                         "order"},
                        TYPE_BLOCK_SIZE,
                        0,
                        32},
    [FIELD_PADDING] = {{"padding", "multiplied|skipped",
                        "whether a convolution multiplies its padding's zeros", "formula"},
                       .type = TYPE_CHOICE},
    [FIELD_EPILOGUE] = {{"epilogue", "plain|adds_zero|flushes|zeroes_minus_infinity",
                         "what a convolution does to unusual sums as it stores them", "formula"},
                        .type = TYPE_CHOICE},
    [FIELD_GROUPING] = {{"grouping", "serial|reversed|apart|warp|windows|tens",
                         "the order in which scattered terms are added to one element", "order"},
                        .type = TYPE_CHOICE},
    [FIELD_TIES] = {{"ties", "stable|cpu|gpu", "which of several equal elements comes first",
                     "ties"},
                    .type = TYPE_CHOICE},
    [FIELD_KEY_BLOCK] = {{"key_block", NULL, "the keys that fused attention takes at a time",
                          "order"},
                         TYPE_NUMBER,
                         1,
                         512},
    [FIELD_KEY_ORDER] = {{"key_order", "rising|falling",
                          "the direction in which fused attention visits the blocks of keys",
                          "order"},
                         .type = TYPE_CHOICE},
    [FIELD_WEIGHTS] = {{"weights", "wide|rounded",
                        "whether attention's weights are rounded to the inputs' dtype",
                        "partial_sums"},
                       .type = TYPE_CHOICE},
};

static const TextAttribute tail_attributes[] = {
    {"tail_group", INTEGER_MEMBER(Tails, group), 0, INT64_MAX, NULL},
    {"row", INTEGER_MEMBER(Tails, row), 0, INT64_MAX, NULL},
    {"piece", INTEGER_MEMBER(Tails, piece), 0, INT64_MAX, NULL},
    {0},
};

const tn_plan_field_info *tn_plan_field_at(int index) {
    return index >= 0 && index < FIELD_COUNT ? &descriptors[index].info : NULL;
}

tn_status find_plan_field(PlanField *field, const char *name) {
    TRY(REQUIRE(name));
    for (*field = 0; *field < FIELD_COUNT; ++*field)
        if (strcmp(descriptors[*field].info.name, name) == 0) return TN_OK;
    Suggestion suggestion = {.typed = name};
    for (int i = 0; i < FIELD_COUNT; i++)
        suggestion_offer(&suggestion, descriptors[i].info.name);
    return fail_unknown("plan field", &suggestion);
}

static tn_status parse_number(int *value, const FieldDescriptor *descriptor, const char *text) {
    int64_t number;
    TRY(parse_int(&number, text));
    if (number < descriptor->least || number > descriptor->most)
        return FAIL(TN_ERROR_ARGUMENT, "expected %d to %d, not %s", descriptor->least,
                    descriptor->most, text);
    if (descriptor->type == TYPE_BLOCK_SIZE && (number & (number - 1)))
        return FAIL(TN_ERROR_ARGUMENT, "expected 0 or a power of two, not %s", text);
    *value = (int)number;
    return TN_OK;
}

static tn_status parse_dtype(int *value, const char *choices, const char *text) {
    tn_dtype dtype;
    TRY(parse_any_spelling(value, choices, text));
    TRY(tn_dtype_parse(&dtype, text));
    *value = (int)dtype;
    return TN_OK;
}

static tn_status require_end(const char *text) {
    return *text ? FAIL(TN_ERROR_ARGUMENT, "unexpected '%.40s' at the end", text) : TN_OK;
}

/* A second order, after a plus sign, is that of the mean in a two-pass variance. */
static tn_status parse_orders(tn_plan *plan, const char *text) {
    TRY(parse_order(&plan->order, &text));
    plan->mean_order = plan->order;
    if (*text != '+') return require_end(text);
    text++;
    TRY(parse_order(&plan->mean_order, &text));
    return require_end(text);
}

static tn_status parse_variant(tn_plan *plan, const char *choices, const char *text) {
    TRY(parse_any_spelling(&plan->numbers[FIELD_FORMULA], choices, take_word(&text, "/").chars));
    plan->tails = (Tails){0};
    for (Text name, value; next_attribute(&text, &name, &value);) {
        const TextAttribute *attribute = find_attribute(tail_attributes, name.chars);
        if (!attribute) return FAIL(TN_ERROR_ARGUMENT, "a formula has no '%s'", name.chars);
        TRY(parse_attribute(&plan->tails, attribute, value.chars));
    }
    return require_end(text);
}

tn_status parse_plan_field(tn_plan *plan, PlanField field, const char *text) {
    const FieldDescriptor *descriptor = &descriptors[field];
    const char *choices = descriptor->info.values;
    int *number = &plan->numbers[field];
    tn_status status = TN_OK;
    switch (descriptor->type) {
    case TYPE_CHOICE: status = parse_any_spelling(number, choices, text); break;
    case TYPE_NUMBER:
    case TYPE_BLOCK_SIZE: status = parse_number(number, descriptor, text); break;
    case TYPE_DTYPE: status = parse_dtype(number, choices, text); break;
    case TYPE_ORDER: status = parse_orders(plan, text); break;
    case TYPE_VARIANT: status = parse_variant(plan, choices, text); break;
    }
    plan->fields |= field_bit(field);
    return blame(status, descriptor->info.name);
}

Text describe_plan_field(const tn_plan *plan, PlanField field) {
    const FieldDescriptor *descriptor = &descriptors[field];
    if (descriptor->type == TYPE_ORDER) return describe_order(&plan->order);
    if (descriptor->type != TYPE_DTYPE)
        return choice_or_number(descriptor->info.values, plan->numbers[field]);
    Text text = {""};
    text_append(&text, "%s", tn_dtype_name((tn_dtype)plan->numbers[field]));
    return text;
}

static void print_orders(TextWriter *writer, const tn_plan *plan) {
    print_order(writer, &plan->order);
    if (are_same_orders(&plan->order, &plan->mean_order)) return;
    write_text(writer, "+");
    print_order(writer, &plan->mean_order);
}

void print_plan_field(TextWriter *writer, const tn_plan *plan, PlanField field) {
    const PlanFieldType type = descriptors[field].type;
    if (type == TYPE_ORDER)
        print_orders(writer, plan);
    else
        write_text(writer, "%s", describe_plan_field(plan, field).chars);
    if (type == TYPE_VARIANT) print_attributes(writer, tail_attributes, &plan->tails);
}
