#include "backends/cpu/conv/tiles.h"

#include <string.h>

enum { X = TILE_X, Y = TILE_Y, Z = TILE_Z };

/* How many of 0, step, 2 * step and so on lie below `limit`. */
static int64_t steps_below(int64_t limit, int64_t step) {
    return limit <= 0 ? 0 : step == 1 ? limit : ceil_div(limit, step);
}

static int64_t common_divisor(int64_t a, int64_t b) {
    return b == 0 ? a : common_divisor(b, a % b);
}

/* `whole` has all the taps that its positions would have in an endless source. This cuts it
 * wherever one of them enters or leaves the real one. */
static void add_spans(Axis *axis, Span whole) {
    const bool descends = axis->source_per_tap < 0;
    const int64_t gap = descends ? -axis->source_per_tap : axis->source_per_tap,
                  step = axis->source_per_position;
    int64_t lowest = whole.source - (descends ? (whole.taps - 1) * gap : 0);
    for (int64_t done = 0, count; done < whole.positions; done += count, lowest += count * step) {
        /* Counted from the lowest source up, the taps from `begin` to `end` are inside. */
        const int64_t begin = min_i64(steps_below(-lowest, gap), whole.taps),
                      end = min_i64(steps_below(axis->source_size - lowest, gap), whole.taps);
        count = whole.positions - done;
        if (begin > 0) count = min_i64(count, steps_below(-lowest - (begin - 1) * gap, step));
        if (end > 0)
            count = min_i64(count, steps_below(axis->source_size - lowest - (end - 1) * gap, step));
        axis->spans[axis->span_count++] =
            (Span){whole.position + done * axis->position_step, count,
                   whole.tap + (descends ? whole.taps - end : begin) * axis->tap_step, end - begin,
                   lowest + (descends ? end - 1 : begin) * gap};
    }
}

static void find_forward_spans(Axis *axis) {
    const Window *window = &axis->window;
    axis->position_step = axis->tap_step = 1;
    axis->source_per_position = window->stride;
    axis->source_per_tap = window->dilation;
    add_spans(axis, (Span){0, axis->size, 0, window->size, -window->padding});
}

/* Positions that lie a stride apart share their taps. */
static void find_backward_spans(Axis *axis) {
    const Window *window = &axis->window;
    const int64_t stride = window->stride, divisor = common_divisor(stride, window->dilation);
    axis->position_step = stride;
    axis->tap_step = stride / divisor;
    axis->source_per_position = 1;
    axis->source_per_tap = -window->dilation / divisor;
    for (int64_t phase = 0; phase < min_i64(stride, axis->size); phase++) {
        int64_t tap = 0, scaled = phase + window->padding;
        for (; tap < window->size && scaled % stride != 0; tap++)
            scaled -= window->dilation;
        add_spans(axis, (Span){phase, steps_below(axis->size - phase, stride), tap,
                               steps_below(window->size - tap, axis->tap_step), scaled / stride});
    }
}

tn_status start_tiling(Launch *launch, Tiling *tiling, const Conv *conv) {
    const FeatureMap *source = conv_source(conv), *target = conv_target(conv);
    *tiling = (Tiling){.backward = conv->pass == CONV_INPUT_GRADIENT};
    int64_t most_spans = 0;
    for (int i = 0; i < TILE_AXES; i++) {
        Axis *axis = &tiling->axes[i];
        *axis = i == 0 ? (Axis){unit_window(), target->batch, .source_size = source->batch}
                       : (Axis){conv->windows[i - 1], axis_size(target, i - 1),
                                .source_size = axis_size(source, i - 1)};
        /* Each phase starts a span, and so does each tap that enters or leaves the source. */
        most_spans += min_i64(axis->size, axis->window.stride + 2 * axis->window.size);
    }
    void *memory;
    TRY(launch->scratch(launch, &memory, most_spans * (int64_t)sizeof(Span)));
    Span *spans = memory;
    for (Axis *axis = tiling->axes; axis < tiling->axes + TILE_AXES; spans += axis++->span_count) {
        axis->spans = spans;
        (tiling->backward ? find_backward_spans : find_forward_spans)(axis);
    }
    cut_tiles(tiling, target->batch * spatial_size(target));
    return TN_OK;
}

void pad_rows(Tiling *tiling) {
    Axis *axis = &tiling->axes[X];
    tiling->row_padding = axis->window.padding;
    axis->window.padding = 0;
    axis->source_size = window_input(&axis->window, axis->size - 1, axis->window.size - 1) + 1;
    axis->span_count = 0;
    find_forward_spans(axis);
}

void cut_tiles(Tiling *tiling, int64_t positions) {
    tiling->count = tiling->most_positions = tiling->most_sources = 1;
    for (int i = X; i >= 0; i--) {
        Axis *axis = &tiling->axes[i];
        const int64_t longest = tiling->count > 1 ? 1 : positions / tiling->most_positions,
                      length = ceil_div(axis->size, ceil_div(axis->size, max_i64(longest, 1))),
                      stride = axis->window.stride, reach = window_reach(&axis->window);
        axis->tile_length = length;
        tiling->count *= ceil_div(axis->size, length);
        tiling->most_positions *= length;
        tiling->most_sources *=
            min_i64(axis->source_size, tiling->backward ? ceil_div(length - 1 + reach, stride)
                                                        : (length - 1) * stride + reach);
    }
}

static int64_t most_regions(const Tiling *tiling) {
    int64_t count = 1;
    for (int i = 0; i < TILE_AXES; i++)
        count *= min_i64(tiling->axes[i].span_count, tiling->axes[i].tile_length);
    return count;
}

int64_t tile_bytes(const Tiling *tiling) {
    return most_regions(tiling) * (int64_t)sizeof(Region) +
           2 * tiling->most_positions * (int64_t)sizeof(int64_t);
}

/* The sources that some positions reach. */
static Range sources_of(const Axis *axis, bool backward, int64_t first, int64_t count) {
    const Window *window = &axis->window;
    const int64_t last = first + count - 1, overhang = window_reach(window) - 1;
    const int64_t begin = backward ? steps_below(first + window->padding - overhang, window->stride)
                                   : window_input(window, first, 0),
                  end = backward ? steps_below(last + window->padding + 1, window->stride)
                                 : window_input(window, last, 0) + overhang + 1;
    const int64_t inside = clamp_i64(begin, 0, axis->source_size);
    return (Range){inside, clamp_i64(end, inside, axis->source_size) - inside};
}

/* Walks over the spans of each axis that meet a tile. Their combinations are its regions. */
typedef struct RegionWalk {
    const Tiling *tiling;
    Tile *tile;
    Box target;
    int64_t *sources, *targets; /* where the next position goes */
    const Span *spans[TILE_AXES];
    Span parts[TILE_AXES]; /* of those spans, counted from the corners of the two boxes */
} RegionWalk;

static void add_positions(RegionWalk *walk, int i, int64_t source, int64_t target) {
    const Axis *axis = &walk->tiling->axes[i];
    const Span *part = &walk->parts[i];
    const int64_t count = part->positions, target_step = axis->position_step,
                  source_step = axis->source_per_position * walk->tile->source_strides[i];
    source += part->source * walk->tile->source_strides[i];
    target = target * walk->target.length[i] + part->position;
    if (i < X) {
        for (int64_t p = 0; p < count; p++)
            add_positions(walk, i + 1, source + p * source_step, target + p * target_step);
        return;
    }
    int64_t *restrict sources = walk->sources, *restrict targets = walk->targets;
    for (int64_t p = 0; p < count; p++) {
        sources[p] = source + p * source_step;
        targets[p] = target + p * target_step;
    }
    walk->sources += count;
    walk->targets += count;
}

static void add_regions(RegionWalk *walk, int i) {
    if (i == TILE_AXES) {
        Region *region = &walk->tile->regions[walk->tile->region_count++];
        *region = (Region){.sources = walk->sources, .targets = walk->targets};
        memcpy(region->spans, walk->spans, sizeof walk->spans);
        add_positions(walk, 0, 0, 0);
        region->count = walk->sources - region->sources;
        return;
    }
    const Axis *axis = &walk->tiling->axes[i];
    for (const Span *span = axis->spans; span < axis->spans + axis->span_count; span++) {
        const int64_t position = span->position - walk->target.begin[i], step = axis->position_step,
                      begin = steps_below(-position, step),
                      end = min_i64(steps_below(walk->target.length[i] - position, step),
                                    span->positions);
        if (begin >= end) continue;
        walk->spans[i] = span;
        walk->parts[i] = (Span){position + begin * step, end - begin,
                                .source = span->source + begin * axis->source_per_position -
                                          walk->tile->source.begin[i]};
        add_regions(walk, i + 1);
    }
}

Tile find_tile(void *memory, const Tiling *tiling, int64_t index, bool in_place) {
    Tile tile = {.positions = 1, .regions = memory};
    int64_t *lists = (int64_t *)(tile.regions + most_regions(tiling));
    RegionWalk walk = {tiling, &tile, .sources = lists, .targets = lists + tiling->most_positions};
    for (int64_t i = X, source_stride = 1, target_stride = 1; i >= 0; i--) {
        const Axis *axis = &tiling->axes[i];
        const int64_t tiles = ceil_div(axis->size, axis->tile_length),
                      begin = index % tiles * axis->tile_length,
                      length = min_i64(axis->tile_length, axis->size - begin);
        const Range sources = in_place ? (Range){0, axis->source_size}
                                       : sources_of(axis, tiling->backward, begin, length);
        walk.target.begin[i] = begin;
        walk.target.length[i] = length;
        tile.source.begin[i] = sources.first;
        tile.source.length[i] = sources.count;
        tile.source_strides[i] = source_stride;
        tile.first_position += begin * target_stride;
        tile.positions *= length;
        source_stride *= sources.count;
        target_stride *= axis->size;
        index /= tiles;
    }
    add_regions(&walk, 0);
    tile.source.begin[X] -= tiling->row_padding;
    return tile;
}

int64_t list_taps(Tap *taps, const Tiling *tiling, const Tile *tile, const Region *region,
                  Range range, Tap unit) {
    const Axis *axes = tiling->axes;
    const Span *const *spans = region->spans;
    int64_t steps[TILE_AXES], count = 0;
    for (int i = Z; i <= X; i++)
        steps[i] = axes[i].source_per_tap * tile->source_strides[i] * unit.source;
    for (int64_t z = 0; z < spans[Z]->taps; z++) {
        for (int64_t y = 0; y < spans[Y]->taps; y++) {
            const int64_t row = (spans[Z]->tap + z * axes[Z].tap_step) * axes[Y].window.size +
                                spans[Y]->tap + y * axes[Y].tap_step,
                          first = row * axes[X].window.size + spans[X]->tap - range.first,
                          step = axes[X].tap_step,
                          end = min_i64(steps_below(range.count - first, step), spans[X]->taps);
            for (int64_t x = steps_below(-first, step); x < end; x++)
                taps[count++] = (Tap){z * steps[Z] + y * steps[Y] + x * steps[X],
                                      (first + x * step) * unit.weight};
        }
    }
    return count;
}
