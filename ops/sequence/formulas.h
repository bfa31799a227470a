/* A sequence's elements, for every backend. Each depends on its position alone. */
#pragma once

#include "functions/log.h"
#include "ops/sequence/philox.h"
#include "ops/sequence/problem.h"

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
    const RandomBits bits = philox(sequence->seed, (uint64_t)position, 0);
    const uint64_t first = joined_words(bits.words[0], bits.words[1]),
                   second = joined_words(bits.words[2], bits.words[3]);
    if (sequence->series == SERIES_UNIFORM) return unit_fraction(first);
    return sqrt(-2 * portable_log(1 - unit_fraction(first))) *
           cos_of_turns(unit_fraction(second)); /* Box and Muller */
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
