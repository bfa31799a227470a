/* Convolutions over one, two or three spatial dims. They treat their results as the ops in ops.h
 * do.
 *
 * An input is [batch, channels, spatial dims...], with or without the batch. A list gives a number
 * for each spatial dim, or one for all; TN_NO_INTS gives the default. A `bias` may be NULL. A
 * backward op leaves out the gradients whose pointers are NULL. */
#ifndef TENON_CONVOLUTION_H
#define TENON_CONVOLUTION_H

#include <tenon/ops.h>

/* As a `padding`, TN_INTS(TN_PADDING_SAME) keeps the input's size, and needs a stride of 1.
 * TN_INTS(TN_PADDING_VALID) is no padding. */
#define TN_PADDING_SAME INT64_MIN
#define TN_PADDING_VALID (INT64_MIN + 1)

TN_BEGIN_DECLS

/* The weight is [out, in / groups, window...]. */
TN_CHECKED tn_status tn_conv1d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                               const tn_tensor *weight, const tn_tensor *bias, tn_ints stride,
                               tn_ints padding, tn_ints dilation, int64_t groups);
TN_CHECKED tn_status tn_conv2d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                               const tn_tensor *weight, const tn_tensor *bias, tn_ints stride,
                               tn_ints padding, tn_ints dilation, int64_t groups);
TN_CHECKED tn_status tn_conv3d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                               const tn_tensor *weight, const tn_tensor *bias, tn_ints stride,
                               tn_ints padding, tn_ints dilation, int64_t groups);

/* The weight is [in, out / groups, window...]. `output_padding` adds to the result's size. */
TN_CHECKED tn_status tn_conv_transpose1d(const tn_context *context, tn_tensor **out,
                                         const tn_tensor *input, const tn_tensor *weight,
                                         const tn_tensor *bias, tn_ints stride, tn_ints padding,
                                         tn_ints output_padding, int64_t groups, tn_ints dilation);
TN_CHECKED tn_status tn_conv_transpose2d(const tn_context *context, tn_tensor **out,
                                         const tn_tensor *input, const tn_tensor *weight,
                                         const tn_tensor *bias, tn_ints stride, tn_ints padding,
                                         tn_ints output_padding, int64_t groups, tn_ints dilation);
TN_CHECKED tn_status tn_conv_transpose3d(const tn_context *context, tn_tensor **out,
                                         const tn_tensor *input, const tn_tensor *weight,
                                         const tn_tensor *bias, tn_ints stride, tn_ints padding,
                                         tn_ints output_padding, int64_t groups, tn_ints dilation);

/* These three take as many spatial dims as the weight has, and only numbers as their padding. */
TN_CHECKED tn_status tn_convolution(const tn_context *context, tn_tensor **out,
                                    const tn_tensor *input, const tn_tensor *weight,
                                    const tn_tensor *bias, tn_ints stride, tn_ints padding,
                                    tn_ints dilation, bool transposed, tn_ints output_padding,
                                    int64_t groups);
TN_CHECKED tn_status tn_convolution_backward(const tn_context *context, tn_tensor **grad_input,
                                             tn_tensor **grad_weight, tn_tensor **grad_bias,
                                             const tn_tensor *grad_output, const tn_tensor *input,
                                             const tn_tensor *weight, tn_ints stride,
                                             tn_ints padding, tn_ints dilation, int64_t groups);
TN_CHECKED tn_status tn_conv_transpose_backward(const tn_context *context, tn_tensor **grad_input,
                                                tn_tensor **grad_weight, tn_tensor **grad_bias,
                                                const tn_tensor *grad_output,
                                                const tn_tensor *input, const tn_tensor *weight,
                                                tn_ints stride, tn_ints padding,
                                                tn_ints output_padding, int64_t groups,
                                                tn_ints dilation);

TN_END_DECLS

#endif
