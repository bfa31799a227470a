/* Reaching into an op's struct of arguments by way of its schema. */
#include "dispatch/op.h"

#include <string.h>

static size_t field_size(tn_param_type type) {
    switch (type) {
    case TN_PARAM_BOOL: return sizeof(bool);
    case TN_PARAM_INT: return sizeof(int64_t);
    case TN_PARAM_FLOAT: return sizeof(double);
    case TN_PARAM_INTS: return sizeof(tn_ints);
    case TN_PARAM_DTYPE: return sizeof(tn_dtype);
    case TN_PARAM_DEVICE: return sizeof(tn_device);
    case TN_PARAM_CHOICE: return sizeof(int);
    case TN_PARAM_TENSORS: return sizeof(tn_tensors);
    case TN_PARAM_TENSOR:
    case TN_PARAM_UPDATED_TENSOR:
    case TN_PARAM_OPERAND: break;
    }
    return sizeof(void *);
}

Field read_field(const void *arguments, const Param *param) {
    Field field = {0};
    memcpy(&field, (const char *)arguments + param->offset, field_size(param->info.type));
    return field;
}

void write_field(void *arguments, const Param *param, Field field) {
    memcpy((char *)arguments + param->offset, &field, field_size(param->info.type));
}
