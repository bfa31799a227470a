/* The approximate tanh and sigmoid of cuDNN's recurrent layers, as an H100 computes them. */
#pragma once

#include "runtime/rounding.h"

#ifdef __CUDA_ARCH__
FORMULA float special_tanh(float x) {
    float y;
    asm("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

FORMULA float special_sigmoid(float x) {
    return __fdividef(1, 1 + __expf(-x));
}
#else
/* A quadratic in fixed point, as in special_unit.h. Its last place is 2^-39 of the start of the
 * argument's binade, or of 1/2 if that is less. */
typedef struct TanhSegment {
    int64_t start;
    int32_t slope, curvature;
} TanhSegment;

/* From 2^-8 up to 8. Each binade has its own number of segments. */
extern const TanhSegment special_tanh_segments[];

/* tanh.approx.f32 */
float special_tanh(float x);
/* 1 / (1 + exp(-x)), from ex2.approx and rcp.approx */
float special_sigmoid(float x);
#endif
