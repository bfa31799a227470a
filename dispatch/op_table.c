#include "dispatch/op_table.h"

#include <string.h>

#define ADDRESS_OF_OP(name) &op_##name,
static const Op *const ops[] = {
#define OP(name, file, inputs, scalars, flags) ADDRESS_OF_OP(name)
#define FUNCTION(name, file, inputs, scalars, flags)
#include "functions/table.h"
    OP_TABLE(ADDRESS_OF_OP)};

const tn_op_info *tn_op_at(int index) {
    return index >= 0 && index < COUNT_OF(ops) ? &ops[index]->info : NULL;
}

const tn_param_info *tn_op_param(const tn_op_info *op, int index) {
    const Op *whole = (const Op *)op;
    return whole && index >= 0 && index < whole->param_count ? &whole->params[index].info : NULL;
}

const tn_op_info *tn_op_find(const char *name) {
    for (int i = 0; name && i < COUNT_OF(ops); i++)
        if (strcmp(ops[i]->info.name, name) == 0) return &ops[i]->info;
    return NULL;
}

tn_status find_op(const Op **op, const char *name) {
    *op = (const Op *)tn_op_find(name);
    if (*op) return TN_OK;
    Suggestion suggestion = {.typed = name};
    for (int i = 0; i < COUNT_OF(ops); i++)
        suggestion_offer(&suggestion, ops[i]->info.name);
    return fail_unknown("op", &suggestion);
}
