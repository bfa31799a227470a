/* Resizing signals, images and volumes. These ops treat their results as those in ops.h do. */
#ifndef TENON_INTERPOLATE_H
#define TENON_INTERPOLATE_H

#include <tenon/ops.h>

TN_BEGIN_DECLS

/* The two nearest modes take 1 to 3 spatial dims. The others' names say how many they take. */
typedef enum tn_interpolation {
    TN_INTERPOLATE_NEAREST = 0,       /* measures from the pixels' corners */
    TN_INTERPOLATE_NEAREST_EXACT = 1, /* measures from their centres */
    TN_INTERPOLATE_LINEAR = 2,
    TN_INTERPOLATE_BILINEAR = 3,
    TN_INTERPOLATE_TRILINEAR = 4,
    TN_INTERPOLATE_BICUBIC = 5,
} tn_interpolation;

/* `input` is [batch, channels, spatial dims...]. `size` has one number for each spatial dim, or one
 * for all. `scale_factors` is NULL, or has a number for each spatial dim. The factors then say
 * where the outputs lie, and also how many there are if `size` is TN_NO_INTS. */
TN_CHECKED tn_status tn_interpolate(const tn_context *context, tn_tensor **out,
                                    const tn_tensor *input, tn_ints size,
                                    const double *scale_factors, tn_interpolation mode,
                                    bool align_corners, bool antialias);
/* `input_size` is the input's whole shape. The later arguments are those of the forward call. */
TN_CHECKED tn_status tn_interpolate_backward(const tn_context *context, tn_tensor **grad_input,
                                             const tn_tensor *grad_output, tn_ints input_size,
                                             const double *scale_factors, tn_interpolation mode,
                                             bool align_corners, bool antialias);

TN_END_DECLS

#endif
