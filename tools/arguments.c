#include "tools/arguments.h"

bool next_tensor(Argument *argument, const tn_call *call) {
    for (const tn_param_info *param; (param = tn_op_param(tn_call_op(call), argument->param));) {
        const bool is_list = param->type == TN_PARAM_TENSORS;
        argument->name = printable(param->name);
        if (is_list) label_append(&argument->name, ".%d", argument->entry++);
        argument->tensor = tn_call_tensor(call, argument->name.chars);
        if (!is_list || !argument->tensor) {
            argument->param++;
            argument->entry = 0;
        }
        /* A number is held as a tensor too, which would promote otherwise if it were replaced. */
        if (argument->tensor &&
            (param->type != TN_PARAM_OPERAND || tn_tensor_shape(argument->tensor).count > 0))
            return true;
    }
    return false;
}
