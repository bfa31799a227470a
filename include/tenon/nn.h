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
TN_CHECKED tn_status tn_batch_norm_with_statistics(const tn_context *context, tn_tensor **out,
                                                   tn_tensor **save_mean, tn_tensor **save_invstd,
                                                   const tn_tensor *input, tn_tensor *running_mean,
                                                   tn_tensor *running_var, const tn_tensor *weight,
                                                   const tn_tensor *bias, bool training,
                                                   double momentum, double eps);
/* A layer with a weight is taken to have a bias too, which matters only to PyTorch's bits. */
TN_CHECKED tn_status tn_batch_norm_backward(const tn_context *context, tn_tensor **grad_input,
                                            tn_tensor **grad_weight, tn_tensor **grad_bias,
                                            const tn_tensor *grad_out, const tn_tensor *input,
                                            const tn_tensor *weight, const tn_tensor *running_mean,
                                            const tn_tensor *running_var,
                                            const tn_tensor *save_mean,
                                            const tn_tensor *save_invstd, bool train, double eps);
/* Like those two, but where they imitate PyTorch it is always its own kernels, and never cuDNN. */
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
/* Like tn_rms_norm, but also returns 1 / the root mean square, for the backward pass. */
TN_CHECKED tn_status tn_fused_rms_norm(const tn_context *context, tn_tensor **out, tn_tensor **rstd,
                                       const tn_tensor *input, tn_ints normalized_shape,
                                       const tn_tensor *weight, double eps);
TN_CHECKED tn_status tn_fused_rms_norm_backward(const tn_context *context, tn_tensor **grad_input,
                                                tn_tensor **grad_weight, const tn_tensor *grad_out,
                                                const tn_tensor *input, tn_ints normalized_shape,
                                                const tn_tensor *rstd, const tn_tensor *weight);

TN_CHECKED tn_status tn_group_norm(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *input, int64_t num_groups,
                                   const tn_tensor *weight, const tn_tensor *bias, double eps);
/* The statistics are [batch, num_groups], in the dtype of the weight, the bias or else the input.
 */
TN_CHECKED tn_status tn_native_group_norm(const tn_context *context, tn_tensor **out,
                                          tn_tensor **mean, tn_tensor **rstd,
                                          const tn_tensor *input, int64_t num_groups,
                                          const tn_tensor *weight, const tn_tensor *bias,
                                          double eps);
TN_CHECKED tn_status tn_native_group_norm_backward(const tn_context *context,
                                                   tn_tensor **grad_input, tn_tensor **grad_weight,
                                                   tn_tensor **grad_bias, const tn_tensor *grad_out,
                                                   const tn_tensor *input, const tn_tensor *mean,
                                                   const tn_tensor *rstd, const tn_tensor *weight,
                                                   int64_t num_groups);

/* Scales each slice of `v` along `dim`, its first or its last, so that its 2-norm is that slice's
 * entry of `g`. `norms` has the slices' own norms, in the shape of `g`. */
TN_CHECKED tn_status tn_weight_norm_interface(const tn_context *context, tn_tensor **out,
                                              tn_tensor **norms, const tn_tensor *v,
                                              const tn_tensor *g, int64_t dim);
/* This always gives both gradients. */
TN_CHECKED tn_status tn_weight_norm_interface_backward(
    const tn_context *context, tn_tensor **grad_v, tn_tensor **grad_g, const tn_tensor *grad_w,
    const tn_tensor *saved_v, const tn_tensor *saved_g, const tn_tensor *saved_norms, int64_t dim);

/* How a 2-norm's distances are found. A matmul is quicker, but loses the digits of near points. */
typedef enum tn_cdist_mode {
    TN_CDIST_MATMUL_IF_LARGE = 0, /* where either set has more than 25 points */
    TN_CDIST_MATMUL = 1,
    TN_CDIST_DIFFERENCES = 2,
} tn_cdist_mode;

/* The p-norm of each row of `x1` minus each row of `x2`: [..., P, M] and [..., R, M] give
 * [..., P, R]. */
TN_CHECKED tn_status tn_cdist(const tn_context *context, tn_tensor **out, const tn_tensor *x1,
                              const tn_tensor *x2, double p, tn_cdist_mode compute_mode);
/* The gradient of `x1`, with the batch dims of `cdist`. For that of `x2`, swap the two, and
 * transpose `grad` and `cdist`. */
TN_CHECKED tn_status tn_cdist_backward(const tn_context *context, tn_tensor **grad_x1,
                                       const tn_tensor *grad, const tn_tensor *x1,
                                       const tn_tensor *x2, double p, const tn_tensor *cdist);

/* `attn_mask` may be NULL, bool (true takes part) or floating (added to the scores). */
TN_CHECKED tn_status tn_scaled_dot_product_attention(const tn_context *context, tn_tensor **out,
                                                     const tn_tensor *query, const tn_tensor *key,
                                                     const tn_tensor *value,
                                                     const tn_tensor *attn_mask, bool is_causal,
                                                     double scale, bool enable_gqa);
/* Also gives log(sum(exp(scores))) for each query, as fused kernels save it for their backward ops.
 * It is float32 for 16-bit inputs. */
TN_CHECKED tn_status tn_scaled_dot_product_attention_with_lse(
    const tn_context *context, tn_tensor **out, tn_tensor **logsumexp, const tn_tensor *query,
    const tn_tensor *key, const tn_tensor *value, const tn_tensor *attn_mask, bool is_causal,
    double scale, bool enable_gqa);
/* The backend that the imitated PyTorch takes for such a call: "cudnn", "flash", "efficient" or
 * "math". It is "none" where no choice is imitated. The library owns the name. */
TN_CHECKED tn_status tn_attention_backend(const tn_context *context, const char **name,
                                          const tn_tensor *query, const tn_tensor *key,
                                          const tn_tensor *value, const tn_tensor *attn_mask,
                                          bool is_causal, bool enable_gqa);
/* It computes the weights anew, and so needs nothing that the forward call gave. Only a floating
 * mask has a gradient. */
TN_CHECKED tn_status tn_scaled_dot_product_attention_backward(
    const tn_context *context, tn_tensor **grad_query, tn_tensor **grad_key, tn_tensor **grad_value,
    tn_tensor **grad_attn_mask, const tn_tensor *grad_out, const tn_tensor *query,
    const tn_tensor *key, const tn_tensor *value, const tn_tensor *attn_mask, bool is_causal,
    double scale, bool enable_gqa);

TN_END_DECLS

#endif
