#include "tools/explain/outcome.h"

#include "tools/explain/measures.h"

#include <string.h>

static void add_output(Study *study, Outcome *outcome, const char *name, const tn_tensor *tensor) {
    const tn_dtype dtype = tn_tensor_dtype(tensor);
    const bool fits_floats = is_floating(dtype) && dtype != TN_FLOAT64;
    const size_t size = fits_floats ? sizeof(float) : sizeof(double);
    const tn_ints shape = tn_tensor_shape(tensor);
    const int64_t count = tn_tensor_numel(tensor);
    int64_t *sizes = new_memory(study, shape.count, sizeof *sizes);
    void *values = new_memory(study, count, size);
    for (int d = 0; d < shape.count; d++)
        sizes[d] = shape.values[d];
    require(study, tn_to_host(NULL, values, (size_t)count * size, tensor,
                              fits_floats ? TN_FLOAT32 : TN_FLOAT64));
    Output *output = &outcome->outputs[outcome->count++];
    *output = (Output){{""},
                       dtype,
                       {sizes, shape.count},
                       count,
                       fits_floats ? values : NULL,
                       fits_floats ? NULL : values};
    label_append(&output->name, "%s", name);
}

typedef struct Watch {
    Outcome *outcome;
    tn_plan *plan;
    bool is_attention;
} Watch;

static void note_library_kernel(LibraryKernels *kernels, const tn_library_call *call) {
    if (!call || !call->kernel || kernels->count == MOST_LIBRARY_KERNELS) return;
    const Label summary = printable(call->summary);
    for (int i = 0; i < kernels->count; i++)
        if (strcmp(kernels->items[i].summary.chars, summary.chars) == 0) return;
    kernels->items[kernels->count++] = (struct LibraryKernel){
        printable(call->library), printable(call->kernel), summary, call->source};
}

/* Of the ways to run attention, only PyTorch's math backend calls the op softmax. */
static void note_math_backend(LibraryKernels *kernels) {
    const struct LibraryKernel math = {
        {"PyTorch"},
        {"its math backend"},
        {"PyTorch runs its math backend for attention: two matmuls and a softmax"},
        TN_CHOICE_MEASURED};
    memmove(kernels->items + 1, kernels->items, sizeof kernels->items - sizeof math);
    kernels->items[0] = math;
    kernels->count += kernels->count < MOST_LIBRARY_KERNELS;
}

static void watch_kernel(const tn_trace_event *event, void *user) {
    const Watch *watch = user;
    Outcome *outcome = watch->outcome;
    if (!outcome->fidelity || event->fidelity < outcome->fidelity)
        outcome->fidelity = event->fidelity;
    outcome->races |= event->claim && event->claim->basis == TN_RESTS_ON_ATOMICS;
    note_library_kernel(&outcome->library_kernels, event->library_call);
    if (watch->is_attention && strcmp(event->op, "softmax") == 0)
        note_math_backend(&outcome->library_kernels);
    if (event->accumulator) outcome->accumulator = event->accumulator;
    const tn_plan_field_info *field;
    for (int i = 0; (field = tn_plan_field_at(i)); i++)
        if (tn_plan_has(event->plan, field->name) &&
            tn_plan_take(watch->plan, event->plan, field->name) == TN_OK)
            outcome->plan = watch->plan;
}

bool try_prepared(Study *study, Outcome *outcome, Prepared prepared) {
    const tn_op_info *op = tn_call_op(prepared.call);
    *outcome = (Outcome){.begin = mark_holdings(study)};
    Watch watch = {outcome, new_plan(study, NULL), is_attention(study)};
    const Mark slots_begin = mark_holdings(study);
    tn_tensor **slots[MOST_OUTPUTS], *results[MOST_OUTPUTS] = {NULL};
    for (int i = 0; i < MOST_OUTPUTS; i++)
        slots[i] = new_tensor_slot(study);
    const Mark slots_end = outcome->end = mark_holdings(study);
    require(study, tn_context_set_tracer(prepared.context, watch_kernel, &watch));
    if (tn_call_run(prepared.context, results, prepared.call) != TN_OK) return false;

    for (int i = 0; i < MOST_OUTPUTS; i++)
        *slots[i] = results[i];
    for (int i = 0; i < op->result_count; i++) {
        Label name = {""};
        label_append(&name, "%d", i);
        if (results[i]) add_output(study, outcome, name.chars, results[i]);
    }
    const tn_param_info *param;
    for (int i = 0; (param = tn_op_param(op, i)); i++)
        if (tn_call_updates(prepared.call, param->name))
            add_output(study, outcome, param->name, tn_call_tensor(prepared.call, param->name));
    drop_holdings(study, slots_begin, slots_end);
    outcome->end = mark_holdings(study);
    return true;
}

bool try_setup(Study *study, Outcome *outcome, const Setup *setup) {
    const Mark begin = mark_holdings(study);
    const bool ran = try_prepared(study, outcome, prepare(study, setup));
    drop_holdings(study, begin, outcome->begin);
    return ran;
}

Outcome run_setup(Study *study, const Setup *setup) {
    Outcome outcome;
    if (!try_setup(study, &outcome, setup)) abandon(study, "%s", tn_last_error());
    return outcome;
}

const Output *output_named(const Outcome *outcome, const Label *name) {
    for (int i = 0; i < outcome->count; i++)
        if (strcmp(outcome->outputs[i].name.chars, name->chars) == 0) return &outcome->outputs[i];
    return NULL;
}

/* Also true of a tensor whose dtype Tenon lacks. */
static bool holds(const tn_bundle *bundle, const char *name) {
    return tn_bundle_require(bundle, name) != TN_ERROR_ARGUMENT;
}

/* The file's name for a result, or NULL. A file's only tensor is the first result, whatever its
 * name, unless it is named as another. */
static const char *observed_name(const tn_bundle *bundle, const Outcome *model, int index) {
    const char *name = model->outputs[index].name.chars;
    if (holds(bundle, name)) return name;
    if (index > 0 || tn_bundle_count(bundle) != 1) return NULL;
    for (int i = 1; i < model->count; i++)
        if (holds(bundle, model->outputs[i].name.chars)) return NULL;
    return tn_bundle_name(bundle, 0);
}

Outcome read_observed(Study *study, const tn_bundle *bundle, const Outcome *model,
                      const char *name) {
    Outcome outcome = {.begin = mark_holdings(study)};
    for (int i = 0; i < model->count; i++) {
        const Output *expected = &model->outputs[i];
        const char *entry = observed_name(bundle, model, i);
        if (!entry) continue;
        require(study, tn_bundle_require(bundle, entry));
        const tn_tensor *tensor = tn_bundle_tensor(bundle, entry);
        if (!equal_shapes(tn_tensor_shape(tensor), expected->shape))
            abandon(study, "%s holds %s, but result %s has the shape %s", name,
                    tensor_label(tensor).chars, expected->name.chars,
                    list_label(expected->shape).chars);
        add_output(study, &outcome, expected->name.chars, tensor);
    }
    if (outcome.count == 0)
        abandon(study, "%s holds none of the call's results, which are named 0, 1 and so on", name);
    outcome.end = mark_holdings(study);
    return outcome;
}
