/* Tensor cores on a few rows, as in decoding. Each weight is used so little that packing a tile of
 * them would leave the processor waiting for memory. So a short stretch of the columns is
 * transposed and widened in one go, while the next columns are fetched. */
#include "backends/replay/host/gemm/micro_kernels.h"

#if VECTOR_HAS_HALVES
enum { SIDE = SEGMENT_BYTES / sizeof(float) }; /* the pairs of elements in a segment */

/* Alternates the lanes of a and b within each segment, from its lower half or its `upper`. */
SPECIALISED Vector interleaved(Vector a, Vector b, int upper) {
    const Mask lanes = lane_indices(), within = lanes % SIDE;
    return vector_shuffle(a, b, lanes - within + within / 2 + upper * 2 + lanes % 2 * VECTOR_LANES);
}

SPECIALISED Vector widened(tn_dtype dtype, VectorBits halves) {
    return dtype == TN_BFLOAT16 ? (Vector)(halves << 16)
                                : vector_from_float16(bits_to_uint16(halves & 0xffff));
}

/* Packs 2 * SIDE elements of each of VECTOR_LANES columns. */
SPECIALISED void pack_squares(tn_dtype dtype, float *panel, const char *first, int64_t stride) {
    Vector rows[SIDE];
#pragma GCC unroll 4
    for (int64_t i = 0; i < SIDE; i++)
        rows[i] = vector_of_segments(first + i * stride, SIDE * stride);
#pragma GCC unroll 4
    for (int64_t i = 0; i < SIDE; i++) {
        const VectorBits pairs =
            (VectorBits)interleaved(interleaved(rows[0], rows[2], i >= 2),
                                    interleaved(rows[1], rows[3], i >= 2), i % 2 > 0);
        vector_store(panel + 2 * i * NR, widened(dtype, pairs));
        vector_store(panel + (2 * i + 1) * NR, widened(dtype, pairs >> 16));
    }
}

SPECIALISED void pack_stretch(tn_dtype dtype, float *panel, const char *first, int64_t stride) {
    for (int64_t column = 0; column < NR; column += VECTOR_LANES)
        for (int64_t p = 0; p < STRETCH; p += 2 * (int64_t)SIDE)
            pack_squares(dtype, panel + p * NR + column, first + column * stride + 2 * p, stride);
}

void multiply_streamed_blocks(const MicroKernel *kernel, Value *sums, const Value *a, const char *b,
                              int64_t stride, int64_t k_count, bool first) {
    _Alignas(CACHE_LINE) float panel[STRETCH * NR];
    for (int64_t p = 0; p < k_count; p += STRETCH, b += CACHE_LINE) {
        for (int64_t column = NR; column < 2 * (int64_t)NR; column++)
            __builtin_prefetch(b + column * stride);
        if (kernel->b_dtype == TN_BFLOAT16)
            pack_stretch(TN_BFLOAT16, panel, b, stride);
        else
            pack_stretch(TN_FLOAT16, panel, b, stride);
        multiply_in_blocks(kernel, sums, a + p * MR, panel, STRETCH, first && p == 0);
    }
}
#endif
