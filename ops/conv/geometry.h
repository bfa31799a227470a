/* From tensors and lists to images and windows. */
#pragma once

#include "dispatch/op.h"
#include "ops/conv/image.h"

/* Of [batch, channels, height, width], or [channels, height, width] as a batch of one. */
Image image_of(const View *view);
tn_status require_image(const View *view, const char *name);
/* The shape that `like` has with other channels, height and width. */
Shape image_shape(const View *like, int64_t channels, int64_t height, int64_t width);

/* Reads a number for height and one for width, no less than `least`. An empty list gives
 * `fallback`. */
tn_status read_pair(int64_t pair[2], tn_ints list, const char *name, int64_t least,
                    const int64_t fallback[2]);

typedef struct WindowLists {
    tn_ints size, stride, padding, dilation;
    bool stride_defaults_to_size;
} WindowLists;

tn_status read_windows(Window windows[2], WindowLists lists);

/* How many windows fit along each axis of `input`; with `ceil_mode`, a last, partial one too. */
tn_status count_windows(int64_t counts[2], const Window windows[2], const View *input,
                        bool ceil_mode);
