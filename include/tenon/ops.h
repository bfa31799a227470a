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
TN_CHECKED tn_status tn_pow(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                            const tn_tensor *exponent);
TN_CHECKED tn_status tn_addcmul(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                const tn_tensor *tensor1, const tn_tensor *tensor2, double value);
TN_CHECKED tn_status tn_maximum(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                const tn_tensor *other);
TN_CHECKED tn_status tn_minimum(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                const tn_tensor *other);
/* Either bound may be NULL. */
TN_CHECKED tn_status tn_clamp(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                              const tn_tensor *min, const tn_tensor *max);
TN_CHECKED tn_status tn_where(const tn_context *context, tn_tensor **out,
                              const tn_tensor *condition, const tn_tensor *input,
                              const tn_tensor *other);
TN_CHECKED tn_status tn_masked_fill(const tn_context *context, tn_tensor **out,
                                    const tn_tensor *input, const tn_tensor *mask,
                                    const tn_tensor *value);

/* Comparisons, which give bool. */
TN_CHECKED tn_status tn_eq(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                           const tn_tensor *other);
TN_CHECKED tn_status tn_ne(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                           const tn_tensor *other);
TN_CHECKED tn_status tn_lt(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                           const tn_tensor *other);
TN_CHECKED tn_status tn_le(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                           const tn_tensor *other);
TN_CHECKED tn_status tn_gt(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                           const tn_tensor *other);
TN_CHECKED tn_status tn_ge(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                           const tn_tensor *other);

/* Unary functions. Those from exp to cos give float32 for an integer input. */
TN_CHECKED tn_status tn_exp(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_log(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_sqrt(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_rsqrt(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_tanh(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_sigmoid(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_erf(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_sin(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_cos(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_neg(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_abs(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_relu(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_silu(const tn_context *context, tn_tensor **out, const tn_tensor *input);
typedef enum tn_gelu_form { TN_GELU_EXACT = 0, TN_GELU_TANH = 1 } tn_gelu_form;
TN_CHECKED tn_status tn_gelu(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                             tn_gelu_form approximate);

/* A copy of `input` as `dtype`. */
TN_CHECKED tn_status tn_to(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                           tn_dtype dtype);

/* Reductions over the dims in `dim`; TN_NO_INTS means all. `dtype` may be TN_NO_DTYPE. */
TN_CHECKED tn_status tn_sum(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                            tn_ints dim, bool keepdim, tn_dtype dtype);
TN_CHECKED tn_status tn_mean(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                             tn_ints dim, bool keepdim, tn_dtype dtype);
TN_CHECKED tn_status tn_prod(const tn_context *context, tn_tensor **out, const tn_tensor *input,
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
TN_CHECKED tn_status tn_any(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                            tn_ints dim, bool keepdim);
TN_CHECKED tn_status tn_all(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                            tn_ints dim, bool keepdim);
/* These give the index of the first NaN, or else of the first maximum or minimum. Over several dims
 * the index is row-major. */
TN_CHECKED tn_status tn_argmax(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                               tn_ints dim, bool keepdim);
TN_CHECKED tn_status tn_argmin(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                               tn_ints dim, bool keepdim);
TN_CHECKED tn_status tn_logsumexp(const tn_context *context, tn_tensor **out,
                                  const tn_tensor *input, tn_ints dim, bool keepdim);
TN_CHECKED tn_status tn_cumsum(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                               int64_t dim, tn_dtype dtype);
TN_CHECKED tn_status tn_cumprod(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                int64_t dim, tn_dtype dtype);

/* Matmuls. The operands are floating tensors of one dtype. */
TN_CHECKED tn_status tn_matmul(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                               const tn_tensor *other);
TN_CHECKED tn_status tn_bmm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                            const tn_tensor *mat2);
/* beta * input + alpha * (mat1 @ mat2). With a beta of 0, `input` is not read. */
TN_CHECKED tn_status tn_addmm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                              const tn_tensor *mat1, const tn_tensor *mat2, double beta,
                              double alpha);
TN_CHECKED tn_status tn_baddbmm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                const tn_tensor *batch1, const tn_tensor *batch2, double beta,
                                double alpha);
/* input @ weight^T + bias. `bias` may be NULL. */
TN_CHECKED tn_status tn_linear(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                               const tn_tensor *weight, const tn_tensor *bias);
/* a @ b accumulated onto float32 c, on a GPU in its tensor cores' own arithmetic. `a` and `b` are
 * float16, bfloat16, or float32 that is truncated to TF32. */
TN_CHECKED tn_status tn_mma(const tn_context *context, tn_tensor **out, const tn_tensor *a,
                            const tn_tensor *b, const tn_tensor *c);

/* Multiplies int8 matrices into an int32 result, as PyTorch's _int_mm does. */
TN_CHECKED tn_status tn_int_mm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                               const tn_tensor *mat2);

/* PyTorch's _weight_int8pack_mm: (input @ mat2^T) * scales, for a floating input [M, K], an int8
 * mat2 [N, K] and scales [N]. tn_mixed_linear is the same with a bias and batch dims. */
TN_CHECKED tn_status tn_weight_int8pack_mm(const tn_context *context, tn_tensor **out,
                                           const tn_tensor *input, const tn_tensor *mat2,
                                           const tn_tensor *scales);

/* PyTorch's _scaled_mm: scale_a * scale_b * (input @ mat2) + bias, for float8 matrices. The scales
 * are float32, and are single values or of shapes [M, 1] and [1, N]. `bias` and `scale_result` may
 * be NULL. A float8 result, which is the default, saturates. As in PyTorch 2.11, `scale_result` has
 * no effect. `use_fast_accum` leaves the whole sum to a GPU's short float8 accumulator. */
TN_CHECKED tn_status tn_scaled_mm(const tn_context *context, tn_tensor **out,
                                  const tn_tensor *input, const tn_tensor *mat2,
                                  const tn_tensor *scale_a, const tn_tensor *scale_b,
                                  const tn_tensor *bias, const tn_tensor *scale_result,
                                  tn_dtype out_dtype, bool use_fast_accum);

/* PyTorch's _grouped_mm: a matmul for each group. A 3-D operand has a matrix for each. `offs`, of
 * int32, has the end of each group within a 2-D operand: along M for `input`, along N for `mat2`,
 * and along K if both are 2-D. It is NULL if neither is. On a GPU, reading it waits for the stream.
 */
TN_CHECKED tn_status tn_grouped_mm(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *input, const tn_tensor *mat2,
                                   const tn_tensor *offs, tn_dtype out_dtype);

/* Indexing and concatenation. Indices are int64 or int32. On a GPU, checking them waits for the
 * stream. */
TN_CHECKED tn_status tn_index_select(const tn_context *context, tn_tensor **out,
                                     const tn_tensor *input, int64_t dim, const tn_tensor *index);
TN_CHECKED tn_status tn_embedding(const tn_context *context, tn_tensor **out,
                                  const tn_tensor *input, const tn_tensor *weight);
TN_CHECKED tn_status tn_cat(const tn_context *context, tn_tensor **out, tn_tensors tensors,
                            int64_t dim);
TN_CHECKED tn_status tn_tril(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                             int64_t diagonal);
TN_CHECKED tn_status tn_triu(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                             int64_t diagonal);

/* Factory functions. A random element depends only on the seed and its row-major position. */
TN_CHECKED tn_status tn_full(const tn_context *context, tn_tensor **out, tn_ints size,
                             double fill_value, tn_dtype dtype, tn_device device);
TN_CHECKED tn_status tn_arange(const tn_context *context, tn_tensor **out, double start, double end,
                               double step, tn_dtype dtype, tn_device device);
TN_CHECKED tn_status tn_linspace(const tn_context *context, tn_tensor **out, double start,
                                 double end, int64_t steps, tn_dtype dtype, tn_device device);
TN_CHECKED tn_status tn_uniform(const tn_context *context, tn_tensor **out, tn_ints size,
                                double low, double high, int64_t seed, tn_dtype dtype,
                                tn_device device);
TN_CHECKED tn_status tn_normal(const tn_context *context, tn_tensor **out, tn_ints size,
                               double mean, double std, int64_t seed, tn_dtype dtype,
                               tn_device device);

TN_END_DECLS

#endif
