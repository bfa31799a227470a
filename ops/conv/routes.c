#include "ops/conv/routes.h"

#include <inttypes.h>

static bool is_channels_last_to_pytorch(const Conv *conv) {
    return conv->channels_last || conv->hides_channels_last;
}

/* check_cudnn_depthwise_workload_with_filter, in ATen's native/Convolution.cpp. */
static bool cudnn_is_faster_at_depthwise(const Conv *conv) {
    const FeatureMap *input = &conv->input;
    const int64_t side = conv->weight.width, stride = conv->windows[AXIS_X].stride;
    if (input->height == 1 && stride == 1) return true;
    if (conv->weight.height != side || (side != 1 && side != 3 && side != 5) || input->width < 7)
        return false;
    if (stride != 2) return stride == 1;
    if (input->batch == 1) return side > 1 || input->width <= 28;
    if (side == 1) return input->batch <= 16 && input->channels >= 128 && input->width == 7;
    return input->channels >= (input->width >= 28 ? 256 : 512);
}

/* use_cudnn_depthwise, in the same file. */
static bool cudnn_takes_depthwise(const Conv *conv) {
    const Window *down = &conv->windows[AXIS_Y], *across = &conv->windows[AXIS_X];
    if (is_channels_last_to_pytorch(conv)) return true;
    return conv->dtype == TN_FLOAT16 && conv->spatial_rank < 3 && conv->input.channels >= 32 &&
           down->dilation == 1 && across->dilation == 1 &&
           (down->stride == across->stride || conv->input.height == 1) &&
           cudnn_is_faster_at_depthwise(conv);
}

ConvRoute conv_route(const Conv *conv, const Settings *settings) {
    if (conv->groups > 1 && conv->weight.channels == 1 && !conv->is_transposed)
        return settings->cudnn && cudnn_takes_depthwise(conv) ? ROUTE_CUDNN : ROUTE_DEPTHWISE;
    return settings->cudnn && !conv->omits_windows ? ROUTE_CUDNN : ROUTE_MATMULS;
}

/* PyTorch tells cuDNN each tensor's alignment, up to this. It allocates the result itself. */
enum { FULL_ALIGNMENT = 32 };

static int operand_alignment(const Conv *conv) {
    const FeatureMap *maps[] = {&conv->input, &conv->weight, &conv->output};
    uintptr_t bits = FULL_ALIGNMENT;
    for (int i = 0; i < COUNT_OF(maps); i++)
        if (maps[i] != conv_target(conv)) bits |= (uintptr_t)maps[i]->data;
    return (int)(bits & -bits);
}

/* python/tenon/_torch/calibration/cudnn.py reads this form. No forward kernel uses atomics, so
 * cudnn.deterministic changes only the gradients. */
LibraryCall cudnn_call(const Conv *conv, const Settings *settings) {
    static const char *const passes[] = {"output", "input_gradient", "weight_gradient"};
    const Window *z = &conv->windows[AXIS_Z], *y = &conv->windows[AXIS_Y],
                 *x = &conv->windows[AXIS_X];
    const FeatureMap *input = &conv->input;
    LibraryCall call = {"cuDNN", "sample", .dim_count = 15,
                        .dims = {y->size, x->size, y->stride, x->stride, y->padding, x->padding,
                                 y->dilation, x->dilation, conv->groups, conv->weight.channels,
                                 conv->weight.batch / conv->groups, input->depth, input->height,
                                 input->width, input->batch}};
    const bool permits_tf32 = conv->dtype == TN_FLOAT32 && settings->conv_tf32;
    text_append(&call.kind, "conv %s %s %s", passes[conv->pass],
                permits_tf32 ? "tf32" : tn_dtype_name(conv->dtype),
                is_channels_last_to_pytorch(conv) ? "nhwc" : "nchw");
    if (conv->pass != CONV_OUTPUT && settings->deterministic)
        text_append(&call.kind, " deterministic");
    if (operand_alignment(conv) < FULL_ALIGNMENT)
        text_append(&call.kind, " align=%d", operand_alignment(conv));
    if (conv->spatial_rank == 3)
        text_append(&call.kind, " depth=%" PRId64 "/%" PRId64 "/%" PRId64 "/%" PRId64, z->size,
                    z->stride, z->padding, z->dilation);
    return call;
}
