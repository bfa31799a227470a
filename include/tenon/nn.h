/* The ops of neural networks. They treat their results as those in ops.h do.
 *
 * A `weight` or `bias` may be NULL. A backward op leaves out the gradients whose pointers are
 * NULL. */
#ifndef TENON_NN_H
#define TENON_NN_H

#include <tenon/convolution.h>
#include <tenon/ops.h>
#include <tenon/pooling.h>

/* Pass this as `eps` or `scale` where PyTorch takes None. */
#define TN_DEFAULT (__builtin_nan(""))

TN_BEGIN_DECLS

/* `dtype` may be TN_NO_DTYPE. */
TN_CHECKED tn_status tn_softmax(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                int64_t dim, tn_dtype dtype);
TN_CHECKED tn_status tn_log_softmax(const tn_context *context, tn_tensor **out,
                                    const tn_tensor *input, int64_t dim, tn_dtype dtype);
TN_CHECKED tn_status tn_softmax_backward_data(const tn_context *context, tn_tensor **out,
                                              const tn_tensor *grad_output, const tn_tensor *output,
                                              int64_t dim, tn_dtype input_dtype);
TN_CHECKED tn_status tn_log_softmax_backward_data(const tn_context *context, tn_tensor **out,
                                                  const tn_tensor *grad_output,
                                                  const tn_tensor *output, int64_t dim,
                                                  tn_dtype input_dtype);

/* Normalises each channel (dim 1). In training, the running statistics are updated in place, and
 * may be NULL. */
TN_CHECKED tn_status tn_batch_norm(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *input, tn_tensor *running_mean,
                                   tn_tensor *running_var, const tn_tensor *weight,
                                   const tn_tensor *bias, bool training, double momentum,
                                   double eps);
/* Like tn_batch_norm, but also returns the statistics that it used, for the backward pass. */
TN_CHECKED tn_status tn_native_batch_norm(const tn_context *context, tn_tensor **out,
                                          tn_tensor **save_mean, tn_tensor **save_invstd,
                                          const tn_tensor *input, const tn_tensor *weight,
                                          const tn_tensor *bias, tn_tensor *running_mean,
                                          tn_tensor *running_var, bool training, double momentum,
                                          double eps);
TN_CHECKED tn_status tn_native_batch_norm_backward(
    const tn_context *context, tn_tensor **grad_input, tn_tensor **grad_weight,
    tn_tensor **grad_bias, const tn_tensor *grad_out, const tn_tensor *input,
    const tn_tensor *weight, const tn_tensor *running_mean, const tn_tensor *running_var,
    const tn_tensor *save_mean, const tn_tensor *save_invstd, bool train, double eps);

/* These normalise over the trailing dims, whose sizes `normalized_shape` repeats. */
TN_CHECKED tn_status tn_layer_norm(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *input, tn_ints normalized_shape,
                                   const tn_tensor *weight, const tn_tensor *bias, double eps);
TN_CHECKED tn_status tn_native_layer_norm(const tn_context *context, tn_tensor **out,
                                          tn_tensor **mean, tn_tensor **rstd,
                                          const tn_tensor *input, tn_ints normalized_shape,
                                          const tn_tensor *weight, const tn_tensor *bias,
                                          double eps);
TN_CHECKED tn_status tn_native_layer_norm_backward(const tn_context *context,
                                                   tn_tensor **grad_input, tn_tensor **grad_weight,
                                                   tn_tensor **grad_bias, const tn_tensor *grad_out,
                                                   const tn_tensor *input, tn_ints normalized_shape,
                                                   const tn_tensor *mean, const tn_tensor *rstd,
                                                   const tn_tensor *weight);
TN_CHECKED tn_status tn_rms_norm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                 tn_ints normalized_shape, const tn_tensor *weight, double eps);

TN_CHECKED tn_status tn_group_norm(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *input, int64_t num_groups,
                                   const tn_tensor *weight, const tn_tensor *bias, double eps);

/* `attn_mask` may be NULL, bool (true takes part) or floating (added to the scores). */
TN_CHECKED tn_status tn_scaled_dot_product_attention(const tn_context *context, tn_tensor **out,
                                                     const tn_tensor *query, const tn_tensor *key,
                                                     const tn_tensor *value,
                                                     const tn_tensor *attn_mask, bool is_causal,
                                                     double scale, bool enable_gqa);

TN_END_DECLS

#endif
