#include "backends/replay/host/reduce/output_tile.h"

void clear_slots(const OutputTile *tile, int64_t first, int64_t count) {
    const Value empty = empty_slot(tile->planned).first;
    const int64_t length = count * tile->width;
    for (int part = 0; part < tile->planned->reducer.parts; part++) {
        Value *values = slot_part(tile, first, part);
        for (int64_t i = 0; i < length; i++)
            values[i] = empty;
    }
}

const Value *read_tile(const OutputTile *tile, Value *buffer, const char *data, int64_t position,
                       int64_t count) {
    const Elements *input = &tile->planned->input;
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
SPECIALISED void take_as(Update update, int parts, SlotMode mode, const OutputTile *tile,
                         int64_t first, int64_t round, const Value *x, const Value *dy,
                         int64_t count) {
    const SlotPlanes planes = planes_at(tile, parts, first);
    const Value *centres = tile->centres;
    if (round == 1) {
        Slot slot = get(planes, parts, 0);
        for (int64_t i = 0; i < count; i++)
            slot = update_slot(update, mode, slot, x[i], dy[i], centres[0]);
        set(planes, parts, 0, slot);
        return;
    }
    for (; count > 0; count -= round, x += round, dy += round) {
        const int64_t length = min_i64(round, count);
        INDEPENDENT_ITERATIONS
        for (int64_t i = 0; i < length; i++)
            set(planes, parts, i,
                update_slot(update, mode, get(planes, parts, i), x[i], dy[i], centres[i]));
    }
}

SPECIALISED void take_in(SlotMode mode, Update update, const OutputTile *tile, int64_t first,
                         int64_t round, const Value *x, const Value *dy, int64_t count) {
#define CASE(name, parts)                                                                          \
    case UPDATE_##name:                                                                            \
        take_as(UPDATE_##name, parts, mode, tile, first, round, x, dy, count);                     \
        break;
    switch (update) { SLOT_UPDATES(CASE) }
#undef CASE
}

static const SlotMode usual = {.fused = true};

static bool is_usual(SlotMode mode) {
    return mode.fused && !mode.narrowing && !mode.accumulator;
}

void take_run(const OutputTile *tile, Update update, bool fused, int64_t first, int64_t slots,
              const Value *x, const Value *dy, int64_t count) {
    const PlannedReduction *planned = tile->planned;
    const SlotMode mode = slot_mode_of(planned, fused);
    const int64_t round = slots * tile->width, length = count * tile->width;
    RunBuffer terms;
    if (planned->term != TERM_ITSELF) {
        for (int64_t i = 0; i < length; i++)
            terms.values[i] = term_of(planned->term, x[i], (Value)planned->power);
        x = terms.values;
    }
    if (is_usual(mode))
        take_in(usual, update, tile, first, round, x, dy, length);
    else if (update == UPDATE_PAIR && mode.narrowing == TN_BFLOAT16 && !mode.accumulator)
        take_as(UPDATE_PAIR, 2, (SlotMode){.narrowing = TN_BFLOAT16}, tile, first, round, x, dy,
                length);
    else
        take_in(mode, update, tile, first, round, x, dy, length);
}

// NOLINTEND(clang-analyzer-core.CallAndMessage)

/* Picks the element at `place` out of each of the imitated kernel's vector loads. */
static const Value *thin_out(Value *buffer, const Value *x, int64_t width, int64_t vector_width,
                             int64_t place, int64_t count) {
    if (width == 1) {
        for (int64_t i = 0; i < count; i++)
            buffer[i] = x[i * vector_width + place];
        return buffer;
    }
    for (int64_t i = 0; i < count; i++)
        memcpy(buffer + i * width, x + (i * vector_width + place) * width,
               (size_t)width * sizeof(Value));
    return buffer;
}

static void take_elements(const OutputTile *tile, Update update, const Assignment *assignment,
                          int64_t first, int64_t slots, int64_t position, int64_t count) {
    const PlannedReduction *planned = tile->planned;
    const bool fused = planned->fused && !assignment->unfused;
    RunBuffer buffers[4];
    const Value *x = read_tile(tile, buffers[0].values, planned->input.data, position, count);
    const Value *dy = planned->gradient
                          ? read_tile(tile, buffers[1].values, planned->gradient, position, count)
                          : x;
    if (assignment->vector_width == 1) {
        take_run(tile, update, fused, first, slots, x, dy, count);
        return;
    }
    for (int64_t place = 0; place < assignment->vector_width; place++) {
        const int64_t taken = ceil_div(count - place, assignment->vector_width);
        const Value *own =
            thin_out(buffers[2].values, x, tile->width, assignment->vector_width, place, taken);
        take_run(tile, update, fused, first, slots, own,
                 dy == x ? own
                         : thin_out(buffers[3].values, dy, tile->width, assignment->vector_width,
                                    place, taken),
                 taken);
    }
}

/* Follows the assignment for `slots` neighbouring slots, after its first `skipped`. */
static void follow_rounds(const OutputTile *tile, Update update, const Assignment *assignment,
                          int64_t first, int64_t slots, int64_t skipped) {
    const int64_t round = assignment->slots * assignment->vector_width;
    const bool joins_rounds = slots == assignment->slots && assignment->vector_width == 1;
    const int64_t span =
        joins_rounds ? round_down(RUN / tile->width, round) : slots * assignment->vector_width;
    for (int64_t at = assignment->begin + skipped * assignment->vector_width; at < assignment->end;
         at += joins_rounds ? span : round)
        take_elements(tile, update, assignment, first, slots, at,
                      min_i64(span, assignment->end - at));
}

void follow_assignment(const OutputTile *tile, Update update, const Assignment *assignment,
                       int64_t row_group, int64_t from, int64_t to) {
    if (assignment->begin == assignment->end) return;
    const int64_t most =
        assignment->slot_step > 1 ? 1 : RUN / (tile->width * assignment->vector_width);
    const int64_t busy = min_i64(
        assignment->slots, ceil_div(assignment->end - assignment->begin, assignment->vector_width));
    const int64_t end =
        min_i64(busy, ceil_div(max_i64(to - assignment->first_slot, 0), assignment->slot_step));
    for (int64_t i = ceil_div(max_i64(from - assignment->first_slot, 0), assignment->slot_step);
         i < end; i += most)
        follow_rounds(tile, update, assignment,
                      row_group + assignment->first_slot + i * assignment->slot_step,
                      min_i64(most, end - i), i);
}

SPECIALISED void combine_as(Combine combine, int parts, SlotMode mode, const OutputTile *tile,
                            SlotRuns to, SlotRuns a, SlotRuns b, int64_t groups, int64_t length) {
    const SlotPlanes out = planes_at(tile, parts, to.first), left = planes_at(tile, parts, a.first),
                     right = planes_at(tile, parts, b.first);
    const int64_t width = tile->width;
    if (length * width == 1 && to.pitch == 1 && a.pitch == 2 && b.pitch == 2) {
        INDEPENDENT_ITERATIONS
        for (int64_t g = 0; g < groups; g++)
            set(out, parts, g,
                combine_slots(combine, mode, get(left, parts, 2 * g), get(right, parts, 2 * g)));
        return;
    }
    if (length * width == 1) {
        INDEPENDENT_ITERATIONS
        for (int64_t g = 0; g < groups; g++)
            set(out, parts, g * to.pitch,
                combine_slots(combine, mode, get(left, parts, g * a.pitch),
                              get(right, parts, g * b.pitch)));
        return;
    }
    for (int64_t g = 0; g < groups; g++) {
        INDEPENDENT_ITERATIONS
        for (int64_t i = 0; i < length * width; i++)
            set(out, parts, g * to.pitch * width + i,
                combine_slots(combine, mode, get(left, parts, g * a.pitch * width + i),
                              get(right, parts, g * b.pitch * width + i)));
    }
}

SPECIALISED void combine_in(SlotMode mode, Combine combine, const OutputTile *tile, SlotRuns to,
                            SlotRuns a, SlotRuns b, int64_t groups, int64_t length) {
#define CASE(name, parts)                                                                          \
    case COMBINE_##name:                                                                           \
        combine_as(COMBINE_##name, parts, mode, tile, to, a, b, groups, length);                   \
        break;
    switch (combine) { SLOT_COMBINES(CASE) }
#undef CASE
}

void combine_groups(const OutputTile *tile, Combine combine, SlotRuns to, SlotRuns a, SlotRuns b,
                    int64_t groups, int64_t length) {
    const SlotMode mode = slot_mode_of(tile->planned, tile->planned->fused);
    if (is_usual(mode))
        combine_in(usual, combine, tile, to, a, b, groups, length);
    else
        combine_as(combine, tile->planned->reducer.parts, mode, tile, to, a, b, groups, length);
}
