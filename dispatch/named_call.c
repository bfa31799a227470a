/* Calls by name: fills an op's struct of arguments, going by its schema. */
#include "dispatch/cost.h"
#include "dispatch/op_table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_LIST = 4096 };

typedef struct Argument {
    bool present;
    Field field;
    int64_t list_values[MAX_DIMS];
} Argument;

struct tn_call {
    RefCount references;
    const Op *op;
    bool trusted;
    Argument arguments[MAX_PARAMS];
};

static tn_status parse_number(tn_tensor **number, const char *text) {
    Field field;
    const bool has_point = strchr(text, '.'); /* which saves the others writing their messages */
    if (!has_point && parse_int(&field.integer, text) == TN_OK)
        return tn_number_int(number, field.integer);
    if (!has_point && parse_bool(&field.truth, text) == TN_OK)
        return tn_number_bool(number, field.truth);
    TRY(parse_float(&field.real, text));
    /* As a float, such a number would pass for its neighbours in a uint64 tensor. */
    const bool is_whole = text[strspn(text, "+0123456789")] == '\0';
    if (is_whole && field.real <= 0x1p64)
        return FAIL(TN_ERROR_ARGUMENT,
                    "%s is beyond int64; give it in a uint64 tensor, or add '.0' for a float",
                    text);
    return tn_number_float(number, field.real);
}

/* "none" stands for the default, as None mostly does in PyTorch, unless it is the first choice,
 * as it is of a loss's reduction. "None" always does. */
static bool is_absent(const tn_param_info *param, const char *text) {
    const bool is_choice = param->choices && strcmp(choice_at(param->choices, 0).chars, text) == 0;
    return is_none(text) && !is_choice;
}

static tn_status parse_argument(Argument *argument, const tn_param_info *param, const char *text) {
    if (text && is_absent(param, text)) text = param->default_value;
    *argument = (Argument){.present = text != NULL};
    Field *field = &argument->field;
    if (param->type == TN_PARAM_FLOAT) field->real = (double)NAN;
    if (!text || is_absent(param, text)) return TN_OK;
    switch (param->type) {
    case TN_PARAM_OPERAND: return parse_number(&field->tensor, text);
    case TN_PARAM_BOOL: return parse_bool(&field->truth, text);
    case TN_PARAM_INT: return parse_int(&field->integer, text);
    case TN_PARAM_FLOAT: return parse_float(&field->real, text);
    case TN_PARAM_INTS:
        return parse_ints(argument->list_values, &field->list.count, MAX_DIMS, param->choices,
                          text);
    case TN_PARAM_DTYPE: return tn_dtype_parse(&field->dtype, text);
    case TN_PARAM_DEVICE: return tn_device_parse(&field->device, text);
    case TN_PARAM_CHOICE: return parse_choice(&field->choice, param->choices, text);
    case TN_PARAM_TENSOR:
    case TN_PARAM_UPDATED_TENSOR:
    case TN_PARAM_TENSORS: break;
    }
    return FAIL(TN_ERROR_ARGUMENT, "expected a tensor, not '%s'", text);
}

static void replace_argument(tn_call *call, int index, const Argument *argument) {
    const Param *param = &call->op->params[index];
    const Field old = call->arguments[index].field;
    if (takes_tensor(param)) tn_tensor_release(old.tensor);
    if (param->info.type == TN_PARAM_TENSORS) {
        for (int i = 0; i < old.tensors.count; i++)
            tn_tensor_release((tn_tensor *)old.tensors.values[i]);
        free((void *)old.tensors.values);
    }
    call->arguments[index] = *argument;
}

static tn_status set_from_text(tn_call *call, int index, const char *text) {
    const tn_param_info *param = &call->op->params[index].info;
    Argument argument;
    TRY(blame(blame(parse_argument(&argument, param, text), param->name), call->op->info.name));
    replace_argument(call, index, &argument);
    return TN_OK;
}

static tn_status fail_unknown_param(const Op *op, const char *name) {
    Suggestion suggestion = {.typed = name};
    Text names = {""};
    for (int i = 0; i < op->param_count; i++) {
        suggestion_offer(&suggestion, op->params[i].info.name);
        text_append(&names, "%s%s", i ? ", " : "", op->params[i].info.name);
    }
    if (suggestion_is_near(&suggestion)) return fail_unknown("argument", &suggestion);
    return FAIL(TN_ERROR_ARGUMENT, "unknown argument '%.100s'; it takes %s", name, names.chars);
}

static tn_status find_param(int *index, const tn_call *call, const char *name) {
    TRY(REQUIRE(call));
    TRY(REQUIRE(name));
    for (*index = 0; *index < call->op->param_count; ++*index) {
        const char *candidate = call->op->params[*index].info.name;
        const size_t length = strlen(candidate);
        const bool is_list = call->op->params[*index].info.type == TN_PARAM_TENSORS;
        if (strncmp(candidate, name, length) == 0 &&
            (!name[length] || (is_list && name[length] == '.')))
            return TN_OK;
    }
    return blame(fail_unknown_param(call->op, name), call->op->info.name);
}

tn_status tn_call_create(tn_call **call, const char *op) {
    TRY(REQUIRE(call));
    TRY(REQUIRE(op));
    const Op *found;
    TRY(find_op(&found, op));
    tn_call *created = malloc(sizeof *created);
    if (!created) return OUT_OF_MEMORY();
    *created = (tn_call){.references = 1, .op = found, .trusted = true};
    tn_status status = TN_OK;
    for (int i = 0; status == TN_OK && i < found->param_count; i++)
        status = set_from_text(created, i, "None");
    if (status == TN_OK)
        *call = created;
    else
        tn_call_release(created);
    return status;
}

static tn_status copy_list(tn_tensors *copy, tn_tensors list) {
    *copy = (tn_tensors){0};
    if (list.count == 0) return TN_OK;
    const tn_tensor **entries = (const tn_tensor **)malloc((size_t)list.count * sizeof(void *));
    if (!entries) return OUT_OF_MEMORY();
    for (int i = 0; i < list.count; i++)
        entries[i] = tn_tensor_retain(list.values[i]);
    *copy = (tn_tensors){entries, list.count};
    return TN_OK;
}

tn_status tn_call_clone(tn_call **call, const tn_call *original) {
    TRY(REQUIRE(call));
    TRY(REQUIRE(original));
    tn_call *copy = malloc(sizeof *copy);
    if (!copy) return OUT_OF_MEMORY();
    atomic_init(&copy->references, 1);
    copy->op = original->op;
    copy->trusted = original->trusted;
    tn_status status = TN_OK;
    for (int i = 0; i < copy->op->param_count; i++) {
        const Param *param = &copy->op->params[i];
        Field *field = &copy->arguments[i].field;
        copy->arguments[i] = original->arguments[i];
        if (takes_tensor(param)) tn_tensor_retain(field->tensor);
        if (param->info.type == TN_PARAM_TENSORS && copy_list(&field->tensors, field->tensors))
            status = TN_ERROR_MEMORY;
    }
    if (status == TN_OK)
        *call = copy;
    else
        tn_call_release(copy);
    return status;
}

tn_call *tn_call_retain(tn_call *call) {
    if (call) ref_acquire(&call->references);
    return call;
}

void tn_call_release(tn_call *call) {
    if (!call || !ref_drop(&call->references)) return;
    for (int i = 0; i < call->op->param_count; i++)
        replace_argument(call, i, &(Argument){0});
    free(call);
}

const tn_op_info *tn_call_op(const tn_call *call) {
    return call ? &call->op->info : NULL;
}

tn_status tn_call_set(tn_call *call, const char *name, const char *value) {
    int index;
    TRY(find_param(&index, call, name));
    TRY(REQUIRE(value));
    return set_from_text(call, index, value);
}

/* Reads the 3 of "tensors.3". */
static tn_status list_position(int *position, const char *name) {
    const char *dot = strchr(name, '.');
    int64_t number;
    if (!dot || parse_int(&number, dot + 1) != TN_OK || number < 0 || number >= LONGEST_LIST)
        return FAIL(TN_ERROR_ARGUMENT,
                    "'%s' is no entry of a list: those end in .0, .1 and so on, below %d", name,
                    LONGEST_LIST);
    *position = (int)number;
    return TN_OK;
}

static tn_status set_list_entry(Argument *argument, const char *name, const tn_tensor *tensor) {
    tn_tensors *list = &argument->field.tensors;
    int position;
    TRY(list_position(&position, name));
    const int count = (int)max_i64(list->count, position + 1);
    tn_tensor **entries = realloc((void *)list->values, (size_t)count * sizeof(void *));
    if (!entries) return OUT_OF_MEMORY();
    for (int i = list->count; i < count; i++)
        entries[i] = NULL;
    tn_tensor *previous = entries[position];
    entries[position] = tn_tensor_retain(tensor);
    tn_tensor_release(previous);
    *list = (tn_tensors){(const tn_tensor *const *)entries, count};
    argument->present = true;
    return TN_OK;
}

tn_status tn_call_set_tensor(tn_call *call, const char *name, const tn_tensor *tensor) {
    int index;
    TRY(find_param(&index, call, name));
    if (call->op->params[index].info.type == TN_PARAM_TENSORS)
        return blame(set_list_entry(&call->arguments[index], name, tensor), call->op->info.name);
    if (!takes_tensor(&call->op->params[index]))
        return FAIL(TN_ERROR_ARGUMENT, "%s: '%s' does not take a tensor", call->op->info.name,
                    name);
    replace_argument(call, index,
                     &(Argument){.present = true, .field.tensor = tn_tensor_retain(tensor)});
    return TN_OK;
}

tn_status tn_call_set_device(tn_call *call, tn_device device) {
    TRY(REQUIRE(call));
    for (int i = 0; i < call->op->param_count; i++)
        if (call->op->params[i].info.type == TN_PARAM_DEVICE)
            call->arguments[i].field.device = device;
    return TN_OK;
}

tn_status tn_call_set_trusted(tn_call *call, bool trusted) {
    TRY(REQUIRE(call));
    call->trusted = trusted;
    return TN_OK;
}

tn_tensor *tn_call_tensor(const tn_call *call, const char *name) {
    int index;
    if (find_param(&index, call, name) != TN_OK) return NULL;
    const Param *param = &call->op->params[index];
    const Field field = call->arguments[index].field;
    if (param->info.type != TN_PARAM_TENSORS) return takes_tensor(param) ? field.tensor : NULL;
    int position;
    return list_position(&position, name) == TN_OK && position < field.tensors.count
               ? (tn_tensor *)field.tensors.values[position]
               : NULL;
}

static tn_status pack_arguments(Field packed[MAX_PARAMS], const tn_call *call) {
    const Op *op = call->op;
    memset(packed, 0, MAX_PARAMS * sizeof *packed); /* ops that share a struct leave fields out */
    for (int i = 0; i < op->param_count; i++) {
        const Param *param = &op->params[i];
        const Argument *argument = &call->arguments[i];
        if (!argument->present)
            return FAIL(TN_ERROR_ARGUMENT, "%s: '%s' is missing", op->info.name, param->info.name);
        Field field = argument->field;
        if (param->info.type == TN_PARAM_INTS) field.list.values = argument->list_values;
        write_field(packed, param, field);
    }
    return TN_OK;
}

bool tn_call_updates(const tn_call *call, const char *name) {
    int index;
    Field packed[MAX_PARAMS];
    return tn_call_tensor(call, name) && find_param(&index, call, name) == TN_OK &&
           pack_arguments(packed, call) == TN_OK &&
           is_updated(call->op, &call->op->params[index], packed);
}

tn_status tn_call_cost(tn_cost *cost, const tn_call *call, tn_tensor *const *results) {
    TRY(REQUIRE(cost));
    TRY(REQUIRE(call));
    TRY(REQUIRE(results));
    const Op *op = call->op;
    if (!op->cost) return FAIL(TN_ERROR_UNSUPPORTED, "%s: its cost is not stated", op->info.name);
    Field packed[MAX_PARAMS];
    TRY(pack_arguments(packed, call));
    *cost = op->cost(&(FinishedCall){op, packed, results});
    return TN_OK;
}

static int64_t elements_given(const tn_call *call) {
    int64_t elements = 0;
    for (int p = 0; p < call->op->param_count; p++) {
        const Param *param = &call->op->params[p];
        const Field *field = &call->arguments[p].field;
        if (takes_tensor(param)) elements += tn_tensor_numel(field->tensor);
        for (int i = 0; param->info.type == TN_PARAM_TENSORS && i < field->tensors.count; i++)
            elements = min_i64(elements + tn_tensor_numel(field->tensors.values[i]), INT64_MAX / 4);
    }
    return elements;
}

tn_status tn_call_run(const tn_context *context, tn_tensor **results, const tn_call *call) {
    TRY(REQUIRE(results));
    TRY(REQUIRE(call));
    Field packed[MAX_PARAMS];
    TRY(pack_arguments(packed, call));
    tn_tensor **slots[MAX_RESULTS];
    for (int i = 0; i < call->op->info.result_count; i++)
        slots[i] = &results[i];
    if (call->trusted) return dispatch(call->op, context, slots, packed);

    tn_context limited;
    context_borrow(&limited, context_or_default(context));
    limited.allowance =
        &(Allowance){elements_given(call), .extra = limited.settings.element_allowance};
    return dispatch(call->op, &limited, slots, packed);
}
