// Convolution by its definition, for when cuDNN is not permitted. It is plain, and slow.
#include "backends/cuda/native/reduce_partials.cuh"
#include "ops/conv/problem.h"

namespace {

// HAS_DEPTH says whether the convolution has three spatial dims. If not, z is ignored.
template <bool HAS_DEPTH>
__device__ Value read(const Conv &conv, const FeatureMap &map, int64_t n, int64_t c, int64_t z,
                      int64_t y, int64_t x) {
    if (!HAS_DEPTH) z = 0;
    const bool inside = (!HAS_DEPTH || (z >= 0 && z < map.depth)) && y >= 0 && y < map.height &&
                        x >= 0 && x < map.width;
    return inside ? load_value(voxel_address(&map, conv.dtype, n, c, z, y, x), conv.dtype) : 0;
}

// A thread for each element of the output, or of the input's gradient.
template <bool HAS_DEPTH>
__global__ void convolve_map(const __grid_constant__ Conv conv) {
    const FeatureMap &target = *conv_target(&conv), &weight = conv.weight;
    if (thread_in_grid() >= feature_count(&target)) return;
    const bool forward = conv.pass == CONV_OUTPUT;
    const FeatureMap &source = forward ? conv.input : conv.output;
    const Voxel at = voxel_at(&target, conv.channels_last, thread_in_grid());
    const int64_t own_channels = target.channels / conv.groups,
                  channels = source.channels / conv.groups;
    Value total =
        conv.bias ? load_value(conv.bias + at.channel * dtype_size(conv.dtype), conv.dtype) : 0;
    for (int64_t t = 0; t < (HAS_DEPTH ? weight.depth : 1); t++) {
        const int64_t z = forward ? window_input(&conv.windows[AXIS_Z], at.z, t)
                                  : window_output(&conv.windows[AXIS_Z], at.z, t, source.depth);
        for (int64_t r = 0; r < weight.height; r++) {
            for (int64_t s = 0; s < weight.width; s++) {
                const int64_t y =
                    forward ? window_input(&conv.windows[AXIS_Y], at.y, r)
                            : window_output(&conv.windows[AXIS_Y], at.y, r, source.height);
                const int64_t x = forward
                                      ? window_input(&conv.windows[AXIS_X], at.x, s)
                                      : window_output(&conv.windows[AXIS_X], at.x, s, source.width);
                Value chain = 0;
                for (int64_t i = 0, c = at.channel / own_channels * channels; i < channels;
                     i++, c++)
                    chain = fma(read<HAS_DEPTH>(conv, source, at.sample, c, z, y, x),
                                read<HAS_DEPTH>(conv, weight, forward ? at.channel : c,
                                                forward ? i : at.channel % own_channels, t, r, s),
                                chain);
                total += chain;
            }
        }
    }
    store_value(target.data + thread_in_grid() * dtype_size(conv.dtype), conv.dtype, total);
}

// A block for each element of the weight's gradient.
template <bool HAS_DEPTH>
__global__ void convolve_weight(const __grid_constant__ Conv conv) {
    const FeatureMap &gradient = conv.output;
    const Voxel tap = voxel_at(&conv.weight, conv.channels_last, blockIdx.x);
    const int64_t channel =
        tap.sample / (gradient.channels / conv.groups) * conv.weight.channels + tap.channel;
    const int64_t volume = spatial_size(&gradient);
    Partial sum = reduce_identity(REDUCE_SUM);
    for (int64_t position = threadIdx.x; position < gradient.batch * volume;
         position += BLOCK_THREADS) {
        const int64_t n = position / volume, row = position % volume / gradient.width,
                      z = HAS_DEPTH ? row / gradient.height : 0, y = row - z * gradient.height,
                      x = position % gradient.width;
        const Value input = read<HAS_DEPTH>(conv, conv.input, n, channel,
                                            window_input(&conv.windows[AXIS_Z], z, tap.z),
                                            window_input(&conv.windows[AXIS_Y], y, tap.y),
                                            window_input(&conv.windows[AXIS_X], x, tap.x));
        sum.value = fma(input, read<HAS_DEPTH>(conv, gradient, n, tap.sample, z, y, x), sum.value);
    }
    sum = merge_across_row(REDUCE_SUM, sum);
    if (threadIdx.x == 0)
        store_value(conv.weight.data + blockIdx.x * dtype_size(conv.dtype), conv.dtype, sum.value);
}

} // namespace

tn_status VARIANT(cuda_conv)(Launch *launch, const void *problem) {
    const Conv &conv = *static_cast<const Conv *>(problem);
    const int64_t count = feature_count(conv_target(&conv));
    launch->kernel = "conv_direct";
    const bool has_depth = conv.spatial_rank == 3;
    if (conv.pass == CONV_WEIGHT_GRADIENT)
        return launch_kernel(launch, has_depth ? convolve_weight<true> : convolve_weight<false>,
                             count, 1, BLOCK_THREADS, conv);
    return launch_threads(launch, has_depth ? convolve_map<true> : convolve_map<false>, count,
                          conv);
}
