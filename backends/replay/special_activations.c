#include "backends/replay/special_activations.h"

#include "backends/replay/special_unit.h"

float special_tanh(float x) {
    enum { LOWEST_EXPONENT = -8, OFFSET_BITS = 17 };
    /* For each binade: its first segment, and how many fraction bits choose among its segments. */
    static const struct {
        uint8_t first, index_bits;
    } binades[] = {{0, 0},  {1, 0},  {2, 0},  {3, 1},  {5, 1}, {7, 2},
                   {11, 2}, {15, 2}, {19, 3}, {27, 4}, {43, 3}};
    const uint32_t bits = bits_of_float(fabsf(x));
    const int exponent = (int)(bits >> 23) - 127, binade = exponent - LOWEST_EXPONENT;
    if (binade < 0 || isnan(x)) return x;
    if (binade >= COUNT_OF(binades)) return copysignf(1, x);

    const uint32_t position = (bits & 0x7fffff) >> (23 - OFFSET_BITS - binades[binade].index_bits);
    const TanhSegment *segment =
        &special_tanh_segments[binades[binade].first + (position >> OFFSET_BITS)];
    const int32_t offset = (int32_t)position & ((1 << OFFSET_BITS) - 1);
    const int64_t sum = segment->start + (int64_t)segment->slope * offset +
                        (int64_t)segment->curvature * special_square(offset);
    const int dropped = 64 - __builtin_clzll((uint64_t)sum) - 24;
    return copysignf(ldexpf((float)(sum >> dropped), dropped + (exponent < 0 ? exponent : -1) - 39),
                     x);
}

float special_sigmoid(float x) {
    if (isnan(x)) return x;
    const float divisor = 1 + special_exp2(x * -0x1.715476p0F);
    return divisor < 0x1p126F ? special_reciprocal(divisor) : 0;
}
