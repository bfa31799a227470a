#include "tools/bench/work.h"

#include "tools/bench/recipes.h"

#include <math.h>

static double count_of(const tn_tensor *tensor) {
    return tensor ? (double)tn_tensor_numel(tensor) : 0;
}

static double size_from_end(const tn_tensor *tensor, int place) {
    const tn_ints shape = tn_tensor_shape(tensor);
    return (double)shape.values[shape.count - place];
}

/* What an expanded tensor repeats is read once. */
static double bytes_of(const tn_tensor *tensor) {
    if (count_of(tensor) == 0) return 0;
    const tn_ints shape = tn_tensor_shape(tensor), strides = tn_tensor_strides(tensor);
    double bytes = tn_dtype_describe(tn_tensor_dtype(tensor))->size;
    for (int d = 0; d < shape.count; d++)
        if (strides.values[d] != 0) bytes *= (double)shape.values[d];
    return bytes;
}

static double multiply_adds(const tn_call *call, const Outputs *outputs) {
    const char *op = tn_call_op(call)->name;
    const double results = count_of(outputs->tensors[0]);
    if (is_among(op, "matmul addmm linear _int_mm mma bmm baddbmm"))
        return results * size_from_end(tn_call_tensor(call, find_recipe(op)->operands[0].name), 1);
    if (is_among(op, "scaled_dot_product_attention"))
        return (count_of(tn_call_tensor(call, "query")) + results) *
               size_from_end(tn_call_tensor(call, "key"), 2);
    if (!is_among(op, "conv2d convolution_backward")) return 0;
    const tn_tensor *weight = tn_call_tensor(call, "weight");
    const double window =
        size_from_end(weight, 1) * size_from_end(weight, 2) * size_from_end(weight, 3);
    if (is_among(op, "conv2d")) return results * window;
    const int gradients = (outputs->tensors[0] != NULL) + (outputs->tensors[1] != NULL);
    return gradients * count_of(tn_call_tensor(call, "grad_output")) * window;
}

/* Statistics over a whole batch must be known before any result is, so they take their own pass. */
static double bytes_read_twice(const tn_call *call) {
    const char *op = tn_call_op(call)->name;
    if (is_among(op, "batch_norm native_batch_norm") &&
        (!tn_call_tensor(call, "running_mean") || tn_call_updates(call, "running_mean")))
        return bytes_of(tn_call_tensor(call, "input"));
    if (is_among(op, "native_batch_norm_backward") &&
        count_of(tn_call_tensor(call, "save_mean")) > 0)
        return bytes_of(tn_call_tensor(call, "input")) + bytes_of(tn_call_tensor(call, "grad_out"));
    return 0;
}

Work count_work(const tn_call *call, const Outputs *outputs) {
    Work work = {bytes_read_twice(call), .flops = 2 * multiply_adds(call, outputs)};
    for (int i = 0; i < outputs->count; i++) {
        work.bytes += bytes_of(outputs->tensors[i]);
        work.elements = fmax(work.elements, count_of(outputs->tensors[i]));
    }
    const char *op = tn_call_op(call)->name;
    /* These read only what they pick. */
    const tn_tensor *table = is_among(op, "index_select embedding")
                                 ? tn_call_tensor(call, find_recipe(op)->operands[0].name)
                                 : NULL;
    for (Argument argument = {0}; next_tensor(&argument, call);) {
        const tn_tensor *read = argument.tensor == table ? outputs->tensors[0] : argument.tensor;
        work.bytes += bytes_of(read);
        work.elements = fmax(work.elements, count_of(read));
    }
    return work;
}
