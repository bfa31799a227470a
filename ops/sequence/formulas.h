/* A sequence's elements, for every backend. Each depends on its position alone. */
#pragma once

#include "functions/log.h"
#include "ops/sequence/problem.h"

typedef struct RandomBits {
    uint64_t first, second;
} RandomBits;

/* Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), with the position as its counter. */
FORMULA RandomBits philox(uint64_t key, uint64_t counter) {
    uint32_t word[4] = {(uint32_t)counter, (uint32_t)(counter >> 32), 0, 0};
    uint32_t keys[2] = {(uint32_t)key, (uint32_t)(key >> 32)};
    for (int round = 0; round < 10; round++) {
        const uint64_t low = (uint64_t)0xd2511f53 * word[0], high = (uint64_t)0xcd9e8d57 * word[2];
        word[0] = (uint32_t)(high >> 32) ^ word[1] ^ keys[0];
        word[1] = (uint32_t)high;
        word[2] = (uint32_t)(low >> 32) ^ word[3] ^ keys[1];
        word[3] = (uint32_t)low;
        keys[0] += 0x9e3779b9;
        keys[1] += 0xbb67ae85;
    }
    const RandomBits bits = {(uint64_t)word[0] << 32 | word[1], (uint64_t)word[2] << 32 | word[3]};
    return bits;
}

FORMULA double unit_fraction(uint64_t bits) {
    return (double)(bits >> 11) * 0x1p-53;
}

/* cos(2 pi u) for u from 0 to 1, as the sine of an angle within a quarter turn of 0. */
FORMULA double cos_of_turns(double u) {
    const double angle = 2 * M_PI * (fabs(u - 0.5) - 0.25), square = angle * angle;
    double series = 0;
    UNROLLED
    for (int k = 21; k >= 1; k -= 2)
        series = fma(series, -square, 1 / factorial(k));
    return angle * series;
}

FORMULA double series_at(const Sequence *sequence, int64_t position) {
    if (sequence->series == SERIES_COUNTING) return (double)position;
    const RandomBits bits = philox(sequence->seed, (uint64_t)position);
    if (sequence->series == SERIES_UNIFORM) return unit_fraction(bits.first);
    return sqrt(-2 * portable_log(1 - unit_fraction(bits.first))) *
           cos_of_turns(unit_fraction(bits.second)); /* Box and Muller */
}

FORMULA void store_sequence_element(const Sequence *sequence, int64_t position) {
    char *at = sequence->output + position * dtype_size(sequence->dtype);
    store_value(at, sequence->dtype,
                sequence->offset + sequence->scale * series_at(sequence, position));
    /* What rounds up to the limit wraps round, and so makes up the first value's half share. */
    if (sequence->series == SERIES_UNIFORM && load_value(at, sequence->dtype) >= sequence->limit)
        store_value(at, sequence->dtype, sequence->offset);
}

FORMULA double linspace_step(const Linspace *line, tn_dtype accumulator) {
    const double range = round_as(accumulator, line->end) - round_as(accumulator, line->start);
    return round_as(accumulator, round_as(accumulator, range) /
                                     round_as(accumulator, (double)(line->count - 1)));
}

/* Each half is counted from its own end, so that both ends are exact. */
FORMULA double linspace_at(const Linspace *line, tn_dtype accumulator, double step,
                           int64_t position) {
    const bool from_start = position < line->count / 2;
    const double origin = from_start ? line->start : line->end;
    const double steps = from_start ? (double)position : -(double)(line->count - 1 - position);
    if (accumulator == TN_FLOAT32) return (double)fmaf((float)step, (float)steps, (float)origin);
    if (!is_16_bit_float(accumulator)) return fma(step, steps, origin);
    return round_as(accumulator,
                    origin + round_as(accumulator, step * round_as(accumulator, steps)));
}
