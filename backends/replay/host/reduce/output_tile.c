#include "backends/replay/host/reduce/output_tile.h"

void clear_slots(const OutputTile *tile, int64_t first, int64_t count) {
    const Value empty = empty_slot(tile->folding).first;
    const int64_t length = count * tile->width;
    for (int part = 0; part < tile->folding->rule.parts; part++) {
        Value *values = slot_part(tile, first, part);
        for (int64_t i = 0; i < length; i++)
            values[i] = empty;
    }
}

const Value *read_tile(const OutputTile *tile, Value *buffer, const char *data, int64_t position,
                       int64_t count) {
    const Elements *input = &tile->folding->input;
    const int64_t width = tile->width;
    data += tile->offset;
    if (width == 1) return read_elements(buffer, input, data, position, count);
    if (!tile->reads_across) {
        RunBuffer own;
        for (int64_t output = 0; output < width; output++) {
            const Value *x = read_elements(own.values, input, data + output * tile->output_stride,
                                           position, count);
            for (int64_t i = 0; i < count; i++)
                buffer[i * width + output] = x[i];
        }
        return buffer;
    }
    if (input->rank == 1 && (count == 1 || input->strides[0] == width * tile->output_stride))
        return read_run(buffer, data + position * input->strides[0], input->dtype,
                        tile->output_stride, count * width);
    for (int64_t i = 0; i < count; i++) {
        Value *to = buffer + i * width;
        const Value *x = read_run(to, data + element_offset(input, position + i), input->dtype,
                                  tile->output_stride, width);
        if (x != to) memcpy(to, x, (size_t)width * sizeof(Value));
    }
    return buffer;
}

typedef struct SlotPlanes {
    Value *first, *second, *count;
} SlotPlanes;

SPECIALISED SlotPlanes planes_at(const OutputTile *tile, int parts, int64_t slot) {
    return (SlotPlanes){slot_part(tile, slot, 0), slot_part(tile, slot, parts > 1),
                        slot_part(tile, slot, parts - 1)};
}

SPECIALISED Slot get(SlotPlanes planes, int parts, int64_t i) {
    return (Slot){planes.first[i], parts > 1 ? planes.second[i] : 0,
                  parts > 2 ? planes.count[i] : 0};
}

SPECIALISED void set(SlotPlanes planes, int parts, int64_t i, Slot slot) {
    planes.first[i] = slot.first;
    if (parts > 1) planes.second[i] = slot.second;
    if (parts > 2) planes.count[i] = slot.count;
}

/* The analyser cannot tell that a run is filled as far as it is read. */
// NOLINTBEGIN(clang-analyzer-core.CallAndMessage)
SPECIALISED void take_as(Step step, int parts, Manner manner, const OutputTile *tile, int64_t first,
                         int64_t round, const Value *x, const Value *dy, int64_t count) {
    const SlotPlanes planes = planes_at(tile, parts, first);
    const Value *centres = tile->centres;
    if (round == 1) {
        Slot slot = get(planes, parts, 0);
        for (int64_t i = 0; i < count; i++)
            slot = fold_step(step, manner, slot, x[i], dy[i], centres[0]);
        set(planes, parts, 0, slot);
        return;
    }
    for (; count > 0; count -= round, x += round, dy += round) {
        const int64_t length = min_i64(round, count);
        INDEPENDENT_ITERATIONS
        for (int64_t i = 0; i < length; i++)
            set(planes, parts, i,
                fold_step(step, manner, get(planes, parts, i), x[i], dy[i], centres[i]));
    }
}

SPECIALISED void take_in(Manner manner, Step step, const OutputTile *tile, int64_t first,
                         int64_t round, const Value *x, const Value *dy, int64_t count) {
#define CASE(name, parts)                                                                          \
    case STEP_##name: take_as(STEP_##name, parts, manner, tile, first, round, x, dy, count); break;
    switch (step) { FOLD_STEPS(CASE) }
#undef CASE
}

static const Manner usual = {.fused = true};

static bool is_usual(Manner manner) {
    return manner.fused && !manner.narrowing && !manner.accumulator;
}

void take_run(const OutputTile *tile, Step step, bool fused, int64_t first, int64_t slots,
              const Value *x, const Value *dy, int64_t count) {
    const Folding *folding = tile->folding;
    const Manner manner = manner_of(folding, fused);
    const int64_t round = slots * tile->width, length = count * tile->width;
    RunBuffer terms;
    if (folding->term != TERM_ITSELF) {
        for (int64_t i = 0; i < length; i++)
            terms.values[i] = term_of(folding->term, x[i], (Value)folding->power);
        x = terms.values;
    }
    if (is_usual(manner))
        take_in(usual, step, tile, first, round, x, dy, length);
    else if (step == STEP_PAIR && manner.narrowing == TN_BFLOAT16 && !manner.accumulator)
        take_as(STEP_PAIR, 2, (Manner){.narrowing = TN_BFLOAT16}, tile, first, round, x, dy,
                length);
    else
        take_in(manner, step, tile, first, round, x, dy, length);
}

// NOLINTEND(clang-analyzer-core.CallAndMessage)

/* Picks the element at `place` out of each of the imitated kernel's vector loads. */
static const Value *thin_out(Value *buffer, const Value *x, int64_t width, int64_t burst,
                             int64_t place, int64_t count) {
    if (width == 1) {
        for (int64_t i = 0; i < count; i++)
            buffer[i] = x[i * burst + place];
        return buffer;
    }
    for (int64_t i = 0; i < count; i++)
        memcpy(buffer + i * width, x + (i * burst + place) * width, (size_t)width * sizeof(Value));
    return buffer;
}

static void take_elements(const OutputTile *tile, Step step, const Deal *deal, int64_t first,
                          int64_t slots, int64_t position, int64_t count) {
    const Folding *folding = tile->folding;
    const bool fused = folding->fused && !deal->unfused;
    RunBuffer buffers[4];
    const Value *x = read_tile(tile, buffers[0].values, folding->input.data, position, count);
    const Value *dy = folding->gradient
                          ? read_tile(tile, buffers[1].values, folding->gradient, position, count)
                          : x;
    if (deal->burst == 1) {
        take_run(tile, step, fused, first, slots, x, dy, count);
        return;
    }
    for (int64_t place = 0; place < deal->burst; place++) {
        const int64_t taken = ceil_div(count - place, deal->burst);
        const Value *own = thin_out(buffers[2].values, x, tile->width, deal->burst, place, taken);
        take_run(tile, step, fused, first, slots, own,
                 dy == x ? own
                         : thin_out(buffers[3].values, dy, tile->width, deal->burst, place, taken),
                 taken);
    }
}

/* Follows the assignment for `slots` neighbouring slots, after its first `skipped`. */
static void follow_rounds(const OutputTile *tile, Step step, const Deal *deal, int64_t first,
                          int64_t slots, int64_t skipped) {
    const int64_t round = deal->slots * deal->burst;
    const bool joins_rounds = slots == deal->slots && deal->burst == 1;
    const int64_t span = joins_rounds ? round_down(RUN / tile->width, round) : slots * deal->burst;
    for (int64_t at = deal->begin + skipped * deal->burst; at < deal->end;
         at += joins_rounds ? span : round)
        take_elements(tile, step, deal, first, slots, at, min_i64(span, deal->end - at));
}

void follow_assignment(const OutputTile *tile, Step step, const Deal *deal, int64_t row_group,
                       int64_t from, int64_t to) {
    if (deal->begin == deal->end) return;
    const int64_t most = deal->slot_step > 1 ? 1 : RUN / (tile->width * deal->burst);
    const int64_t busy = min_i64(deal->slots, ceil_div(deal->end - deal->begin, deal->burst));
    const int64_t end = min_i64(busy, ceil_div(max_i64(to - deal->first_slot, 0), deal->slot_step));
    for (int64_t i = ceil_div(max_i64(from - deal->first_slot, 0), deal->slot_step); i < end;
         i += most)
        follow_rounds(tile, step, deal, row_group + deal->first_slot + i * deal->slot_step,
                      min_i64(most, end - i), i);
}

SPECIALISED void combine_as(Blend blend, int parts, Manner manner, const OutputTile *tile,
                            SlotRuns to, SlotRuns a, SlotRuns b, int64_t groups, int64_t length) {
    const SlotPlanes out = planes_at(tile, parts, to.first), left = planes_at(tile, parts, a.first),
                     right = planes_at(tile, parts, b.first);
    const int64_t width = tile->width;
    if (length * width == 1 && to.pitch == 1 && a.pitch == 2 && b.pitch == 2) {
        INDEPENDENT_ITERATIONS
        for (int64_t g = 0; g < groups; g++)
            set(out, parts, g,
                fold_blend(blend, manner, get(left, parts, 2 * g), get(right, parts, 2 * g)));
        return;
    }
    if (length * width == 1) {
        INDEPENDENT_ITERATIONS
        for (int64_t g = 0; g < groups; g++)
            set(out, parts, g * to.pitch,
                fold_blend(blend, manner, get(left, parts, g * a.pitch),
                           get(right, parts, g * b.pitch)));
        return;
    }
    for (int64_t g = 0; g < groups; g++) {
        INDEPENDENT_ITERATIONS
        for (int64_t i = 0; i < length * width; i++)
            set(out, parts, g * to.pitch * width + i,
                fold_blend(blend, manner, get(left, parts, g * a.pitch * width + i),
                           get(right, parts, g * b.pitch * width + i)));
    }
}

SPECIALISED void combine_in(Manner manner, Blend blend, const OutputTile *tile, SlotRuns to,
                            SlotRuns a, SlotRuns b, int64_t groups, int64_t length) {
#define CASE(name, parts)                                                                          \
    case BLEND_##name:                                                                             \
        combine_as(BLEND_##name, parts, manner, tile, to, a, b, groups, length);                   \
        break;
    switch (blend) { FOLD_BLENDS(CASE) }
#undef CASE
}

void combine_groups(const OutputTile *tile, Blend blend, SlotRuns to, SlotRuns a, SlotRuns b,
                    int64_t groups, int64_t length) {
    const Manner manner = manner_of(tile->folding, tile->folding->fused);
    if (is_usual(manner))
        combine_in(usual, blend, tile, to, a, b, groups, length);
    else
        combine_as(blend, tile->folding->rule.parts, manner, tile, to, a, b, groups, length);
}
