/* Transcendental functions beyond those of ops.h. They treat their results as those do, and give
 * float32 for integer inputs. An argument outside a function's domain gives NaN. */
#ifndef TENON_TRANSCENDENTAL_H
#define TENON_TRANSCENDENTAL_H

#include <tenon/ops.h>

TN_BEGIN_DECLS

TN_CHECKED tn_status tn_expm1(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_exp2(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_log1p(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_log2(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_log10(const tn_context *context, tn_tensor **out, const tn_tensor *input);

TN_CHECKED tn_status tn_tan(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_asin(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_acos(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_atan(const tn_context *context, tn_tensor **out, const tn_tensor *input);
/* The angle of the point whose y is `input` and whose x is `other`, from -pi to pi. */
TN_CHECKED tn_status tn_atan2(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                              const tn_tensor *other);

TN_CHECKED tn_status tn_sinh(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_cosh(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_asinh(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_acosh(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_atanh(const tn_context *context, tn_tensor **out, const tn_tensor *input);

TN_CHECKED tn_status tn_erfc(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_erfinv(const tn_context *context, tn_tensor **out, const tn_tensor *input);

TN_END_DECLS

#endif
