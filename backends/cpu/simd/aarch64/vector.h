/* simd/vector.h for NEON. That file says what each operation does. */
#pragma once

#include "backends/cpu/simd/generic.h"

#include <arm_neon.h>

#ifdef VALUE_FLOAT32
#define TYPED(name) name##_f32
#define SLEEF(name) Sleef_##name##f4_u10advsimd
#else
#define TYPED(name) name##_f64
#define SLEEF(name) Sleef_##name##d2_u10advsimd
#endif

SPECIALISED Segment segment_interleave(int64_t size, bool upper, Segment a, Segment b) {
#define ZIP(type, lane)                                                                            \
    (Segment)(upper ? vzip2q_##lane((type)a, (type)b) : vzip1q_##lane((type)a, (type)b))
    switch (size) {
    case 8: return ZIP(uint64x2_t, u64);
    case 4: return ZIP(uint32x4_t, u32);
    case 2: return ZIP(uint16x8_t, u16);
    default: return ZIP(uint8x16_t, u8);
    }
#undef ZIP
}

#ifndef VALUE_FLOAT80
SPECIALISED Vector vector_multiply_add(Vector a, Vector b, Vector c) {
#ifdef VALUE_INT64
    return a * b + c;
#else
    return TYPED(vfmaq)(c, a, b);
#endif
}

/* A multiply-add can take a factor from one lane of a register, so one load serves a whole vector's
 * worth of indices. */
SPECIALISED Vector vector_broadcast_element(const Value *values, int64_t index) {
    const int64_t lane = index % VECTOR_LANES;
    return vector_broadcast(vector_load(values + index - lane)[lane]);
}

SPECIALISED unsigned mask_bits(Mask mask) {
#ifdef VALUE_FLOAT32
    return vaddvq_u32((uint32x4_t)mask & (uint32x4_t){1, 2, 4, 8});
#else
    return (unsigned)vaddvq_u64((uint64x2_t)mask & (uint64x2_t){1, 2});
#endif
}

/* Arm's cores notice a run of stores that fill whole cache lines, and then stream by themselves. */
SPECIALISED void vector_stream(void *at, Vector x) {
    vector_store(at, x);
}

SPECIALISED void narrow_stream(void *at, NarrowVector x) {
    memcpy(at, &x, sizeof x);
}

/* NEON has no masks, but it loads single lanes, and there are at most three to load. */
SPECIALISED Vector vector_load_first(const void *at, int64_t count) {
    typedef LaneBits Lane __attribute__((aligned(1), may_alias));
    VectorBits x = {0};
#pragma GCC unroll 4
    for (int lane = 0; lane < VECTOR_LANES - 1; lane++)
        if (lane == 0 || lane < count) x[lane] = ((const Lane *)at)[lane];
    return (Vector)x;
}

SPECIALISED NarrowVector narrow_load_first(const void *at, int64_t count) {
#ifdef VALUE_FLOAT32
    const uint16_t *shorts = at;
    return (NarrowVector)(uint16x4_t){shorts[0], count > 1 ? shorts[1] : 0,
                                      count > 2 ? shorts[2] : 0, 0};
#else
    (void)count;
    return (NarrowVector)(float32x2_t){*(const float *)at, 0};
#endif
}
#endif

#if defined(VALUE_FLOAT32) || defined(VALUE_FLOAT64)
SPECIALISED Vector vector_max_second_if_nan(Vector a, Vector b) {
    return TYPED(vbslq)(TYPED(vcgtq)(a, b), a, b);
}

SPECIALISED Vector vector_min_second_if_nan(Vector a, Vector b) {
    return TYPED(vbslq)(TYPED(vcltq)(a, b), a, b);
}

SPECIALISED FloatVector floats_max_second_if_nan(FloatVector a, FloatVector b) {
    return vbslq_f32(vcgtq_f32(a, b), a, b);
}

SPECIALISED Vector vector_max_of_numbers(Vector a, Vector b) {
    return TYPED(vmaxnmq)(a, b);
}

SPECIALISED void widen_float16_vec8(Value *values, const void *halves) {
    const float16x8_t all = vreinterpretq_f16_u8(vld1q_u8(halves));
    const float32x4_t low = vcvt_f32_f16(vget_low_f16(all)), high = vcvt_high_f32_f16(all);
#ifdef VALUE_FLOAT32
    vector_store(values, low);
    vector_store(values + 4, high);
#else
    vector_store(values, vcvt_f64_f32(vget_low_f32(low)));
    vector_store(values + 2, vcvt_high_f64_f32(low));
    vector_store(values + 4, vcvt_f64_f32(vget_low_f32(high)));
    vector_store(values + 6, vcvt_high_f64_f32(high));
#endif
}

SPECIALISED void narrow_to_float16_vec8(void *halves, const float *floats) {
    const float16x4_t low = vcvt_f16_f32(vld1q_f32(floats));
    vst1q_u8(halves, vreinterpretq_u8_f16(vcvt_high_f16_f32(low, vld1q_f32(floats + 4))));
}
#endif

#ifdef VALUE_FLOAT32
SPECIALISED Vector vector_of_segments(const char *first, int64_t stride) {
    (void)stride;
    return vector_load((const Value *)first);
}

SPECIALISED Vector vector_from_float16(NarrowVector halves) {
    return vcvt_f32_f16((float16x4_t)halves);
}

SPECIALISED NarrowVector vector_to_float16(Vector x) {
    return (NarrowVector)vcvt_f16_f32(x);
}

SPECIALISED VectorBits bits_from_uint16(NarrowVector shorts) {
    return vmovl_u16((uint16x4_t)shorts);
}

SPECIALISED NarrowVector bits_to_uint16(VectorBits bits) {
    return (NarrowVector)vmovn_u32(bits);
}
#endif

#ifdef VALUE_FLOAT64
SPECIALISED Vector vector_from_float32(NarrowVector floats) {
    return vcvt_f64_f32((float32x2_t)floats);
}

SPECIALISED NarrowVector vector_to_float32(Vector x) {
    return (NarrowVector)vcvt_f32_f64(x);
}
#endif

#undef TYPED
