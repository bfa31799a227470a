/* The formulas that update and combine slots, for every executor. */
#pragma once

#include "backends/replay/planned_reduction.h"
#include "ops/reduce/formulas.h"

#if defined(VALUE_FLOAT32) && !defined(__CUDACC__)
#include "backends/replay/special_unit.h"
#define approximate_reciprocal special_reciprocal
#else
#define approximate_reciprocal(x) (1 / (x))
#endif

/* A slot holds one sum, or two sums, or a mean with its squared deviations and their count. */
typedef struct Slot {
    Value first, second, count;
} Slot;

/* The roundings within a slot. Kernels specialise their loops for the common modes. */
typedef struct SlotMode {
    bool fused;
    tn_dtype narrowing, accumulator; /* TN_NO_DTYPE where they are no narrower than a Value */
} SlotMode;

FORMULA SlotMode slot_mode_of(const PlannedReduction *planned, bool fused) {
    const SlotMode mode = {
        fused, planned->narrowing == VALUE_DTYPE ? TN_NO_DTYPE : planned->narrowing,
        is_16_bit_float(planned->accumulator) ? planned->accumulator : TN_NO_DTYPE};
    return mode;
}

FORMULA Slot empty_slot(const PlannedReduction *planned) {
    const Slot slot = {(Value)(planned->reducer.update == UPDATE_PRODUCT), 0, 0};
    return slot;
}

FORMULA Slot kept(SlotMode mode, Value first, Value second, Value count) {
    const Slot slot = {round_as(mode.accumulator, first), round_as(mode.accumulator, second),
                       count};
    return slot;
}

FORMULA Value add_product(SlotMode mode, Value a, Value b, Value sum) {
    return mode.narrowing ? sum + round_as(mode.narrowing, a * b)
                          : multiply_add(mode.fused, a, b, sum);
}

FORMULA Slot welford_update(Update update, SlotMode mode, Slot slot, Value x) {
    const Value count = slot.count + 1, delta = x - slot.first;
    const Value mean =
        update == UPDATE_WELFORD || update == UPDATE_WELFORD_UNFUSED
            ? slot.first + delta / count
            : multiply_add(mode.fused, delta,
                           update == UPDATE_WELFORD_APPROXIMATE ? approximate_reciprocal(count)
                                                                : 1 / count,
                           slot.first);
    const bool fused =
        mode.fused && update != UPDATE_WELFORD_HALF_FUSED && update != UPDATE_WELFORD_UNFUSED;
    return kept(mode, mean, multiply_add(fused, delta, x - mean, slot.second), count);
}

/* The running means of dy and of dy * deviation. */
FORMULA Slot pair_means_update(SlotMode mode, Slot slot, Value dy, Value deviation) {
    const Value count = slot.count + 1, share = 1 / count;
    const Value excess = multiply_add(mode.fused, dy, deviation, -slot.second);
    return kept(mode, multiply_add(mode.fused, dy - slot.first, share, slot.first),
                multiply_add(mode.fused, excess, share, slot.second), count);
}

FORMULA Slot update_slot(Update update, SlotMode mode, Slot slot, Value x, Value dy, Value centre) {
    const Value deviation =
        mode.narrowing == TN_FLOAT32 ? round_as(TN_FLOAT32, x - centre) : x - centre;
    switch (update) {
    case UPDATE_SUM: return kept(mode, slot.first + x, 0, 0);
    case UPDATE_PRODUCT: return kept(mode, slot.first * x, 0, 0);
    case UPDATE_SQUARES:
        return kept(mode, add_product(mode, deviation, deviation, slot.first), 0, 0);
    case UPDATE_PAIR:
        return kept(mode, slot.first + dy, add_product(mode, dy, deviation, slot.second), 0);
    case UPDATE_PAIR_MEANS: return pair_means_update(mode, slot, dy, deviation);
    case UPDATE_WELFORD:
    case UPDATE_WELFORD_UNFUSED:
    case UPDATE_WELFORD_RECIPROCAL:
    case UPDATE_WELFORD_HALF_FUSED:
    case UPDATE_WELFORD_APPROXIMATE: break;
    }
    return welford_update(update, mode, slot, x);
}

/* Updates a slot with the element that lies `offset` bytes into the input. */
FORMULA Slot take_element(const PlannedReduction *planned, SlotMode mode, Slot slot, int64_t offset,
                          Value centre) {
    const tn_dtype dtype = planned->input.dtype;
    const Value x = term_of(planned->term, load_value(planned->input.data + offset, dtype),
                            (Value)planned->power);
    const Value dy = planned->gradient ? load_value(planned->gradient + offset, dtype) : x;
    return update_slot(planned->reducer.update, mode, slot, x, dy, centre);
}

/* Chan, Golub and LeVeque's formula, as in WelfordOps::combine in ATen's native/SharedReduceOps.h.
 */
FORMULA Slot combine_chan(SlotMode mode, Slot a, Slot b) {
    const Value count = a.count + b.count, share = b.count / count, delta = b.first - a.first;
    const Value mean = multiply_add(mode.fused, delta, share, a.first);
    const Value squares =
        multiply_add(mode.fused, delta * delta * a.count, share, a.second + b.second);
    return kept(mode,
                a.count == 0   ? b.first
                : b.count == 0 ? a.first
                               : mean,
                a.count == 0   ? b.second
                : b.count == 0 ? a.second
                               : squares,
                count);
}

/* welford_merge_element, in ATen's native/cuda/Normalization.cuh, takes a weighted mean of the
 * means. So even an empty slot can change the last bit. */
FORMULA Slot combine_weighted(Combine combine, SlotMode mode, Slot a, Slot b) {
    const Value count = a.count + b.count, inverse = 1 / (count > 1 ? count : 1),
                delta = a.first - b.first;
    const Value total = combine == COMBINE_OWN_COLUMNS
                            ? multiply_add(mode.fused, b.first, b.count, a.first * a.count)
                            : multiply_add(mode.fused, a.first, a.count, b.first * b.count);
    const Value spread = combine == COMBINE_PLANES ? delta * delta * a.count * b.count
                                                   : delta * delta * b.count * a.count;
    return kept(mode, total * inverse,
                a.second + multiply_add(mode.fused, spread, inverse, b.second), count);
}

/* cuWelfordCombine, in ATen's native/cuda/layer_norm_kernel.cu. */
FORMULA Slot combine_shares(SlotMode mode, Slot a, Slot b) {
    const Value count = a.count + b.count, inverse = 1 / count, delta = a.first - b.first;
    const Value mean =
        multiply_add(mode.fused, b.count * inverse, b.first, a.count * inverse * a.first);
    const Value squares =
        multiply_add(mode.fused, delta * delta * b.count, a.count * inverse, a.second + b.second);
    return kept(mode, count > 0 ? mean : 0, count > 0 ? squares : 0, count);
}

/* AddMomentsVec for whole vectors, and AddMoments for their lanes, in ATen's
 * native/cpu/moments_utils.h. */
FORMULA Slot combine_on_cpu(Combine combine, SlotMode mode, Slot a, Slot b) {
    const Value count = a.count + b.count, share = count == 0 ? 0 : b.count / count,
                delta = b.first - a.first;
    if (combine == COMBINE_VECTORS)
        return kept(mode, a.first + share * delta,
                    multiply_add(mode.fused, delta * a.count, share * delta, a.second + b.second),
                    count);
    return kept(mode, multiply_add(mode.fused, share, delta, a.first),
                a.second + multiply_add(mode.fused, delta * delta * share, a.count, b.second),
                count);
}

FORMULA Slot combine_slots(Combine combine, SlotMode mode, Slot a, Slot b) {
    switch (combine) {
    case COMBINE_SUM: return kept(mode, a.first + b.first, 0, 0);
    case COMBINE_PRODUCT: return kept(mode, a.first * b.first, 0, 0);
    case COMBINE_PAIR:
        return kept(mode, a.first + round_as(mode.narrowing, b.first),
                    a.second + round_as(mode.narrowing, b.second), 0);
    case COMBINE_CHAN: return combine_chan(mode, a, b);
    case COMBINE_SHARES: return combine_shares(mode, a, b);
    case COMBINE_VECTORS:
    case COMBINE_LANES: return combine_on_cpu(combine, mode, a, b);
    case COMBINE_PLANES:
    case COMBINE_COLUMNS:
    case COMBINE_OWN_COLUMNS: break;
    }
    return combine_weighted(combine, mode, a, b);
}
