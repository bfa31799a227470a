/* A convolution or one of its gradients, as kernels see it. */
#pragma once

#include "ops/conv/feature_map.h"

/* Which of the three feature maps a pass writes. The backward passes read `output` as its gradient.
 */
typedef enum ConvPass { CONV_OUTPUT, CONV_INPUT_GRADIENT, CONV_WEIGHT_GRADIENT } ConvPass;

typedef struct Conv {
    ConvPass pass;
    tn_dtype dtype;
    int spatial_rank;                 /* from 1 to SPATIAL_AXES */
    bool channels_last;               /* all three are dense, in one format */
    FeatureMap input, weight, output; /* none is empty */
    const char *bias;                 /* dense, or NULL; it is added to `input` or `output` */
    Window windows[SPATIAL_AXES];
    int64_t groups;
    bool is_transposed; /* the op's own input is then `output`, and its output `input` */
    bool omits_windows; /* more windows fit than `output` has, as a large output_padding brings */
    /* PyTorch sees channels last, but only after it has added a batch dim or a row dim. */
    bool hides_channels_last;
} Conv;

FORMULA const FeatureMap *conv_target(const Conv *conv) {
    return conv->pass == CONV_OUTPUT           ? &conv->output
           : conv->pass == CONV_INPUT_GRADIENT ? &conv->input
                                               : &conv->weight;
}

/* The number of terms in each sum: K, if the pass is seen as a GEMM. */
FORMULA int64_t conv_k(const Conv *conv) {
    const FeatureMap *weight = &conv->weight;
    if (conv->pass == CONV_WEIGHT_GRADIENT)
        return feature_count(&conv->output) / conv->output.channels;
    return (conv->pass == CONV_OUTPUT ? weight->channels : weight->batch / conv->groups) *
           spatial_size(weight);
}

/* The output whose tap reads `input`, or -1 if there is none below `count`. */
FORMULA int64_t window_output(const Window *window, int64_t input, int64_t tap, int64_t count) {
    const int64_t scaled = input + window->padding - tap * window->dilation;
    return scaled >= 0 && scaled % window->stride == 0 && scaled / window->stride < count
               ? scaled / window->stride
               : -1;
}
