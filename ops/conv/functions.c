/* The public functions of the convolution ops. */
#include "dispatch/op_table.h"
#include "ops/conv/conv.h"

#include <tenon/convolution.h>

tn_status tn_conv1d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                    const tn_tensor *weight, const tn_tensor *bias, tn_ints stride, tn_ints padding,
                    tn_ints dilation, int64_t groups) {
    const ConvArgs args = {input, weight, stride, padding, dilation, groups, .bias = bias};
    return dispatch(&op_conv1d, context, &out, &args);
}

tn_status tn_conv2d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                    const tn_tensor *weight, const tn_tensor *bias, tn_ints stride, tn_ints padding,
                    tn_ints dilation, int64_t groups) {
    const ConvArgs args = {input, weight, stride, padding, dilation, groups, .bias = bias};
    return dispatch(&op_conv2d, context, &out, &args);
}

tn_status tn_conv3d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                    const tn_tensor *weight, const tn_tensor *bias, tn_ints stride, tn_ints padding,
                    tn_ints dilation, int64_t groups) {
    const ConvArgs args = {input, weight, stride, padding, dilation, groups, .bias = bias};
    return dispatch(&op_conv3d, context, &out, &args);
}

tn_status tn_conv_transpose1d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                              const tn_tensor *weight, const tn_tensor *bias, tn_ints stride,
                              tn_ints padding, tn_ints output_padding, int64_t groups,
                              tn_ints dilation) {
    const ConvArgs args = {input,    weight, stride,       padding,
                           dilation, groups, .bias = bias, .output_padding = output_padding};
    return dispatch(&op_conv_transpose1d, context, &out, &args);
}

tn_status tn_conv_transpose2d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                              const tn_tensor *weight, const tn_tensor *bias, tn_ints stride,
                              tn_ints padding, tn_ints output_padding, int64_t groups,
                              tn_ints dilation) {
    const ConvArgs args = {input,    weight, stride,       padding,
                           dilation, groups, .bias = bias, .output_padding = output_padding};
    return dispatch(&op_conv_transpose2d, context, &out, &args);
}

tn_status tn_conv_transpose3d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                              const tn_tensor *weight, const tn_tensor *bias, tn_ints stride,
                              tn_ints padding, tn_ints output_padding, int64_t groups,
                              tn_ints dilation) {
    const ConvArgs args = {input,    weight, stride,       padding,
                           dilation, groups, .bias = bias, .output_padding = output_padding};
    return dispatch(&op_conv_transpose3d, context, &out, &args);
}

tn_status tn_convolution(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                         const tn_tensor *weight, const tn_tensor *bias, tn_ints stride,
                         tn_ints padding, tn_ints dilation, bool transposed, tn_ints output_padding,
                         int64_t groups) {
    const ConvArgs args = {input,
                           weight,
                           stride,
                           padding,
                           dilation,
                           groups,
                           .bias = bias,
                           .transposed = transposed,
                           .output_padding = output_padding};
    return dispatch(&op_convolution, context, &out, &args);
}

static tn_status dispatch_backward(const tn_context *context, tn_tensor **const *gradients,
                                   ConvArgs args) {
    args.output_mask = TN_INTS(gradients[0] != NULL, gradients[1] != NULL, gradients[2] != NULL);
    return dispatch(&op_convolution_backward, context, gradients, &args);
}

tn_status tn_convolution_backward(const tn_context *context, tn_tensor **grad_input,
                                  tn_tensor **grad_weight, tn_tensor **grad_bias,
                                  const tn_tensor *grad_output, const tn_tensor *input,
                                  const tn_tensor *weight, tn_ints stride, tn_ints padding,
                                  tn_ints dilation, int64_t groups) {
    const ConvArgs args = {
        input, weight, stride, padding, dilation, groups, .grad_output = grad_output};
    return dispatch_backward(context, (tn_tensor * *[]){grad_input, grad_weight, grad_bias}, args);
}

tn_status tn_conv_transpose_backward(const tn_context *context, tn_tensor **grad_input,
                                     tn_tensor **grad_weight, tn_tensor **grad_bias,
                                     const tn_tensor *grad_output, const tn_tensor *input,
                                     const tn_tensor *weight, tn_ints stride, tn_ints padding,
                                     tn_ints output_padding, int64_t groups, tn_ints dilation) {
    const ConvArgs args = {input,
                           weight,
                           stride,
                           padding,
                           dilation,
                           groups,
                           .grad_output = grad_output,
                           .transposed = true,
                           .output_padding = output_padding};
    return dispatch_backward(context, (tn_tensor * *[]){grad_input, grad_weight, grad_bias}, args);
}
