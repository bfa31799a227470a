/* The ops that a language model needs beyond PyTorch's. Results are treated as in ops.h. */
#ifndef TENON_TRANSFORMER_H
#define TENON_TRANSFORMER_H

#include <tenon/tensor.h>

TN_BEGIN_DECLS

/* (input @ weight^T) * scales + bias, for a weight [out, in] that may be narrower than the input:
 * int8, or 16 bits under a float32 input. The input is not rounded to the weight's dtype, and the
 * result has the input's. `scales` and `bias` are [out] or NULL. They have the input's dtype, and
 * `scales` may also be float32. */
TN_CHECKED tn_status tn_mixed_linear(const tn_context *context, tn_tensor **out,
                                     const tn_tensor *input, const tn_tensor *weight,
                                     const tn_tensor *scales, const tn_tensor *bias);

/* Rotary position embedding. It turns pair i of the last dim, (a, b), into (a cos - b sin,
 * b cos + a sin). `cos` and `sin` are [..., pairs], broadcast over the input's other dims, and have
 * its dtype or float32. Pair i is the elements i and pairs + i, as in Llama, or if `interleaved`
 * 2i and 2i + 1, as in GPT-J. Elements beyond the pairs are copied. */
TN_CHECKED tn_status tn_rotary_embedding(const tn_context *context, tn_tensor **out,
                                         const tn_tensor *input, const tn_tensor *cos,
                                         const tn_tensor *sin, bool interleaved);

/* `sum` is input + residual, and `out` is its tn_rms_norm over the last dim. `weight` may be NULL.
 */
TN_CHECKED tn_status tn_add_rms_norm(const tn_context *context, tn_tensor **out, tn_tensor **sum,
                                     const tn_tensor *input, const tn_tensor *residual,
                                     const tn_tensor *weight, double eps);

/* silu(gate) * up, rounded once. */
TN_CHECKED tn_status tn_swiglu(const tn_context *context, tn_tensor **out, const tn_tensor *gate,
                               const tn_tensor *up);

/* Draws an int64 index from softmax(logits / temperature) over the last dim. It keeps the `k`
 * likeliest, or all for 0, and of those the fewest whose probabilities reach the fraction `p`.
 * Going down from the likeliest, it takes the first at which they reach the fraction `uniform`.
 *
 * `uniform` holds a random number from 0 to 1 for each row, as from tn_uniform. It is a tensor so
 * that a graph can draw anew at each launch. A temperature of 0 gives argmax, and needs none. */
TN_CHECKED tn_status tn_sample_logits(const tn_context *context, tn_tensor **out,
                                      const tn_tensor *logits, const tn_tensor *uniform,
                                      double temperature, int64_t k, double p);

TN_END_DECLS

#endif
