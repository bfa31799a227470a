/* Pooling over one, two or three spatial dims. These ops treat their results as those in ops.h do.
 *
 * An input is [batch, channels, spatial dims...], with or without the batch. A list gives a number
 * for each spatial dim, or one for all; TN_NO_INTS gives the default. A backward op reads only the
 * shape, dtype and memory format of `input`. As in ATen, a 1-D op has no backward op of its own:
 * give the 2-D one a height of 1.
 *
 * An index is the row-major position of a maximum within its channel. The first of equal maxima
 * wins, but the last NaN. A backward op ignores an index that its window does not reach over. */
#ifndef TENON_POOLING_H
#define TENON_POOLING_H

#include <tenon/ops.h>

/* In `output_size`, where PyTorch takes None: that dim keeps the input's size. */
#define TN_INPUT_SIZE INT64_MIN

TN_BEGIN_DECLS

TN_CHECKED tn_status tn_max_pool1d(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *input, tn_ints kernel_size, tn_ints stride,
                                   tn_ints padding, tn_ints dilation, bool ceil_mode);
TN_CHECKED tn_status tn_max_pool2d(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *input, tn_ints kernel_size, tn_ints stride,
                                   tn_ints padding, tn_ints dilation, bool ceil_mode);
TN_CHECKED tn_status tn_max_pool3d(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *input, tn_ints kernel_size, tn_ints stride,
                                   tn_ints padding, tn_ints dilation, bool ceil_mode);
TN_CHECKED tn_status tn_max_pool1d_with_indices(const tn_context *context, tn_tensor **out,
                                                tn_tensor **indices, const tn_tensor *input,
                                                tn_ints kernel_size, tn_ints stride,
                                                tn_ints padding, tn_ints dilation, bool ceil_mode);
TN_CHECKED tn_status tn_max_pool2d_with_indices(const tn_context *context, tn_tensor **out,
                                                tn_tensor **indices, const tn_tensor *input,
                                                tn_ints kernel_size, tn_ints stride,
                                                tn_ints padding, tn_ints dilation, bool ceil_mode);
TN_CHECKED tn_status tn_max_pool3d_with_indices(const tn_context *context, tn_tensor **out,
                                                tn_tensor **indices, const tn_tensor *input,
                                                tn_ints kernel_size, tn_ints stride,
                                                tn_ints padding, tn_ints dilation, bool ceil_mode);
TN_CHECKED tn_status tn_max_pool2d_with_indices_backward(
    const tn_context *context, tn_tensor **grad_input, const tn_tensor *grad_output,
    const tn_tensor *input, tn_ints kernel_size, tn_ints stride, tn_ints padding, tn_ints dilation,
    bool ceil_mode, const tn_tensor *indices);
TN_CHECKED tn_status tn_max_pool3d_with_indices_backward(
    const tn_context *context, tn_tensor **grad_input, const tn_tensor *grad_output,
    const tn_tensor *input, tn_ints kernel_size, tn_ints stride, tn_ints padding, tn_ints dilation,
    bool ceil_mode, const tn_tensor *indices);

/* A `divisor_override` of 0 means none. */
TN_CHECKED tn_status tn_avg_pool1d(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *input, tn_ints kernel_size, tn_ints stride,
                                   tn_ints padding, bool ceil_mode, bool count_include_pad);
TN_CHECKED tn_status tn_avg_pool2d(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *input, tn_ints kernel_size, tn_ints stride,
                                   tn_ints padding, bool ceil_mode, bool count_include_pad,
                                   int64_t divisor_override);
TN_CHECKED tn_status tn_avg_pool3d(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *input, tn_ints kernel_size, tn_ints stride,
                                   tn_ints padding, bool ceil_mode, bool count_include_pad,
                                   int64_t divisor_override);
TN_CHECKED tn_status tn_avg_pool2d_backward(const tn_context *context, tn_tensor **grad_input,
                                            const tn_tensor *grad_output, const tn_tensor *input,
                                            tn_ints kernel_size, tn_ints stride, tn_ints padding,
                                            bool ceil_mode, bool count_include_pad,
                                            int64_t divisor_override);
TN_CHECKED tn_status tn_avg_pool3d_backward(const tn_context *context, tn_tensor **grad_input,
                                            const tn_tensor *grad_output, const tn_tensor *input,
                                            tn_ints kernel_size, tn_ints stride, tn_ints padding,
                                            bool ceil_mode, bool count_include_pad,
                                            int64_t divisor_override);

TN_CHECKED tn_status tn_adaptive_avg_pool1d(const tn_context *context, tn_tensor **out,
                                            const tn_tensor *input, tn_ints output_size);
TN_CHECKED tn_status tn_adaptive_avg_pool2d(const tn_context *context, tn_tensor **out,
                                            const tn_tensor *input, tn_ints output_size);
TN_CHECKED tn_status tn_adaptive_avg_pool3d(const tn_context *context, tn_tensor **out,
                                            const tn_tensor *input, tn_ints output_size);
TN_CHECKED tn_status tn_adaptive_avg_pool2d_backward(const tn_context *context,
                                                     tn_tensor **grad_input,
                                                     const tn_tensor *grad_output,
                                                     const tn_tensor *input);
TN_CHECKED tn_status tn_adaptive_avg_pool3d_backward(const tn_context *context,
                                                     tn_tensor **grad_input,
                                                     const tn_tensor *grad_output,
                                                     const tn_tensor *input);
TN_CHECKED tn_status tn_adaptive_max_pool1d(const tn_context *context, tn_tensor **out,
                                            tn_tensor **indices, const tn_tensor *input,
                                            tn_ints output_size);
TN_CHECKED tn_status tn_adaptive_max_pool2d(const tn_context *context, tn_tensor **out,
                                            tn_tensor **indices, const tn_tensor *input,
                                            tn_ints output_size);
TN_CHECKED tn_status tn_adaptive_max_pool3d(const tn_context *context, tn_tensor **out,
                                            tn_tensor **indices, const tn_tensor *input,
                                            tn_ints output_size);
TN_CHECKED tn_status tn_adaptive_max_pool2d_backward(const tn_context *context,
                                                     tn_tensor **grad_input,
                                                     const tn_tensor *grad_output,
                                                     const tn_tensor *input,
                                                     const tn_tensor *indices);
TN_CHECKED tn_status tn_adaptive_max_pool3d_backward(const tn_context *context,
                                                     tn_tensor **grad_input,
                                                     const tn_tensor *grad_output,
                                                     const tn_tensor *input,
                                                     const tn_tensor *indices);

/* PyTorch's unfold and fold. Columns are [batch, channels * taps, windows], with or without the
 * batch, and the windows are 2-D. */
TN_CHECKED tn_status tn_im2col(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                               tn_ints kernel_size, tn_ints dilation, tn_ints padding,
                               tn_ints stride);
TN_CHECKED tn_status tn_col2im(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                               tn_ints output_size, tn_ints kernel_size, tn_ints dilation,
                               tn_ints padding, tn_ints stride);

TN_END_DECLS

#endif
