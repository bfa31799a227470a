/* A 2-D convolution or one of its gradients, as kernels see it. */
#pragma once

#include "ops/conv/image.h"

/* Which of the three images is written. The backward passes read `output` as its gradient. */
typedef enum ConvPass { CONV_OUTPUT, CONV_INPUT_GRADIENT, CONV_WEIGHT_GRADIENT } ConvPass;

typedef struct Conv {
    ConvPass pass;
    tn_dtype dtype;
    bool channels_last;          /* all three are dense, in one format */
    Image input, weight, output; /* none is empty */
    const char *bias;            /* dense, or NULL */
    Window vertical, horizontal;
    int64_t groups;
} Conv;

FORMULA const Image *conv_target(const Conv *conv) {
    return conv->pass == CONV_OUTPUT           ? &conv->output
           : conv->pass == CONV_INPUT_GRADIENT ? &conv->input
                                               : &conv->weight;
}

/* The terms in each sum. */
FORMULA int64_t conv_depth(const Conv *conv) {
    const Image *weight = &conv->weight;
    if (conv->pass == CONV_WEIGHT_GRADIENT)
        return image_numel(&conv->output) / conv->output.channels;
    return (conv->pass == CONV_OUTPUT ? weight->channels : weight->batch / conv->groups) *
           weight->height * weight->width;
}

/* The output whose tap reads `input`, or -1 if there is none below `count`. */
FORMULA int64_t window_output(const Window *window, int64_t input, int64_t tap, int64_t count) {
    const int64_t scaled = input + window->padding - tap * window->dilation;
    return scaled >= 0 && scaled % window->stride == 0 && scaled / window->stride < count
               ? scaled / window->stride
               : -1;
}
