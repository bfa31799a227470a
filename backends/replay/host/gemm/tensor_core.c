/* A tensor core's arithmetic.
 *
 * Products are exact and not normalised: exponents add, and significands multiply to less than 4.
 * A block of them and the sum so far are aligned to the largest exponent among them, and each loses
 * the bits below the last that is kept. Their total is exact, and is truncated to a float.
 *
 * To align a term is to scale it by a power of two, and to convert it to an integer. */
#include "backends/replay/host/gemm/micro_kernels.h"

enum {
    MOST_PRODUCTS = 32,
    PRODUCTS_IN_INT32 = 16, /* so many stay below 2^31 */
    BIAS = 127,
    FLOAT_BITS = 23,
    /* While the largest exponent is within this of 0, every term that counts is a normal float. */
    MODERATE = 100,
};

/* One block of the operands' panels. */
typedef struct Block {
    const float *a, *b;
    float a_exponents[MOST_PRODUCTS * MR + VECTOR_LANES], b_exponents[MOST_PRODUCTS * NR];
} Block;

SPECIALISED Vector to_floats(Mask integers) {
    return __builtin_convertvector(integers, Vector);
}

SPECIALISED Mask to_integers(Vector x) {
    return __builtin_convertvector(x, Mask);
}

SPECIALISED Vector powers_of_two(Mask exponents) {
    return (Vector)((exponents + BIAS) << FLOAT_BITS);
}

/* Subnormals keep the lowest exponent of their format, as the hardware has them. A zero has no say
 * in the alignment, so its exponent is a NaN, which `larger` passes over. */
SPECIALISED Vector exponents_of(Vector x, float lowest) {
    const Vector own = to_floats((Mask)((VectorBits)x << 1 >> (FLOAT_BITS + 1)) - BIAS);
    return (Vector)((Mask)vector_max_of_numbers(own, vector_broadcast(lowest)) | (x == 0));
}

SPECIALISED Vector larger(Vector so_far, Vector exponents) {
    return vector_max_of_numbers(exponents, so_far);
}

/* Returns the largest of them. */
SPECIALISED Vector find_exponents(float *exponents, const float *x, int count, float lowest) {
    Vector largest = {0};
#pragma GCC unroll 4
    for (int i = 0; i < count; i += VECTOR_LANES) {
        Vector next = {0};
        if (count % VECTOR_LANES && i + VECTOR_LANES > count)
            memcpy(&next, x + i, (size_t)(count - i) * sizeof(float));
        else
            next = vector_load(x + i);
        next = exponents_of(next, lowest);
        vector_store(exponents + i, next);
        largest = larger(largest, next);
    }
    return largest;
}

/* An integer of more than 32 bits: high * 2^LOW_BITS + low. Each part is exact as a float. */
enum { LOW_BITS = 12 };
typedef struct Total {
    Mask high, low;
} Total;

SPECIALISED Total added(Total total, Mask x) {
    return (Total){total.high + (x >> LOW_BITS), total.low + (x & ((1 << LOW_BITS) - 1))};
}

SPECIALISED uint32_t kept_bits(TensorCore core) {
    return ~0U << (keeps_short_sums(core) ? FLOAT_BITS - core.fraction_bits : 0);
}

/* Steps towards zero wherever rounding to the nearest float went away from it. */
SPECIALISED Vector truncated(Total total, TensorCore core) {
    const Vector high = to_floats(total.high) * (1 << LOW_BITS), low = to_floats(total.low);
    const Vector nearest = high + low, error = low - (nearest - high);
    return (Vector)((VectorBits)((Mask)nearest + (error * nearest < 0)) & kept_bits(core));
}

/* `a` is a row of a's panel, and `b` some columns of b's. */
SPECIALISED Vector add_moderate_terms(int size, TensorCore core, Vector sums, Vector largest,
                                      const float *a, const float *b) {
    const Mask last_bits =
        to_integers(larger(largest, vector_broadcast(-MODERATE))) - core.fraction_bits;
    const Vector scales = powers_of_two(-last_bits);
    Total total = added((Total){{0}, {0}}, to_integers(sums * scales));
    for (int start = 0; start < size; start += PRODUCTS_IN_INT32) {
        Mask products = {0};
#pragma GCC unroll 16
        for (int64_t p = start; p < min_i64(start + PRODUCTS_IN_INT32, size); p++)
            products += to_integers(a[p * MR] * vector_load(b + p * NR) * scales);
        total = added(total, products);
    }
    return truncated(total, core) * powers_of_two(last_bits);
}

/* The same for one sum of any terms. Infinities and NaN combine as they do anywhere, except that no
 * finite product overflows. */
static float add_any_terms(TensorCore core, float sum, float largest, const float *a,
                           const float *b) {
    double terms[MOST_PRODUCTS], total = (double)sum;
    for (int64_t p = 0; p < core.block; p++)
        total += terms[p] = (double)a[p * MR] * (double)b[p * NR];
    if (!isfinite(total)) return (float)total;

    const int last_bit = (int)max_i64((int64_t)largest, core.lowest_exponent) - core.fraction_bits;
    const double scale = ldexp(1.0, -last_bit);
    int64_t aligned = (int64_t)((double)sum * scale);
    for (int64_t p = 0; p < core.block; p++)
        aligned += (int64_t)(terms[p] * scale);

    /* A subnormal result is truncated too, but 2^128 and more become infinite. */
    const double exact = (double)aligned / scale;
    const float nearest = (float)exact;
    const uint32_t grew = fabs((double)nearest) > fabs(exact) && fabs(exact) < 0x1p128;
    return float_of_bits((bits_of_float(nearest) - grew) & kept_bits(core)) + 0.0F;
}

SPECIALISED void add_block(int size, TensorCore core, float *at, const Block *block, int64_t row,
                           int64_t column, Mask not_finite) {
    enum { ONLY_ZEROS = -1000 };
    const Vector sums = vector_load(at);
    Vector largest = vector_broadcast(ONLY_ZEROS);
#pragma GCC unroll 16
    for (int64_t p = 0; p < size; p++)
        largest = larger(largest, block->a_exponents[p * MR + row] +
                                      vector_load(block->b_exponents + p * NR + column));
    largest = larger(largest, exponents_of(sums, 1 - BIAS));

    const float *a = block->a + row, *b = block->b + column;
    const Mask is_tiny = (largest < -MODERATE) & (largest != ONLY_ZEROS);
    if (!mask_bits(not_finite | is_tiny | (largest > MODERATE)))
        vector_store(at, add_moderate_terms(size, core, sums, largest, a, b));
    else
        for (int lane = 0; lane < VECTOR_LANES; lane++)
            at[lane] = add_any_terms(core, at[lane], largest[lane], a, b + lane);
}

static float lowest_exponent_of(tn_dtype dtype) {
    if (dtype == TN_FLOAT8_E4M3FN) return -6;
    return dtype == TN_FLOAT16 || dtype == TN_FLOAT8_E5M2 ? -14 : 1 - BIAS;
}

SPECIALISED void multiply_block(int size, const MicroKernel *kernel, float *sums, const float *a,
                                const float *b) {
    Block block;
    block.a = a;
    block.b = b;
    const Vector largest = larger(
        find_exponents(block.a_exponents, a, size * MR, lowest_exponent_of(kernel->a_dtype)),
        find_exponents(block.b_exponents, b, size * NR, lowest_exponent_of(kernel->b_dtype)));
    for (int64_t i = 0; i < (MR - kernel->padding_rows) * NR; i += VECTOR_LANES)
        add_block(size, kernel->plan->tensor_core, sums + i, &block, i / NR, i % NR,
                  largest > BIAS);
}

SPECIALISED void multiply_as(int size, const MicroKernel *kernel, float *sums, const float *a,
                             const float *b, int64_t k_count) {
    for (int64_t p = 0; p < k_count; p += size)
        multiply_block(size, kernel, sums, a + p * MR, b + p * NR);
}

void multiply_in_blocks(const MicroKernel *kernel, Value *sums, const Value *a, const Value *b,
                        int64_t k_count, bool first) {
    if (first) memset(sums, 0, MICRO_TILE * sizeof(Value));
    switch (kernel->plan->tensor_core.block) {
    case 32: multiply_as(32, kernel, sums, a, b, k_count); break;
    case 16: multiply_as(16, kernel, sums, a, b, k_count); break;
    case 8: multiply_as(8, kernel, sums, a, b, k_count); break;
    case 4: multiply_as(4, kernel, sums, a, b, k_count); break;
    default: multiply_as(kernel->plan->tensor_core.block, kernel, sums, a, b, k_count); break;
    }
}
