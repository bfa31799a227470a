/* Losses, and their gradients with respect to `input`. They treat their results as the ops in ops.h
 * do. Any `weight` or `pos_weight` may be NULL. */
#ifndef TENON_LOSS_H
#define TENON_LOSS_H

#include <tenon/ops.h>

TN_BEGIN_DECLS

typedef enum tn_loss_reduction {
    TN_LOSS_NONE = 0,
    TN_LOSS_MEAN = 1,
    TN_LOSS_SUM = 2,
    TN_LOSS_BATCH_MEAN = 3, /* for tn_kl_div alone: the sum over the size of dim 0 */
} tn_loss_reduction;

/* `input` is [classes] or [samples, classes, ...]. `target` has a class for each place, as int64 or
 * uint8. Places whose class is `ignore_index` do not count, and a mean divides by the total weight
 * of the others. On a GPU these ops wait for the device, to check the classes. */
TN_CHECKED tn_status tn_nll_loss(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                 const tn_tensor *target, const tn_tensor *weight,
                                 int64_t ignore_index, tn_loss_reduction reduction);
/* The same, with the total weight that the backward op needs. */
TN_CHECKED tn_status tn_nll_loss_forward(const tn_context *context, tn_tensor **out,
                                         tn_tensor **total_weight, const tn_tensor *input,
                                         const tn_tensor *target, const tn_tensor *weight,
                                         int64_t ignore_index, tn_loss_reduction reduction);
TN_CHECKED tn_status tn_nll_loss_backward(const tn_context *context, tn_tensor **out,
                                          const tn_tensor *grad_output, const tn_tensor *input,
                                          const tn_tensor *target, const tn_tensor *total_weight,
                                          const tn_tensor *weight, int64_t ignore_index,
                                          tn_loss_reduction reduction);

/* `input` holds logits. `target` is as for tn_nll_loss, or has each class's probability. */
TN_CHECKED tn_status tn_cross_entropy(const tn_context *context, tn_tensor **out,
                                      const tn_tensor *input, const tn_tensor *target,
                                      const tn_tensor *weight, int64_t ignore_index,
                                      tn_loss_reduction reduction, double label_smoothing);

TN_CHECKED tn_status tn_l1_loss(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                const tn_tensor *target, tn_loss_reduction reduction);
TN_CHECKED tn_status tn_mse_loss(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                 const tn_tensor *target, tn_loss_reduction reduction);
TN_CHECKED tn_status tn_mse_loss_backward(const tn_context *context, tn_tensor **out,
                                          const tn_tensor *grad_output, const tn_tensor *input,
                                          const tn_tensor *target, tn_loss_reduction reduction);
TN_CHECKED tn_status tn_smooth_l1_loss(const tn_context *context, tn_tensor **out,
                                       const tn_tensor *input, const tn_tensor *target,
                                       tn_loss_reduction reduction, double beta);
TN_CHECKED tn_status tn_smooth_l1_loss_backward(const tn_context *context, tn_tensor **out,
                                                const tn_tensor *grad_output,
                                                const tn_tensor *input, const tn_tensor *target,
                                                tn_loss_reduction reduction, double beta);
TN_CHECKED tn_status tn_huber_loss(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *input, const tn_tensor *target,
                                   tn_loss_reduction reduction, double delta);
TN_CHECKED tn_status tn_huber_loss_backward(const tn_context *context, tn_tensor **out,
                                            const tn_tensor *grad_output, const tn_tensor *input,
                                            const tn_tensor *target, tn_loss_reduction reduction,
                                            double delta);

/* It refuses an `input` or `target` outside [0, 1], and on a GPU waits for the device to do so. */
TN_CHECKED tn_status tn_binary_cross_entropy(const tn_context *context, tn_tensor **out,
                                             const tn_tensor *input, const tn_tensor *target,
                                             const tn_tensor *weight, tn_loss_reduction reduction);
TN_CHECKED tn_status tn_binary_cross_entropy_backward(const tn_context *context, tn_tensor **out,
                                                      const tn_tensor *grad_output,
                                                      const tn_tensor *input,
                                                      const tn_tensor *target,
                                                      const tn_tensor *weight,
                                                      tn_loss_reduction reduction);
TN_CHECKED tn_status tn_binary_cross_entropy_with_logits(
    const tn_context *context, tn_tensor **out, const tn_tensor *input, const tn_tensor *target,
    const tn_tensor *weight, const tn_tensor *pos_weight, tn_loss_reduction reduction);

/* `input` holds log-probabilities, and so does `target` if `log_target` is true. */
TN_CHECKED tn_status tn_kl_div(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                               const tn_tensor *target, tn_loss_reduction reduction,
                               bool log_target);

/* input * log(other), which is 0 where `input` is 0. */
TN_CHECKED tn_status tn_xlogy(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                              const tn_tensor *other);

TN_END_DECLS

#endif
