#include "tools/explain/terms.h"

static int64_t size_from_end(const tn_tensor *tensor, int place) {
    const tn_ints shape = tn_tensor_shape(tensor);
    return shape.count >= place ? shape.values[shape.count - place] : 1;
}

static int64_t larger(int64_t x, int64_t y) {
    return x > y ? x : y;
}

static int64_t share_of(int64_t count, int64_t parts) {
    return count / larger(parts, 1);
}

int64_t k_of(const tn_call *call) {
    static const char *const lefts[] = {"mat1", "batch1", "a", "input"};
    const tn_tensor *weight = tn_call_tensor(call, "weight");
    const tn_ints filters = tn_tensor_shape(weight);
    if (filters.count > 2) return share_of(tn_tensor_numel(weight), filters.values[0]);
    for (int i = 0; i < COUNT_OF(lefts); i++)
        if (tn_call_tensor(call, lefts[i])) return size_from_end(tn_call_tensor(call, lefts[i]), 1);
    return 1;
}

static int64_t longest_gemm_sum(const tn_call *call) {
    const tn_tensor *key = tn_call_tensor(call, "key"),
                    *gradient = tn_call_tensor(call, "grad_output");
    const tn_tensor *state = tn_call_tensor(call, "hx");
    if (state) return k_of(call) + size_from_end(state, 1);
    if (key) return larger(size_from_end(key, 1), size_from_end(key, 2));
    const int weight_rank = tn_tensor_shape(tn_call_tensor(call, "weight")).count;
    if (!gradient || weight_rank <= 2) return k_of(call);
    const int64_t channels = size_from_end(gradient, weight_rank - 1);
    return larger(k_of(call), share_of(tn_tensor_numel(gradient), channels));
}

/* A NaN in the first element reaches every result that shares a sum with it, as in a softmax's row
 * or a norm's group. This spares knowing each op's arguments. */
static int64_t reach_of_first_element(Study *study, Prepared prepared, const char *name) {
    const tn_tensor *input = tn_call_tensor(prepared.call, name);
    const int64_t count = tn_tensor_numel(input);
    double *values = new_memory(study, count, sizeof *values);
    tn_tensor **probe = new_tensor_slot(study);
    for (int64_t i = 0; i < count; i++)
        values[i] = i ? 1 : (double)NAN;
    require(study, tn_wrap(probe, values, tn_tensor_shape(input), TN_NO_INTS, TN_FLOAT64, tn_cpu(),
                           NULL, NULL));
    require(study, tn_call_set_tensor(prepared.call, name, *probe));
    Outcome outcome;
    int64_t reached = 0;
    if (try_prepared(study, &outcome, prepared))
        for (int64_t i = 0; i < outcome.outputs[0].count; i++)
            reached += isnan(value_at(outcome.outputs, i)) != 0;
    return reached;
}

int64_t longest_sum(Study *study, const Outcome *gpu) {
    const Mark mark = mark_holdings(study);
    const Prepared prepared = prepare(study, &wide_setup);
    Argument first = {0};
    int64_t terms = 1;
    if (tn_plan_has(gpu->plan, "slices")) {
        terms = longest_gemm_sum(prepared.call);
    } else if (next_floating_input(&first, prepared.call)) {
        const int64_t count = tn_tensor_numel(first.tensor);
        for (int o = 0; o < gpu->count; o++)
            if (gpu->outputs[o].count) terms = larger(terms, count / gpu->outputs[o].count);
        if (tn_plan_has(gpu->plan, "order"))
            terms = larger(terms, reach_of_first_element(study, prepared, first.name.chars));
    }
    drop_since(study, mark);
    return terms;
}
