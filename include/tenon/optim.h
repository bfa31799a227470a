/* Optimizers' steps, and the scaling and clipping of gradients, for one parameter at a time.
 *
 * They treat their results as the ops in ops.h do. So to update a tensor in place, pass it as the
 * result too. */
#ifndef TENON_OPTIM_H
#define TENON_OPTIM_H

#include <tenon/ops.h>

TN_BEGIN_DECLS

/* For mixed precision, as PyTorch's GradScaler passes them. Each is NULL or has one element. */
typedef struct tn_grad_scaling {
    const tn_tensor *grad_scale; /* the gradient is divided by it first */
    const tn_tensor *found_inf;  /* if it is 1, every result is a copy of its argument */
} tn_grad_scaling;

typedef struct tn_adam_options {
    double lr, beta1, beta2, weight_decay, eps;
    bool maximize;
} tn_adam_options;

/* A parameter and its state, which all have one shape and dtype. */
typedef struct tn_adam_tensors {
    tn_tensor *param, *exp_avg, *exp_avg_sq;
    tn_tensor *max_exp_avg_sq; /* for AMSGrad; otherwise NULL */
    tn_tensor *grad;           /* a result only with a grad_scale, and then unscaled */
} tn_adam_tensors;

/* `step` has one element: the number of this step, from 1. `out` may be `in`. */
TN_CHECKED tn_status tn_fused_adam(const tn_context *context, tn_adam_tensors *out,
                                   const tn_adam_tensors *in, const tn_tensor *step,
                                   tn_adam_options options, tn_grad_scaling scaling);
/* The same, but weight decay shrinks the parameter instead of adding to its gradient. */
TN_CHECKED tn_status tn_fused_adamw(const tn_context *context, tn_adam_tensors *out,
                                    const tn_adam_tensors *in, const tn_tensor *step,
                                    tn_adam_options options, tn_grad_scaling scaling);

typedef struct tn_sgd_options {
    double lr, momentum, dampening, weight_decay;
    bool nesterov, maximize;
    bool is_first_step; /* the momentum buffer starts as the gradient */
} tn_sgd_options;

typedef struct tn_sgd_tensors {
    tn_tensor *param;
    tn_tensor *momentum_buffer; /* NULL if the momentum is 0 */
    tn_tensor *grad;            /* a result only with a grad_scale, and then unscaled */
} tn_sgd_tensors;

TN_CHECKED tn_status tn_fused_sgd(const tn_context *context, tn_sgd_tensors *out,
                                  const tn_sgd_tensors *in, tn_sgd_options options,
                                  tn_grad_scaling scaling);

/* Gives input * inv_scale. `found_inf_out` is 1 if `input` has an infinity or a NaN, and otherwise
 * `found_inf`. That and `inv_scale` are float32, with one element. */
TN_CHECKED tn_status tn_amp_non_finite_check_and_unscale(const tn_context *context, tn_tensor **out,
                                                         tn_tensor **found_inf_out,
                                                         const tn_tensor *input,
                                                         const tn_tensor *found_inf,
                                                         const tn_tensor *inv_scale);

/* The float32 `scale` shrinks if `found_inf` is not 0, and grows after `growth_interval` steps in a
 * row without that. The int32 or int64 `growth_tracker` counts those steps. */
TN_CHECKED tn_status tn_amp_update_scale(const tn_context *context, tn_tensor **scale_out,
                                         tn_tensor **growth_tracker_out, const tn_tensor *scale,
                                         const tn_tensor *growth_tracker,
                                         const tn_tensor *found_inf, double growth_factor,
                                         double backoff_factor, int64_t growth_interval);

/* tn_vector_norm of all the elements. Where a GPU's PyTorch is imitated, it adds them as
 * _foreach_norm does, which is what clip_grad_norm_ calls. */
TN_CHECKED tn_status tn_foreach_norm(const tn_context *context, tn_tensor **out,
                                     const tn_tensor *input, double ord, tn_dtype dtype);

TN_END_DECLS

#endif
