// Convolution by its definition, for when cuDNN is not permitted. It is plain, and slow.
#include "backends/cuda/native/reduce_partials.cuh"
#include "ops/conv/problem.h"

namespace {

__device__ Value read(const Conv &conv, const Image &image, int64_t n, int64_t c, int64_t y,
                      int64_t x) {
    const bool inside = y >= 0 && y < image.height && x >= 0 && x < image.width;
    return inside ? load_value(pixel_address(&image, conv.dtype, n, c, y, x), conv.dtype) : 0;
}

// A thread for each element of the output, or of the input's gradient.
__global__ void convolve_image(const __grid_constant__ Conv conv) {
    const Image &target = *conv_target(&conv), &weight = conv.weight;
    if (thread_in_grid() >= image_numel(&target)) return;
    const bool forward = conv.pass == CONV_OUTPUT;
    const Image &source = forward ? conv.input : conv.output;
    const Pixel at = pixel_at(&target, conv.channels_last, thread_in_grid());
    const int64_t own_channels = target.channels / conv.groups,
                  channels = source.channels / conv.groups;
    Value total = forward && conv.bias
                      ? load_value(conv.bias + at.channel * dtype_size(conv.dtype), conv.dtype)
                      : 0;
    for (int64_t r = 0; r < weight.height; r++) {
        for (int64_t s = 0; s < weight.width; s++) {
            const int64_t y = forward ? window_input(&conv.vertical, at.y, r)
                                      : window_output(&conv.vertical, at.y, r, source.height);
            const int64_t x = forward ? window_input(&conv.horizontal, at.x, s)
                                      : window_output(&conv.horizontal, at.x, s, source.width);
            Value chain = 0;
            for (int64_t i = 0, c = at.channel / own_channels * channels; i < channels; i++, c++)
                chain = fma(read(conv, source, at.image, c, y, x),
                            read(conv, weight, forward ? at.channel : c,
                                 forward ? i : at.channel % own_channels, r, s),
                            chain);
            total += chain;
        }
    }
    store_value(target.data + thread_in_grid() * dtype_size(conv.dtype), conv.dtype, total);
}

// A block for each element of the weight's gradient.
__global__ void convolve_weight(const __grid_constant__ Conv conv) {
    const Image &gradient = conv.output;
    const Pixel tap = pixel_at(&conv.weight, conv.channels_last, blockIdx.x);
    const int64_t channel =
        tap.image / (gradient.channels / conv.groups) * conv.weight.channels + tap.channel;
    const int64_t plane = gradient.height * gradient.width;
    Partial sum = fold_identity(FOLD_SUM);
    for (int64_t position = threadIdx.x; position < gradient.batch * plane;
         position += BLOCK_THREADS) {
        const int64_t n = position / plane, y = position % plane / gradient.width,
                      x = position % gradient.width;
        const Value input =
            read(conv, conv.input, n, channel, window_input(&conv.vertical, y, tap.y),
                 window_input(&conv.horizontal, x, tap.x));
        sum.value = fma(input, read(conv, gradient, n, tap.image, y, x), sum.value);
    }
    sum = merge_across_row(FOLD_SUM, sum);
    if (threadIdx.x == 0)
        store_value(conv.weight.data + blockIdx.x * dtype_size(conv.dtype), conv.dtype, sum.value);
}

} // namespace

tn_status VARIANT(cuda_conv)(Launch *launch, const void *problem) {
    const Conv &conv = *static_cast<const Conv *>(problem);
    const int64_t count = image_numel(conv_target(&conv));
    launch->kernel = "conv_direct";
    if (conv.pass == CONV_WEIGHT_GRADIENT)
        return launch_kernel(launch, convolve_weight, count, 1, BLOCK_THREADS, conv);
    return launch_threads(launch, convolve_image, count, conv);
}
