/* Calls by name: fills an op's struct of arguments, going by its schema. */
#include "dispatch/op_table.h"

#include <stdlib.h>
#include <string.h>

/* Any argument, as it lies in an op's struct. */
typedef union Field {
    tn_tensor *tensor;
    bool truth;
    int64_t integer;
    double real;
    tn_ints list;
    tn_dtype dtype;
} Field;

typedef struct Argument {
    bool present;
    Field field;
    int64_t list_values[MAX_DIMS];
} Argument;

struct tn_call {
    RefCount references;
    const Op *op;
    Argument arguments[MAX_PARAMS];
};

static size_t field_size(tn_param_type type) {
    switch (type) {
    case TN_PARAM_BOOL: return sizeof(bool);
    case TN_PARAM_INT: return sizeof(int64_t);
    case TN_PARAM_FLOAT: return sizeof(double);
    case TN_PARAM_INTS: return sizeof(tn_ints);
    case TN_PARAM_DTYPE: return sizeof(tn_dtype);
    default: return sizeof(void *);
    }
}

static tn_status parse_number(tn_tensor **number, const char *text) {
    Field field;
    if (parse_int(&field.integer, text) == TN_OK) return tn_number_int(number, field.integer);
    if (parse_bool(&field.truth, text) == TN_OK) return tn_number_bool(number, field.truth);
    TRY(parse_float(&field.real, text));
    return tn_number_float(number, field.real);
}

/* "none" stands for the default, as None mostly does in PyTorch. */
static tn_status parse_argument(Argument *argument, const tn_param_info *param, const char *text) {
    if (text && is_none(text)) text = param->default_value;
    *argument = (Argument){.present = text != NULL};
    if (!text || is_none(text)) return TN_OK;
    Field *field = &argument->field;
    switch (param->type) {
    case TN_PARAM_OPERAND: return parse_number(&field->tensor, text);
    case TN_PARAM_BOOL: return parse_bool(&field->truth, text);
    case TN_PARAM_INT: return parse_int(&field->integer, text);
    case TN_PARAM_FLOAT: return parse_float(&field->real, text);
    case TN_PARAM_INTS:
        return parse_ints(argument->list_values, &field->list.count, MAX_DIMS, text);
    case TN_PARAM_DTYPE: return tn_dtype_parse(&field->dtype, text);
    default: return FAIL(TN_ERROR_ARGUMENT, "expected a tensor, not '%s'", text);
    }
}

static void replace_argument(tn_call *call, int index, const Argument *argument) {
    if (takes_tensor(&call->op->params[index]))
        tn_tensor_release(call->arguments[index].field.tensor);
    call->arguments[index] = *argument;
}

static tn_status set_from_text(tn_call *call, int index, const char *text) {
    const tn_param_info *param = &call->op->params[index].info;
    Argument argument;
    TRY(blame(blame(parse_argument(&argument, param, text), param->name), call->op->info.name));
    replace_argument(call, index, &argument);
    return TN_OK;
}

static tn_status find_param(int *index, const tn_call *call, const char *name) {
    TRY(REQUIRE(call));
    TRY(REQUIRE(name));
    Suggestion suggestion = {.typed = name};
    for (*index = 0; *index < call->op->param_count; ++*index) {
        const char *candidate = call->op->params[*index].info.name;
        if (strcmp(candidate, name) == 0) return TN_OK;
        suggestion_offer(&suggestion, candidate);
    }
    return blame(fail_unknown("argument", &suggestion), call->op->info.name);
}

tn_status tn_call_create(tn_call **call, const char *op) {
    TRY(REQUIRE(call));
    TRY(REQUIRE(op));
    const Op *found;
    TRY(find_op(&found, op));
    tn_call *created = malloc(sizeof *created);
    if (!created) return OUT_OF_MEMORY();
    *created = (tn_call){.references = 1, .op = found};
    tn_status status = TN_OK;
    for (int i = 0; status == TN_OK && i < found->param_count; i++)
        status = set_from_text(created, i, "none");
    if (status == TN_OK)
        *call = created;
    else
        tn_call_release(created);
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

tn_status tn_call_set_tensor(tn_call *call, const char *name, const tn_tensor *tensor) {
    int index;
    TRY(find_param(&index, call, name));
    if (!takes_tensor(&call->op->params[index]))
        return FAIL(TN_ERROR_ARGUMENT, "%s: '%s' does not take a tensor", call->op->info.name,
                    name);
    replace_argument(call, index,
                     &(Argument){.present = true, .field.tensor = tn_tensor_retain(tensor)});
    return TN_OK;
}

tn_tensor *tn_call_tensor(const tn_call *call, const char *name) {
    int index;
    if (find_param(&index, call, name) != TN_OK || !takes_tensor(&call->op->params[index]))
        return NULL;
    return call->arguments[index].field.tensor;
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
        memcpy((char *)packed + param->offset, &field, field_size(param->info.type));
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

tn_status tn_call_run(const tn_context *context, tn_tensor **results, const tn_call *call) {
    TRY(REQUIRE(results));
    TRY(REQUIRE(call));
    Field packed[MAX_PARAMS];
    TRY(pack_arguments(packed, call));
    tn_tensor **slots[MAX_RESULTS] = {NULL};
    for (int i = 0; i < call->op->info.result_count; i++)
        slots[i] = &results[i];
    return dispatch(call->op, context, slots, packed);
}
