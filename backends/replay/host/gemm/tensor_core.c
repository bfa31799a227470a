/* A tensor core's arithmetic, in integers.
 *
 * Products are exact and not normalised: exponents add, and significands multiply to less than 4.
 * A block of them and the sum so far are aligned to the largest exponent among them, and each loses
 * the bits below the last that is kept. Their total is exact, and is truncated to a float. */
#include "backends/replay/host/gemm/micro_kernels.h"

enum {
    MOST_PRODUCTS = 32,
    PRODUCTS_IN_INT32 = 16, /* so many stay below 2^31 */
    BIAS = 127,
    FLOAT_BITS = 23,
    NO_EXPONENT = -1000, /* a zero's: it has no say in the alignment */
};

/* A float is significand * 2^exponent. */
typedef struct SplitFloat {
    float significand;
    int32_t exponent;
} SplitFloat;

/* Subnormals keep the lowest exponent of their format, as the hardware has them. */
SPECIALISED SplitFloat split(float x, int32_t lowest_exponent) {
    const int32_t own = (int32_t)(bits_of_float(x) >> FLOAT_BITS & 0xff) - BIAS;
    const int32_t exponent = own > lowest_exponent ? own : lowest_exponent;
    /* Halving first keeps the scale a normal float. What is not finite is dealt with apart. */
    const float scaled = x * float_of_bits((uint32_t)(BIAS + 1 - exponent) << FLOAT_BITS) / 2;
    return (SplitFloat){own > BIAS ? 0 : scaled, x == 0 ? NO_EXPONENT : exponent};
}

SPECIALISED int32_t aligned(float fixed_point, int32_t exponent, int32_t largest) {
    const int32_t whole = (int32_t)fixed_point, sign = whole < 0 ? -1 : 0;
    const int32_t shift = largest - exponent < 31 ? largest - exponent : 31;
    return ((((whole ^ sign) - sign) >> shift) ^ sign) - sign;
}

/* total * 2^exponent, rounded towards zero; but 2^128 and more become infinite. */
SPECIALISED float truncated(double total, int32_t exponent) {
    const uint64_t scale_bits = (uint64_t)(exponent + 1023) << 52;
    double scale;
    memcpy(&scale, &scale_bits, sizeof scale);
    const double exact = total * scale;
    const float nearest = (float)exact;
    const uint32_t grew = fabs((double)nearest) > fabs(exact), in_range = fabs(exact) < 0x1p128;
    return float_of_bits(bits_of_float(nearest) - (grew & in_range)) + 0.0F;
}

typedef struct SplitOperands {
    float a[MOST_PRODUCTS * MR], b[MOST_PRODUCTS * NR];
    int32_t a_exponents[MOST_PRODUCTS * MR], b_exponents[MOST_PRODUCTS * NR];
} SplitOperands;

/* Splits each operand, and returns whether all were finite. */
SPECIALISED bool split_all(float *restrict significands, int32_t *restrict exponents,
                           const float *restrict x, int64_t count, int32_t lowest_exponent,
                           float scale) {
    int finite = 1;
    for (int64_t i = 0; i < count; i++) {
        const SplitFloat parts = split(x[i], lowest_exponent);
        significands[i] = parts.significand * scale;
        exponents[i] = parts.exponent;
        finite &= fabs(x[i]) < INFINITY;
    }
    return finite;
}

SPECIALISED void add_block_to_row(int block, TensorCore core, float *restrict sums,
                                  const SplitOperands *operands, int64_t row) {
    const float one = (float)(1 << core.fraction_bits);
    const uint32_t kept = ~0U << (keeps_short_sums(core) ? FLOAT_BITS - core.fraction_bits : 0);
#pragma omp simd
    for (int64_t j = 0; j < NR; j++) {
        const SplitFloat sum = split(sums[j], 1 - BIAS);
        int32_t largest = sum.exponent > core.lowest_exponent ? sum.exponent : core.lowest_exponent;
#pragma GCC unroll 32
        for (int64_t p = 0; p < block; p++) {
            const int32_t exponent =
                operands->a_exponents[p * MR + row] + operands->b_exponents[p * NR + j];
            largest = exponent > largest ? exponent : largest;
        }
        int32_t first = 0, rest = 0;
#pragma GCC unroll 32
        for (int64_t p = 0; p < block; p++) {
            const int32_t term = aligned(
                operands->a[p * MR + row] * operands->b[p * NR + j],
                operands->a_exponents[p * MR + row] + operands->b_exponents[p * NR + j], largest);
            first += p < PRODUCTS_IN_INT32 ? term : 0;
            rest += p < PRODUCTS_IN_INT32 ? 0 : term;
        }
        const double products =
            block > PRODUCTS_IN_INT32 ? (double)first + (double)rest : (double)first;
        const double total =
            products + (double)aligned(sum.significand * one, sum.exponent, largest);
        const float result =
            float_of_bits(bits_of_float(truncated(total, largest - core.fraction_bits)) & kept);
        sums[j] = fabs(sums[j]) < INFINITY ? result : sums[j];
    }
}

/* Infinities and NaN combine as they do anywhere, except that no finite product overflows. */
static void add_specials(float *sums, const float *before, const float *a, const float *b,
                         int block) {
    for (int64_t i = 0; i < MICRO_TILE; i++) {
        double total = (double)before[i];
        for (int64_t p = 0; p < block; p++)
            total += (double)a[p * MR + i / NR] * (double)b[p * NR + i % NR];
        if (!isfinite(total)) sums[i] = (float)total;
    }
}

static int32_t lowest_exponent_of(tn_dtype dtype) {
    if (dtype == TN_FLOAT8_E4M3FN) return -6;
    return dtype == TN_FLOAT16 || dtype == TN_FLOAT8_E5M2 ? -14 : 1 - BIAS;
}

SPECIALISED void multiply_as(int block, const MicroKernel *kernel, float *sums, const float *a,
                             const float *b, int64_t k_count) {
    const TensorCore core = kernel->plan->tensor_core;
    const int32_t a_lowest = lowest_exponent_of(kernel->a_dtype),
                  b_lowest = lowest_exponent_of(kernel->b_dtype);
    SplitOperands operands = {.a = {0}};
    float before[MICRO_TILE];
    for (int64_t p = 0; p < k_count;
         p += block, a += (int64_t)block * MR, b += (int64_t)block * NR) {
        const bool a_is_finite = split_all(operands.a, operands.a_exponents, a, (int64_t)block * MR,
                                           a_lowest, (float)(1 << core.fraction_bits));
        const bool b_is_finite =
            split_all(operands.b, operands.b_exponents, b, (int64_t)block * NR, b_lowest, 1);
        if (!a_is_finite || !b_is_finite) memcpy(before, sums, sizeof before);
        for (int64_t row = 0; row < MR; row++)
            add_block_to_row(block, core, sums + row * NR, &operands, row);
        if (!a_is_finite || !b_is_finite) add_specials(sums, before, a, b, block);
    }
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
