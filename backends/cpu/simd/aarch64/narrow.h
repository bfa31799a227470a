/* simd/narrow.h for NEON. That file says what each operation does. */
#pragma once

#include "backends/cpu/simd/vector.h"

#if VECTOR_HAS_HALVES && !defined(VALUE_INT64)
/* The first VECTOR_LANES of the floats are the elements. */
SPECIALISED float32x4_t widen_to_floats(tn_dtype dtype, const void *at) {
    uint64_t bits = 0;
    memcpy(&bits, at, (size_t)(VECTOR_LANES * dtype_size(dtype)));
    if (dtype == TN_INT8) return vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(bits)))));
    if (dtype == TN_FLOAT16) return vcvt_f32_f16(vcreate_f16(bits));
    return (float32x4_t)vshll_n_u16(vcreate_u16(bits), 16);
}

SPECIALISED Vector vector_widen(tn_dtype dtype, const void *at) {
#ifdef VALUE_FLOAT32
    return widen_to_floats(dtype, at);
#else
    return vcvt_f64_f32(vget_low_f32(widen_to_floats(dtype, at)));
#endif
}
#endif
