/* Activations and their backward ops. The conventions of ops.h hold here too, and relu, gelu, silu,
 * sigmoid and tanh are declared there. */
#ifndef TENON_ACTIVATIONS_H
#define TENON_ACTIVATIONS_H

#include <tenon/ops.h>

TN_BEGIN_DECLS

/* tn_threshold and tn_hardtanh also take integers. */
TN_CHECKED tn_status tn_threshold(const tn_context *context, tn_tensor **out,
                                  const tn_tensor *input, double threshold, double value);
TN_CHECKED tn_status tn_hardtanh(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                 double min_val, double max_val);
TN_CHECKED tn_status tn_hardsigmoid(const tn_context *context, tn_tensor **out,
                                    const tn_tensor *input);
TN_CHECKED tn_status tn_hardswish(const tn_context *context, tn_tensor **out,
                                  const tn_tensor *input);
TN_CHECKED tn_status tn_leaky_relu(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *input, double negative_slope);
/* `weight` has one slope, or one for each index of dim 1. For tn_prelu_kernel it broadcasts. */
TN_CHECKED tn_status tn_prelu(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                              const tn_tensor *weight);
TN_CHECKED tn_status tn_prelu_kernel(const tn_context *context, tn_tensor **out,
                                     const tn_tensor *input, const tn_tensor *weight);
TN_CHECKED tn_status tn_elu(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                            double alpha, double scale, double input_scale);
TN_CHECKED tn_status tn_selu(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_celu(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                             double alpha);
TN_CHECKED tn_status tn_softplus(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                 double beta, double threshold);
TN_CHECKED tn_status tn_mish(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_log_sigmoid(const tn_context *context, tn_tensor **out,
                                    const tn_tensor *input);
TN_CHECKED tn_status tn_glu(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                            int64_t dim);

/* Each gives the gradient of the forward op's input. With a threshold of 0, the first is relu's. */
TN_CHECKED tn_status tn_threshold_backward(const tn_context *context, tn_tensor **out,
                                           const tn_tensor *grad_output, const tn_tensor *input,
                                           double threshold);
TN_CHECKED tn_status tn_gelu_backward(const tn_context *context, tn_tensor **out,
                                      const tn_tensor *grad_output, const tn_tensor *input,
                                      tn_gelu_form approximate);
TN_CHECKED tn_status tn_silu_backward(const tn_context *context, tn_tensor **out,
                                      const tn_tensor *grad_output, const tn_tensor *input);
TN_CHECKED tn_status tn_sigmoid_backward(const tn_context *context, tn_tensor **out,
                                         const tn_tensor *grad_output, const tn_tensor *output);
TN_CHECKED tn_status tn_tanh_backward(const tn_context *context, tn_tensor **out,
                                      const tn_tensor *grad_output, const tn_tensor *output);
TN_CHECKED tn_status tn_hardtanh_backward(const tn_context *context, tn_tensor **out,
                                          const tn_tensor *grad_output, const tn_tensor *input,
                                          double min_val, double max_val);
TN_CHECKED tn_status tn_hardsigmoid_backward(const tn_context *context, tn_tensor **out,
                                             const tn_tensor *grad_output, const tn_tensor *input);
TN_CHECKED tn_status tn_hardswish_backward(const tn_context *context, tn_tensor **out,
                                           const tn_tensor *grad_output, const tn_tensor *input);
TN_CHECKED tn_status tn_softplus_backward(const tn_context *context, tn_tensor **out,
                                          const tn_tensor *grad_output, const tn_tensor *input,
                                          double beta, double threshold);
TN_CHECKED tn_status tn_mish_backward(const tn_context *context, tn_tensor **out,
                                      const tn_tensor *grad_output, const tn_tensor *input);
TN_CHECKED tn_status tn_log_sigmoid_backward(const tn_context *context, tn_tensor **out,
                                             const tn_tensor *grad_output, const tn_tensor *input);
TN_CHECKED tn_status tn_glu_backward(const tn_context *context, tn_tensor **out,
                                     const tn_tensor *grad_output, const tn_tensor *input,
                                     int64_t dim);
/* After a forward op in place, only its result is left. The flag says that it is given instead. */
TN_CHECKED tn_status tn_leaky_relu_backward(const tn_context *context, tn_tensor **out,
                                            const tn_tensor *grad_output, const tn_tensor *input,
                                            double negative_slope, bool self_is_result);
TN_CHECKED tn_status tn_elu_backward(const tn_context *context, tn_tensor **out,
                                     const tn_tensor *grad_output, const tn_tensor *input,
                                     double alpha, double scale, double input_scale,
                                     bool is_result);
/* Both gradients have the broadcast shape. */
TN_CHECKED tn_status tn_prelu_kernel_backward(const tn_context *context, tn_tensor **grad_input,
                                              tn_tensor **grad_weight, const tn_tensor *grad_output,
                                              const tn_tensor *input, const tn_tensor *weight);

TN_END_DECLS

#endif
