#include "dispatch/cost.h"

#include <math.h>

double elements_in(const tn_tensor *tensor) {
    return tensor ? (double)shape_numel(&tensor->view.shape) : 0;
}

double bytes_in(const tn_tensor *tensor) {
    if (elements_in(tensor) == 0) return 0;
    const View *view = &tensor->view;
    double bytes = (double)dtype_size(view->dtype);
    for (int dim = 0; dim < view->shape.rank; dim++)
        if (view->strides[dim] != 0) bytes *= (double)view->shape.sizes[dim];
    return bytes;
}

double trailing_size(const tn_tensor *tensor, int place) {
    const bool has_dim = tensor && tensor->view.shape.rank >= place;
    return has_dim ? (double)size_from_end(&tensor->view, place) : 0;
}

static void add_pass(tn_cost *cost, const tn_tensor *tensor) {
    cost->bytes += bytes_in(tensor);
    cost->elements = fmax(cost->elements, elements_in(tensor));
}

tn_cost cost_of_lookup(const FinishedCall *call, const tn_tensor *table) {
    const Op *op = call->op;
    tn_cost cost = {0};
    for (int i = 0; i < op->info.result_count; i++)
        add_pass(&cost, call->results[i]);
    for (const Param *param = op->params; param < op->params + op->param_count; param++) {
        const tn_tensors tensors = tensors_of(call->arguments, param);
        for (int i = 0; i < tensors.count; i++) {
            const tn_tensor *tensor = tensors.values[i];
            if (!tensor) continue;
            if (param->info.type == TN_PARAM_OPERAND && tensor->view.shape.rank == 0) continue;
            add_pass(&cost, tensor == table ? call->results[0] : tensor);
            if (is_updated(op, param, call->arguments)) add_pass(&cost, tensor);
        }
    }
    return cost;
}

tn_cost cost_of_one_pass(const FinishedCall *call) {
    return cost_of_lookup(call, NULL);
}

tn_cost cost_of_multiply_adds(const FinishedCall *call, double count) {
    tn_cost cost = cost_of_one_pass(call);
    cost.flops = 2 * count;
    return cost;
}
