/* Elementwise arithmetic, rounding, tests and logic. The conventions of ops.h hold here too. */
#ifndef TENON_ELEMENTWISE_H
#define TENON_ELEMENTWISE_H

#include <tenon/ops.h>

TN_BEGIN_DECLS

/* Integers give float32. */
TN_CHECKED tn_status tn_reciprocal(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *input);
TN_CHECKED tn_status tn_copysign(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                 const tn_tensor *other);
/* `weight` may be a number. */
TN_CHECKED tn_status tn_lerp(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                             const tn_tensor *end, const tn_tensor *weight);
TN_CHECKED tn_status tn_addcdiv(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                const tn_tensor *tensor1, const tn_tensor *tensor2, double value);

/* These keep an integer dtype. tn_round takes ties to even, and tn_frac takes only floats. */
TN_CHECKED tn_status tn_floor(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_ceil(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_trunc(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_round(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                              int64_t decimals);
TN_CHECKED tn_status tn_frac(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_sign(const tn_context *context, tn_tensor **out, const tn_tensor *input);

/* Divisions that keep an integer dtype. They fail if an integer divisor is zero. On a GPU, checking
 * that waits for the stream, unless the divisor is a number. */
typedef enum tn_div_mode { TN_DIV_TRUE = 0, TN_DIV_TRUNC = 1, TN_DIV_FLOOR = 2 } tn_div_mode;
/* With TN_DIV_TRUE, it is tn_div. */
TN_CHECKED tn_status tn_div_rounded(const tn_context *context, tn_tensor **out,
                                    const tn_tensor *input, const tn_tensor *other,
                                    tn_div_mode rounding_mode);
TN_CHECKED tn_status tn_floor_divide(const tn_context *context, tn_tensor **out,
                                     const tn_tensor *input, const tn_tensor *other);
/* The result of tn_remainder has the sign of `other`, and that of tn_fmod the sign of `input`. */
TN_CHECKED tn_status tn_remainder(const tn_context *context, tn_tensor **out,
                                  const tn_tensor *input, const tn_tensor *other);
TN_CHECKED tn_status tn_fmod(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                             const tn_tensor *other);

/* Tests, which give bool. */
TN_CHECKED tn_status tn_isnan(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_isinf(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_isfinite(const tn_context *context, tn_tensor **out,
                                 const tn_tensor *input);
TN_CHECKED tn_status tn_isposinf(const tn_context *context, tn_tensor **out,
                                 const tn_tensor *input);
TN_CHECKED tn_status tn_isneginf(const tn_context *context, tn_tensor **out,
                                 const tn_tensor *input);
TN_CHECKED tn_status tn_signbit(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_logical_not(const tn_context *context, tn_tensor **out,
                                    const tn_tensor *input);
TN_CHECKED tn_status tn_logical_and(const tn_context *context, tn_tensor **out,
                                    const tn_tensor *input, const tn_tensor *other);
TN_CHECKED tn_status tn_logical_or(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *input, const tn_tensor *other);
TN_CHECKED tn_status tn_logical_xor(const tn_context *context, tn_tensor **out,
                                    const tn_tensor *input, const tn_tensor *other);

/* `posinf` and `neginf` are numbers, or NULL for the dtype's largest and lowest finite values. */
TN_CHECKED tn_status tn_nan_to_num(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *input, double nan, const tn_tensor *posinf,
                                   const tn_tensor *neginf);

/* For integers, and apart from the shifts for bool. A distance that is negative, or at least the
 * dtype's width, shifts every bit out. */
TN_CHECKED tn_status tn_bitwise_not(const tn_context *context, tn_tensor **out,
                                    const tn_tensor *input);
TN_CHECKED tn_status tn_bitwise_and(const tn_context *context, tn_tensor **out,
                                    const tn_tensor *input, const tn_tensor *other);
TN_CHECKED tn_status tn_bitwise_or(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *input, const tn_tensor *other);
TN_CHECKED tn_status tn_bitwise_xor(const tn_context *context, tn_tensor **out,
                                    const tn_tensor *input, const tn_tensor *other);
TN_CHECKED tn_status tn_bitwise_left_shift(const tn_context *context, tn_tensor **out,
                                           const tn_tensor *input, const tn_tensor *other);
TN_CHECKED tn_status tn_bitwise_right_shift(const tn_context *context, tn_tensor **out,
                                            const tn_tensor *input, const tn_tensor *other);

TN_END_DECLS

#endif
