/* The ops, with PyTorch's names and semantics.
 *
 * Results: where `*out` is NULL, the op stores a new tensor there. Otherwise it writes into `*out`,
 * which must have the result's shape, dtype and device, with any strides; it may be an input.
 *
 * An op runs on the device of its tensors. On a GPU it returns once the work is queued. */
#ifndef TENON_OPS_H
#define TENON_OPS_H

#include <tenon/tensor.h>

TN_BEGIN_DECLS

/* Elementwise, with broadcasting and type promotion. add and sub scale `other` by `alpha`. */
TN_CHECKED tn_status tn_add(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                            const tn_tensor *other, double alpha);
TN_CHECKED tn_status tn_sub(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                            const tn_tensor *other, double alpha);
TN_CHECKED tn_status tn_mul(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                            const tn_tensor *other);
TN_CHECKED tn_status tn_div(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                            const tn_tensor *other);

/* A copy of `input` as `dtype`. */
TN_CHECKED tn_status tn_to(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                           tn_dtype dtype);

/* Reductions over the dims in `dim`; TN_NO_INTS means all. `dtype` may be TN_NO_DTYPE. */
TN_CHECKED tn_status tn_sum(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                            tn_ints dim, bool keepdim, tn_dtype dtype);
TN_CHECKED tn_status tn_mean(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                             tn_ints dim, bool keepdim, tn_dtype dtype);
TN_CHECKED tn_status tn_var(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                            tn_ints dim, double correction, bool keepdim);
TN_CHECKED tn_status tn_std(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                            tn_ints dim, double correction, bool keepdim);
TN_CHECKED tn_status tn_vector_norm(const tn_context *context, tn_tensor **out,
                                    const tn_tensor *input, double ord, tn_ints dim, bool keepdim,
                                    tn_dtype dtype);
TN_CHECKED tn_status tn_amax(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                             tn_ints dim, bool keepdim);
TN_CHECKED tn_status tn_amin(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                             tn_ints dim, bool keepdim);
/* The first largest element, or the first NaN. Over several dims the index is row-major. */
TN_CHECKED tn_status tn_argmax(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                               tn_ints dim, bool keepdim);

/* Normalises each channel (dim 1). `weight` and `bias` may be NULL. So may the running statistics
 * in training, which otherwise updates them in place. */
TN_CHECKED tn_status tn_batch_norm(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *input, tn_tensor *running_mean,
                                   tn_tensor *running_var, const tn_tensor *weight,
                                   const tn_tensor *bias, bool training, double momentum,
                                   double eps);
/* The same, with the statistics that it normalised by, for the backward pass. */
TN_CHECKED tn_status tn_native_batch_norm(const tn_context *context, tn_tensor **out,
                                          tn_tensor **save_mean, tn_tensor **save_invstd,
                                          const tn_tensor *input, const tn_tensor *weight,
                                          const tn_tensor *bias, tn_tensor *running_mean,
                                          tn_tensor *running_var, bool training, double momentum,
                                          double eps);
/* Pass NULL for a gradient that is not wanted. */
TN_CHECKED tn_status tn_native_batch_norm_backward(
    const tn_context *context, tn_tensor **grad_input, tn_tensor **grad_weight,
    tn_tensor **grad_bias, const tn_tensor *grad_out, const tn_tensor *input,
    const tn_tensor *weight, const tn_tensor *running_mean, const tn_tensor *running_var,
    const tn_tensor *save_mean, const tn_tensor *save_invstd, bool train, double eps);

/* Products of floating tensors of one dtype. */
TN_CHECKED tn_status tn_matmul(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                               const tn_tensor *other);
/* beta * input + alpha * (mat1 @ mat2). With a beta of 0, `input` is not read. */
TN_CHECKED tn_status tn_addmm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                              const tn_tensor *mat1, const tn_tensor *mat2, double beta,
                              double alpha);
/* input @ weight^T + bias. `bias` may be NULL. */
TN_CHECKED tn_status tn_linear(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                               const tn_tensor *weight, const tn_tensor *bias);
/* a @ b accumulated onto float32 c, on a GPU in its tensor cores' own arithmetic. `a` and `b` are
 * float16, bfloat16, or float32 that is truncated to TF32. */
TN_CHECKED tn_status tn_mma(const tn_context *context, tn_tensor **out, const tn_tensor *a,
                            const tn_tensor *b, const tn_tensor *c);

TN_END_DECLS

#endif
