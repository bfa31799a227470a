/* Images and the windows that slide over them: what convolution and pooling kernels share. */
#pragma once

#include "runtime/dtype.h"

/* A weight is an image too, with an output channel for each batch entry. */
typedef struct Image {
    char *data;
    int64_t batch, channels, height, width;
    int64_t batch_stride, channel_stride, row_stride, column_stride; /* in elements */
} Image;

typedef struct Pixel {
    int64_t image, channel, y, x;
} Pixel;

/* Tap t of output o's window reads input o * stride + t * dilation - padding. */
typedef struct Window {
    int64_t size, stride, padding, dilation;
} Window;

FORMULA int64_t window_input(const Window *window, int64_t output, int64_t tap) {
    return output * window->stride + tap * window->dilation - window->padding;
}

FORMULA int64_t image_numel(const Image *image) {
    return image->batch * image->channels * image->height * image->width;
}

FORMULA char *pixel_address(const Image *image, tn_dtype dtype, int64_t n, int64_t c, int64_t y,
                            int64_t x) {
    return image->data + (n * image->batch_stride + c * image->channel_stride +
                          y * image->row_stride + x * image->column_stride) *
                             dtype_size(dtype);
}

/* The pixel at a position in a dense image's memory. */
FORMULA Pixel pixel_at(const Image *image, bool channels_last, int64_t position) {
    const int64_t plane = image->height * image->width,
                  in_image = position % (plane * image->channels);
    const int64_t in_plane = channels_last ? in_image / image->channels : in_image % plane;
    const Pixel pixel = {position / (plane * image->channels),
                         channels_last ? in_image % image->channels : in_image / plane,
                         in_plane / image->width, in_plane % image->width};
    return pixel;
}
