#include "backends/cpu/conv/padding.h"

#include "ops/value.h"
#include "runtime/interrupt.h"

static bool is_in_padding(const Conv *conv, int axis, int64_t output, int64_t tap) {
    const int64_t input = window_input(&conv->windows[axis], output, tap);
    return input < 0 || input >= axis_size(&conv->input, axis);
}

bool reads_padding(const Conv *conv) {
    bool reads = false;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        reads |= is_in_padding(conv, axis, 0, 0) ||
                 is_in_padding(conv, axis, axis_size(&conv->output, axis) - 1,
                               conv->windows[axis].size - 1);
    return reads && conv->pass == CONV_OUTPUT;
}

static bool is_finite_tap(const Conv *conv, int64_t filter, int64_t tap) {
    for (int64_t channel = 0; channel < conv->weight.channels; channel++)
        if (!isfinite(
                load_value(voxel_address(&conv->weight, conv->dtype, filter, channel, 0, 0, tap),
                           conv->dtype)))
            return false;
    return true;
}

static void add_nans_of_tap(const Conv *conv, int64_t filter, int64_t tap) {
    const FeatureMap *output = &conv->output, *weight = &conv->weight;
    const int64_t tap_row = tap / weight->width;
    for (int64_t row = 0; row < output->depth * output->height; row++) {
        const bool is_outside =
            is_in_padding(conv, AXIS_Z, row / output->height, tap_row / weight->height) ||
            is_in_padding(conv, AXIS_Y, row % output->height, tap_row % weight->height);
        for (int64_t x = 0; x < output->width; x++) {
            if (!is_outside && !is_in_padding(conv, AXIS_X, x, tap % weight->width)) continue;
            for (int64_t n = 0; n < output->batch; n++)
                store_value(voxel_address(output, conv->dtype, n, filter, 0, row, x), conv->dtype,
                            (Value)NAN);
        }
    }
}

void add_padding_nans(const Conv *conv) {
    for (int64_t filter = 0; filter < conv->weight.batch && !poll_interrupt(); filter++)
        for (int64_t tap = 0; tap < spatial_size(&conv->weight); tap++)
            if (!is_finite_tap(conv, filter, tap)) add_nans_of_tap(conv, filter, tap);
}
