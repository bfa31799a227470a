// The portable profile's GEMMs and convolutions.
#include "backends/cuda/replay/fma_chains.cuh"
#include "ops/conv/problem.h"
#include "ops/gemm/formulas.h"

namespace {

struct Lines {
    using Line = int64_t;

    const char *data;
    tn_dtype dtype;
    int64_t batch_stride, line_stride, depth_stride;
    bool reads_along, truncates;

    __device__ Line line(int64_t batch, int64_t index) const {
        return batch * batch_stride + index * line_stride;
    }
    __device__ int64_t depth(int64_t index) const {
        return index * depth_stride;
    }
    __device__ Bits at(Line line, int64_t depth) const {
        const Bits bits = load_bits(data, line + depth, dtype);
        if (sizeof(Value) == 8 || !truncates || dtype != TN_FLOAT32) return bits;
        return bits_of_float(truncate_to_tf32(float_of_bits(uint32_t(bits))));
    }
};

template <typename Operand>
struct MatrixProduct {
    static constexpr int RESIDENT_BLOCKS = std::is_same_v<Operand, Lines> ? 1 : 2;
    int64_t batch, m, n, k;
    Operand a, b;
    Gemm gemm;

    __device__ void finish(int64_t index, int64_t row, int64_t column, Value sum) const {
        const Value alpha = Value(gemm.alpha);
        store_value(gemm.output + ((index * m + row) * n + column) * dtype_size(gemm.output_dtype),
                    gemm.output_dtype,
                    gemm.addend.data ? epilogue(sum, alpha, addend_at(&gemm, index, row, column),
                                                Value(gemm.beta))
                                     : sum * alpha);
    }
};

[[maybe_unused]] bool lies_in_packs(const Lines &lines, int64_t count, int64_t depth) {
    constexpr int PACK = PackedLines<float>::PACK;
    const int64_t dense_stride = lines.reads_along ? lines.depth_stride : lines.line_stride,
                  other_stride = lines.reads_along ? lines.line_stride : lines.depth_stride,
                  dense_size = lines.reads_along ? depth : count;
    return !lines.truncates && is_aligned(lines.data, PACK * dtype_size(lines.dtype)) &&
           dense_stride == 1 && (other_stride | lines.batch_stride | dense_size) % PACK == 0;
}

template <typename Element>
PackedLines<Element> packed(const Lines &lines) {
    return {reinterpret_cast<const Element *>(lines.data),
            lines.dtype,
            lines.batch_stride,
            lines.line_stride,
            lines.depth_stride,
            lines.reads_along};
}

template <typename Operand>
tn_status multiply_matrices(const Launch *launch, const Gemm &gemm, Operand a, Operand b) {
    return multiply_in_chains(
        launch, MatrixProduct<Operand>{gemm.batch, gemm.m, gemm.n, gemm.k, a, b, gemm});
}

// Lines that lie in dense runs, some way apart: filters, or a feature map's channels.
struct Runs {
    using Line = int64_t;
    static constexpr bool reads_along = true;

    const char *data;
    tn_dtype dtype;
    int64_t batch_stride, line_stride, run_stride;
    Divider run;

    __device__ Line line(int64_t batch, int64_t index) const {
        return batch * batch_stride + index * line_stride;
    }
    __device__ int64_t depth(int64_t index) const {
        return index + run.quotient(index) * (run_stride - run.divisor);
    }
    __device__ Bits at(Line line, int64_t depth) const {
        return load_bits(data, line + depth, dtype);
    }
};

// A position (sample, z, y, x) or a tap (channel, z, y, x), as its share of a voxel's coordinates.
struct VoxelShare {
    int64_t offset, z, y, x;
};

// Along one axis, index i of `size` adds start + i * step to the coordinate.
struct AxisDecoder {
    Divider size;
    int64_t step, start;

    // Takes this axis off the end of `index`.
    __device__ int64_t take(int64_t &index) const {
        const int64_t outer = size.quotient(index), own = index - outer * size.divisor;
        index = outer;
        return start + own * step;
    }
};

struct VoxelDecoder {
    AxisDecoder axes[SPATIAL_AXES];
    int64_t stride;

    template <bool HAS_DEPTH>
    __device__ VoxelShare decode(int64_t index) const {
        const int64_t x = axes[AXIS_X].take(index);
        const int64_t y = axes[AXIS_Y].take(index);
        const int64_t z = HAS_DEPTH ? axes[AXIS_Z].take(index) : 0;
        return {index * stride, z, y, x};
    }
};

// A feature map's patches: positions on one side, and taps on the other. HAS_DEPTH says whether
// the convolution has three spatial dims.
template <bool HAS_DEPTH>
struct Patches {
    using Line = VoxelShare;

    FeatureMap map;
    tn_dtype dtype;
    VoxelDecoder of_line, of_k;
    int64_t group_stride;
    Divider spacing[SPATIAL_AXES]; // going backward, the map's voxels lie a stride apart
    bool reads_along;

    __device__ VoxelShare line(int64_t group, int64_t index) const {
        VoxelShare share = of_line.decode<HAS_DEPTH>(index);
        share.offset += group * group_stride;
        return share;
    }
    __device__ VoxelShare depth(int64_t index) const {
        return of_k.decode<HAS_DEPTH>(index);
    }
    __device__ Bits at(const VoxelShare &line, const VoxelShare &k) const {
        int64_t y = line.y + k.y, x = line.x + k.x, offset = line.offset + k.offset;
        if (y < 0 || x < 0) return 0;
        if constexpr (HAS_DEPTH) {
            const int64_t spaced = line.z + k.z;
            if (spaced < 0 || spacing[AXIS_Z].remainder(spaced)) return 0;
            const int64_t z = spacing[AXIS_Z].quotient(spaced);
            if (z >= map.depth) return 0;
            offset += z * map.height * map.width;
        }
        if (spacing[AXIS_Y].divisor * spacing[AXIS_X].divisor > 1) {
            if (spacing[AXIS_Y].remainder(y) || spacing[AXIS_X].remainder(x)) return 0;
            y = spacing[AXIS_Y].quotient(y), x = spacing[AXIS_X].quotient(x);
        }
        return y < map.height && x < map.width
                   ? load_bits(map.data, offset + y * map.width + x, dtype)
                   : 0;
    }
};

// A batch for each group, and a row for each of the target's channels or filters.
template <bool HAS_DEPTH>
struct Convolution {
    static constexpr int RESIDENT_BLOCKS = 1;
    int64_t batch, m, n, k;
    Runs a;
    Patches<HAS_DEPTH> b;
    Runs target;
    const char *bias;

    __device__ void finish(int64_t group, int64_t row, int64_t column, Value sum) const {
        const int64_t index = target.line(group, row) + target.depth(column);
        const tn_dtype dtype = target.dtype;
        if (bias) sum += value_from(load_bits(bias, group * m + row, dtype), dtype);
        store_value(const_cast<char *>(target.data) + index * dtype_size(dtype), dtype, sum);
    }
};

// A line for each channel, which runs through all samples.
Runs channels_of(const Conv &conv, const FeatureMap &map) {
    const int64_t volume = spatial_size(&map);
    return {map.data,
            conv.dtype,
            map.channels / conv.groups * volume,
            volume,
            map.channels * volume,
            Divider::by(volume)};
}

// A line for each output channel; or, transposed, for each input channel.
Runs filters_of(const Conv &conv, bool transposed) {
    const FeatureMap &weight = conv.weight;
    const int64_t window = spatial_size(&weight), filter = weight.channels * window;
    return {weight.data,
            conv.dtype,
            weight.batch / conv.groups * filter,
            transposed ? window : filter,
            transposed ? filter : window,
            Divider::by(window)};
}

template <bool HAS_DEPTH>
Patches<HAS_DEPTH> patches_of(const Conv &conv) {
    const bool backward = conv.pass == CONV_INPUT_GRADIENT,
               by_taps = conv.pass == CONV_WEIGHT_GRADIENT;
    const FeatureMap &map = backward ? conv.output : conv.input,
                     &grid = backward ? conv.input : conv.output;
    const int64_t volume = spatial_size(&map), sign = backward ? -1 : 1;
    const int64_t grid_sizes[] = {grid.depth, grid.height, grid.width};
    Patches<HAS_DEPTH> patches = {map, conv.dtype, {}, {}, map.channels / conv.groups * volume,
                                  {},  by_taps};
    VoxelDecoder &positions = by_taps ? patches.of_k : patches.of_line,
                 &taps = by_taps ? patches.of_line : patches.of_k;
    positions.stride = map.channels * volume;
    taps.stride = volume;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const Window &window = conv.windows[axis];
        positions.axes[axis] = {Divider::by(grid_sizes[axis]), backward ? 1 : window.stride,
                                -sign * window.padding};
        taps.axes[axis] = {Divider::by(window.size), sign * window.dilation, 0};
        patches.spacing[axis] = Divider::by(backward ? window.stride : 1);
    }
    return patches;
}

template <bool HAS_DEPTH>
tn_status convolve_in_chains(const Launch *launch, const Conv &conv) {
    const bool of_weight = conv.pass == CONV_WEIGHT_GRADIENT;
    const FeatureMap &target = *conv_target(&conv);
    const int64_t lines = of_weight ? target.batch : target.channels;
    return multiply_in_chains(
        launch, Convolution<HAS_DEPTH>{
                    conv.groups, lines / conv.groups, feature_count(&target) / lines, conv_k(&conv),
                    of_weight ? channels_of(conv, conv.output)
                              : filters_of(conv, conv.pass == CONV_INPUT_GRADIENT),
                    patches_of<HAS_DEPTH>(conv),
                    of_weight ? filters_of(conv, false) : channels_of(conv, target), conv.bias});
}

} // namespace

tn_status VARIANT(cuda_replay_gemm)(Launch *launch, const void *problem) {
    const Gemm &gemm = *static_cast<const Gemm *>(problem);
    TRY(require_one_input_dtype(&gemm, "a portable matmul on CUDA"));
    const Matrix &a = gemm.a, &b = gemm.b;
    const bool truncates = static_cast<const GemmPlan *>(launch->plan)->tf32 == TF32_TRUNCATED;
    launch->kernel = "gemm_chains";
    const Lines rows = {a.data,       a.dtype,         a.batch_stride,
                        a.row_stride, a.column_stride, a.column_stride == 1,
                        truncates};
    const Lines columns = {b.data,          b.dtype,      b.batch_stride,
                           b.column_stride, b.row_stride, b.column_stride != 1,
                           truncates};
#ifdef VALUE_FLOAT32
    if (lies_in_packs(rows, gemm.m, gemm.k) && lies_in_packs(columns, gemm.n, gemm.k))
        return a.dtype == TN_FLOAT32
                   ? multiply_matrices(launch, gemm, packed<float>(rows), packed<float>(columns))
                   : multiply_matrices(launch, gemm, packed<uint16_t>(rows),
                                       packed<uint16_t>(columns));
#endif
    return multiply_matrices(launch, gemm, rows, columns);
}

#ifdef VALUE_FLOAT32
bool chain_tiles_are_few(const Launch *launch, const void *problem) {
    const Gemm &gemm = *static_cast<const Gemm *>(problem);
    return gemm.k > CHAIN &&
           2 * ceil_div(gemm.m, TILE) * ceil_div(gemm.n, TILE) <= launch->hardware->processors;
}
#endif

// The profile has put channels first.
tn_status VARIANT(cuda_replay_conv)(Launch *launch, const void *problem) {
    const Conv &conv = *static_cast<const Conv *>(problem);
    launch->kernel = "conv_chains";
    return (conv.spatial_rank == 3 ? convolve_in_chains<true> : convolve_in_chains<false>)(launch,
                                                                                           conv);
}
