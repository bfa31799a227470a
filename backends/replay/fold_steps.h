/* A fold's formulas, for every executor. */
#pragma once

#include "backends/replay/fold.h"
#include "ops/reduce/steps.h"

#if defined(VALUE_FLOAT32) && !defined(__CUDACC__)
#include "backends/replay/special_unit.h"
#define approximate_reciprocal special_reciprocal
#else
#define approximate_reciprocal(x) (1 / (x))
#endif

/* A sum; two sums; or a mean, the squared deviations from it and their count. */
typedef struct Slot {
    Value first, second, count;
} Slot;

/* What kernels specialise their loops by. */
typedef struct Manner {
    bool fused;
    tn_dtype narrowing, accumulator; /* TN_NO_DTYPE where they are no narrower than a Value */
} Manner;

FORMULA Manner manner_of(const Folding *folding, bool fused) {
    const Manner manner = {
        fused, folding->narrowing == VALUE_DTYPE ? TN_NO_DTYPE : folding->narrowing,
        is_16_bit_float(folding->accumulator) ? folding->accumulator : TN_NO_DTYPE};
    return manner;
}

FORMULA Slot empty_slot(const Folding *folding) {
    const Slot slot = {(Value)(folding->rule.step == STEP_PRODUCT), 0, 0};
    return slot;
}

FORMULA Slot kept(Manner manner, Value first, Value second, Value count) {
    const Slot slot = {round_as(manner.accumulator, first), round_as(manner.accumulator, second),
                       count};
    return slot;
}

FORMULA Value add_product(Manner manner, Value a, Value b, Value sum) {
    return manner.narrowing ? sum + round_as(manner.narrowing, a * b)
                            : multiply_add(manner.fused, a, b, sum);
}

FORMULA Slot welford_step(Step step, Manner manner, Slot slot, Value x) {
    const Value count = slot.count + 1, delta = x - slot.first;
    const Value mean =
        step == STEP_WELFORD || step == STEP_WELFORD_UNFUSED
            ? slot.first + delta / count
            : multiply_add(manner.fused, delta,
                           step == STEP_WELFORD_APPROXIMATE ? approximate_reciprocal(count)
                                                            : 1 / count,
                           slot.first);
    const bool fused =
        manner.fused && step != STEP_WELFORD_HALF_FUSED && step != STEP_WELFORD_UNFUSED;
    return kept(manner, mean, multiply_add(fused, delta, x - mean, slot.second), count);
}

FORMULA Slot fold_step(Step step, Manner manner, Slot slot, Value x, Value dy, Value centre) {
    const Value deviation =
        manner.narrowing == TN_FLOAT32 ? round_as(TN_FLOAT32, x - centre) : x - centre;
    switch (step) {
    case STEP_SUM: return kept(manner, slot.first + x, 0, 0);
    case STEP_PRODUCT: return kept(manner, slot.first * x, 0, 0);
    case STEP_SQUARES:
        return kept(manner, add_product(manner, deviation, deviation, slot.first), 0, 0);
    case STEP_PAIR:
        return kept(manner, slot.first + dy, add_product(manner, dy, deviation, slot.second), 0);
    default: return welford_step(step, manner, slot, x);
    }
}

/* The same, for the element that lies `offset` bytes into the input. */
FORMULA Slot take_element(const Folding *folding, Manner manner, Slot slot, int64_t offset,
                          Value centre) {
    const tn_dtype dtype = folding->input.dtype;
    const Value x = term_of(folding->term, load_value(folding->input.data + offset, dtype),
                            (Value)folding->power);
    const Value dy = folding->gradient ? load_value(folding->gradient + offset, dtype) : x;
    return fold_step(folding->rule.step, manner, slot, x, dy, centre);
}

/* Chan, Golub and LeVeque's merge, as var has it. */
FORMULA Slot blend_chan(Manner manner, Slot a, Slot b) {
    const Value count = a.count + b.count, share = b.count / count, delta = b.first - a.first;
    const Value mean = multiply_add(manner.fused, delta, share, a.first);
    const Value squares =
        multiply_add(manner.fused, delta * delta * a.count, share, a.second + b.second);
    return kept(manner,
                a.count == 0   ? b.first
                : b.count == 0 ? a.first
                               : mean,
                a.count == 0   ? b.second
                : b.count == 0 ? a.second
                               : squares,
                count);
}

/* The GPU's batch norm weighs the means. Even an empty slot can change the last bit. */
FORMULA Slot blend_weighted(Blend blend, Manner manner, Slot a, Slot b) {
    const Value count = a.count + b.count, inverse = 1 / (count > 1 ? count : 1),
                delta = a.first - b.first;
    const Value total = blend == BLEND_OWN_COLUMNS
                            ? multiply_add(manner.fused, b.first, b.count, a.first * a.count)
                            : multiply_add(manner.fused, a.first, a.count, b.first * b.count);
    const Value spread = blend == BLEND_PLANES ? delta * delta * a.count * b.count
                                               : delta * delta * b.count * a.count;
    return kept(manner, total * inverse,
                a.second + multiply_add(manner.fused, spread, inverse, b.second), count);
}

/* The GPU's layer norm. */
FORMULA Slot blend_shares(Manner manner, Slot a, Slot b) {
    const Value count = a.count + b.count, inverse = 1 / count, delta = a.first - b.first;
    const Value mean =
        multiply_add(manner.fused, b.count * inverse, b.first, a.count * inverse * a.first);
    const Value squares =
        multiply_add(manner.fused, delta * delta * b.count, a.count * inverse, a.second + b.second);
    return kept(manner, count > 0 ? mean : 0, count > 0 ? squares : 0, count);
}

/* The CPU's layer norm: of whole vectors, and at the end of their lanes. */
FORMULA Slot blend_on_cpu(Blend blend, Manner manner, Slot a, Slot b) {
    const Value count = a.count + b.count, share = count == 0 ? 0 : b.count / count,
                delta = b.first - a.first;
    if (blend == BLEND_VECTORS)
        return kept(manner, a.first + share * delta,
                    multiply_add(manner.fused, delta * a.count, share * delta, a.second + b.second),
                    count);
    return kept(manner, multiply_add(manner.fused, share, delta, a.first),
                a.second + multiply_add(manner.fused, delta * delta * share, a.count, b.second),
                count);
}

FORMULA Slot fold_blend(Blend blend, Manner manner, Slot a, Slot b) {
    switch (blend) {
    case BLEND_SUM: return kept(manner, a.first + b.first, 0, 0);
    case BLEND_PRODUCT: return kept(manner, a.first * b.first, 0, 0);
    case BLEND_PAIR:
        return kept(manner, a.first + round_as(manner.narrowing, b.first),
                    a.second + round_as(manner.narrowing, b.second), 0);
    case BLEND_CHAN: return blend_chan(manner, a, b);
    case BLEND_SHARES: return blend_shares(manner, a, b);
    case BLEND_VECTORS:
    case BLEND_LANES: return blend_on_cpu(blend, manner, a, b);
    default: return blend_weighted(blend, manner, a, b);
    }
}
