/* Which of cuDNN's orders gives an observed convolution?
 *
 * Each is first tried on a probe, which is the same call with only its first filter. */
#include "tools/explain/side.h"
#include "tools/explain/terms.h"

#include <stdlib.h>

enum { MOST_SLICES = 32, SPLIT_TILE = 64 };
static const double WORK_LIMIT = 2e10; /* multiply-adds: some seconds */

typedef struct ConvSearch {
    Study *study;
    const Truth *truth;
    ComparedSide *side;
    Prepared probe;
    int64_t filters, positions; /* of a sample's output; no filters if there is no probe */
    double work, full_work;
} ConvSearch;

static void keep_first_filter(const ConvSearch *search, const char *name) {
    const tn_tensor *whole = tn_call_tensor(search->probe.call, name);
    if (!whole) return;
    tn_tensor **first = new_tensor_slot(search->study);
    require(search->study, tn_slice(first, whole, 0, 0, 1, 1));
    require(search->study, tn_call_set_tensor(search->probe.call, name, *first));
}

/* A call that is grouped, transposed or backward fails with one filter, and so has no probe. */
static void start_probe(ConvSearch *search) {
    const tn_call *call = search->probe.call;
    const tn_ints weight = tn_tensor_shape(tn_call_tensor(call, "weight")),
                  input = tn_tensor_shape(tn_call_tensor(call, "input"));
    const int64_t filters = weight.values[0],
                  samples = input.count == weight.count ? input.values[0] : 1,
                  count = search->side->outcome.outputs[0].count;
    keep_first_filter(search, "weight");
    keep_first_filter(search, "bias");
    Outcome outcome;
    if (try_prepared(search->study, &outcome, search->probe) &&
        outcome.outputs[0].count * filters == count) {
        search->filters = filters;
        search->positions = count / filters / samples;
    }
    drop_outcome(search->study, &outcome);
}

static bool passes_probe(ConvSearch *search, const tn_plan *plan) {
    if (!search->filters) return true;
    search->work += search->full_work / (double)search->filters;
    Outcome outcome;
    require(search->study, tn_context_set_plan(search->probe.context, plan));
    bool passes = try_prepared(search->study, &outcome, search->probe);
    for (int64_t i = 0; passes && i < outcome.outputs[0].count; i++) {
        const int64_t in_sample = i % search->positions;
        passes = same_value(
            value_at(outcome.outputs, i),
            value_at(search->side->outcome.outputs, (i - in_sample) * search->filters + in_sample));
    }
    drop_outcome(search->study, &outcome);
    return passes;
}

/* A plan is laid over the machine file's, so it has to undo whatever that may say. */
#define ONE_SUM                                                                                    \
    "tf32=off tensor_core=0 slices=1 slice_multiple=1 slice_lengths=equal dealt=0 short_tile=0 "   \
    "slice_merge=in_turn partial_sums=wide lanes=1 chain=0 terms=by_channel channel_tile=1 "       \
    "taps=rows k_vector=0 padding=multiplied"

static void overlay(Study *study, tn_plan *plan, const char *text) {
    tn_plan **changes = new_plan_slot(study);
    require(study, tn_plan_from_text(changes, text));
    const tn_plan_field_info *field;
    for (int i = 0; (field = tn_plan_field_at(i)); i++)
        if (tn_plan_has(*changes, field->name))
            require(study, tn_plan_take(plan, *changes, field->name));
}

static void try_order(ConvSearch *search, const char *unit, const char *order) {
    if (search->side->fits || search->work > WORK_LIMIT) return;
    tn_plan *plan = new_plan(search->study, NULL);
    overlay(search->study, plan, ONE_SUM);
    overlay(search->study, plan, unit);
    overlay(search->study, plan, order);
    if (!passes_probe(search, plan)) return;
    Setup setup = default_gpu;
    setup.plan = plan;
    search->work += search->full_work;
    try_candidate(search->study, search->truth, search->side, setup);
}

static void try_tensor_cores(ConvSearch *search, const char *unit) {
    static const char *const orders[] = {
        "channel_tile=64",
        "channel_tile=32",
        "channel_tile=16",
        "terms=by_tap",
        "terms=by_tap k_vector=8",
        "terms=by_tap k_vector=4",
        "terms=by_tap channel_tile=4 taps=pairs",
        "channel_tile=64 taps=reversed",
        "channel_tile=32 taps=reversed",
    };
    for (int i = 0; i < COUNT_OF(orders); i++)
        try_order(search, unit, orders[i]);
}

/* The slices take turns at tiles of channels. */
static void try_splits(ConvSearch *search, const char *unit, int64_t channels, int64_t taps) {
    static const char *const merges[] = {"in_turn", "last_first", "folded"};
    if (taps * SPLIT_TILE > 1 << 20) return;
    for (int slices = 2; slices <= MOST_SLICES && (int64_t)(slices - 1) * SPLIT_TILE < channels;
         slices++)
        for (int i = 0; i < (slices > 2 ? COUNT_OF(merges) : 1); i++) {
            Label order = {""};
            label_append(&order, "channel_tile=%d slices=%d dealt=%d slice_merge=%s", SPLIT_TILE,
                         slices, (int)taps * SPLIT_TILE, merges[i]);
            try_order(search, unit, order.chars);
        }
}

void search_conv_plans(Study *study, const Truth *truth, ComparedSide *side) {
    /* An H100's, and then those of earlier GPUs. */
    static const char *const halves[] = {"tensor_core=16", "tensor_core=8",
                                         "tensor_core=8 tensor_core_bits=24", NULL},
                             *const singles[] = {
                                 "tf32=nearest tensor_core=8", "tf32=ties_away tensor_core=8",
                                 "tf32=ties_away tensor_core=4 tensor_core_bits=24", NULL};
    if (side->fits || side->outcome.outputs[0].count == 0) return;
    announce(study, "searching cuDNN's orders");
    ConvSearch search = {study, truth, side, .probe = prepare(study, &default_gpu)};
    const int64_t k = k_of(search.probe.call),
                  channels = tn_tensor_shape(tn_call_tensor(search.probe.call, "weight")).values[1];
    if (k == 0) return;
    search.full_work = (double)k * (double)side->outcome.outputs[0].count;
    start_probe(&search);

    try_order(&search, "tensor_core=0", "terms=by_channel");
    try_order(&search, "tensor_core=0", "terms=by_tap");
    const int size = truth->formats[0]->size;
    for (const char *const *unit = size == 2 ? halves : singles; *unit && size <= 4; unit++) {
        try_tensor_cores(&search, *unit);
        try_splits(&search, *unit, channels, k / channels);
    }
}

Label describe_conv_terms(const tn_plan *plan) {
    const Label terms = plan_value(plan, "terms"), tile = plan_value(plan, "channel_tile");
    Label text = {""};
    if (strcmp(terms.chars, "by_tap") == 0) label_append(&text, ", tap by tap");
    if (strcmp(terms.chars, "by_channel") == 0 && strcmp(tile.chars, "1") != 0)
        label_append(&text, ", over %s channels at a time", tile.chars);
    return text;
}
