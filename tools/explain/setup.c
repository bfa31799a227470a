/* From a setup's words to a context and a call. */
#include "tools/explain/outcome.h"

#include <stdarg.h>
#include <string.h>

const Setup default_cpu = {.words = {"cpu,profile=torch,isa=avx512,threads=4"}};
const Setup default_gpu = {.words = {"sim:h100"}};
const Setup exact_setup = {.words = {"exact"}};
const Setup wide_setup = {.words = {"cpu,profile=native,accumulator=auto,autocast=off"},
                          .widened = TN_FLOAT64};

Setup setup_of(const char *format, ...) {
    Setup setup = {0};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(setup.words.chars, sizeof setup.words.chars, format, arguments);
    va_end(arguments);
    return setup;
}

Setup with_setting(Setup setup, const char *assignment) {
    label_append(&setup.words, ",%s", assignment);
    return setup;
}

static tn_status parse_device(tn_device *device, const Setup *setup) {
    Label name = {""};
    label_append(&name, "%.*s", (int)strcspn(setup->words.chars, ","), setup->words.chars);
    return tn_device_parse(device, name.chars);
}

bool names_device(const Setup *setup) {
    tn_device device;
    return parse_device(&device, setup) == TN_OK;
}

tn_device device_of(Study *study, const Setup *setup) {
    tn_device device;
    require(study, parse_device(&device, setup));
    return device;
}

static void apply_words(Study *study, tn_context *context, const Setup *setup) {
    static const char prefix[] = "plan.";
    Label words = setup->words;
    tn_plan *plan = new_plan(study, NULL);
    char *rest;
    strtok_r(words.chars, ",", &rest);
    for (char *name; (name = strtok_r(NULL, ",", &rest));) {
        char *value = strchr(name, '=');
        if (!value) abandon(study, "expected NAME=VALUE after a side's device, not '%s'", name);
        *value++ = '\0';
        require(study, strncmp(name, prefix, strlen(prefix)) == 0
                           ? tn_plan_set(plan, name + strlen(prefix), value)
                           : tn_context_set(context, name, value));
    }
    const tn_plan_field_info *field;
    for (int i = 0; (field = tn_plan_field_at(i)); i++)
        if (tn_plan_has(setup->plan, field->name))
            require(study, tn_plan_take(plan, setup->plan, field->name));
    require(study, tn_context_set_plan(context, plan));
}

bool next_floating_input(Argument *input, const tn_call *call) {
    while (next_tensor(input, call))
        if (is_floating(tn_tensor_dtype(input->tensor))) return true;
    return false;
}

static const tn_tensor *changed(Study *study, const tn_tensor *input, const Setup *setup,
                                int seed) {
    tn_tensor **wide = new_tensor_slot(study), **dense = new_tensor_slot(study),
              **factors = new_tensor_slot(study);
    if (setup->widened && is_narrower(tn_tensor_dtype(input), setup->widened)) {
        require(study, tn_to(NULL, wide, input, setup->widened));
        input = *wide;
    }
    if (setup->contiguous) {
        require(study, tn_contiguous(NULL, dense, input, TN_CONTIGUOUS));
        input = *dense;
    }
    if (setup->jitter == 0) return input;
    require(study, tn_uniform(NULL, factors, tn_tensor_shape(input), 1 - setup->jitter,
                              1 + setup->jitter, seed, TN_FLOAT64, tn_tensor_device(input)));
    require(study, tn_mul(NULL, factors, *factors, input));
    return *factors;
}

Prepared prepare(Study *study, const Setup *setup) {
    tn_context *context = new_context(study);
    tn_call **call = new_call_slot(study);
    const tn_device device = device_of(study, setup);
    require(study, study->question->source(study->question->user, context, call, device));
    require(study, tn_call_set_device(*call, device));
    apply_words(study, context, setup);
    Argument input = {0};
    for (int seed = 1; next_floating_input(&input, *call); seed++)
        require(study, tn_call_set_tensor(*call, input.name.chars,
                                          changed(study, input.tensor, setup, seed)));

    /* A `dtype` that is only the result's would undo the widening. `to` requires its own. */
    const tn_param_info *param;
    for (int i = 0; setup->widened && (param = tn_op_param(tn_call_op(*call), i)); i++)
        if (param->type == TN_PARAM_DTYPE && param->default_value)
            require(study, tn_call_set(*call, param->name, param->default_value));
    return (Prepared){context, *call};
}
