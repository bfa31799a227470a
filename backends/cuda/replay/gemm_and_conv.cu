// The portable profile's GEMMs and convolutions.
#include "backends/cuda/replay/fma_chains.cuh"
#include "ops/conv/problem.h"
#include "ops/gemm/steps.h"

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
    static constexpr int RESIDENT_BLOCKS = std::is_same_v<Operand, PackedLines> ? 2 : 1;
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
    constexpr int PACK = PACK_BYTES / sizeof(float);
    const int64_t dense_stride = lines.reads_along ? lines.depth_stride : lines.line_stride,
                  other_stride = lines.reads_along ? lines.line_stride : lines.depth_stride,
                  dense_size = lines.reads_along ? depth : count;
    return lines.dtype == TN_FLOAT32 && !lines.truncates && is_aligned(lines.data) &&
           dense_stride == 1 && (other_stride | lines.batch_stride | dense_size) % PACK == 0;
}

[[maybe_unused]] PackedLines packed(const Lines &lines) {
    return {reinterpret_cast<const float *>(lines.data), lines.batch_stride, lines.line_stride,
            lines.depth_stride, lines.reads_along};
}

template <typename Operand>
tn_status multiply_matrices(const Launch *launch, const Gemm &gemm, Operand a, Operand b) {
    return multiply_in_chains(
        launch, MatrixProduct<Operand>{gemm.batch, gemm.m, gemm.n, gemm.k, a, b, gemm});
}

// Lines that lie in dense runs, some way apart: filters, or an image's channels.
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

// A position (image, y, x) or a tap (channel, row, column), as its share of a pixel's coordinates.
struct Part {
    int64_t offset, y, x;
};

struct Decoder {
    Divider height, width;
    int64_t stride, y_step, x_step, y_start, x_start;

    __device__ Part operator()(int64_t index) const {
        const int64_t rows = width.quotient(index), planes = height.quotient(rows);
        return {planes * stride, y_start + (rows - planes * height.divisor) * y_step,
                x_start + (index - rows * width.divisor) * x_step};
    }
};

// An image's patches: positions on one side, and taps on the other.
struct Patches {
    using Line = Part;

    Image image;
    tn_dtype dtype;
    Decoder of_line, of_depth;
    int64_t group_stride;
    Divider y_spacing, x_spacing; // going backward, the image's pixels lie a stride apart
    bool reads_along;

    __device__ Part line(int64_t group, int64_t index) const {
        Part part = of_line(index);
        part.offset += group * group_stride;
        return part;
    }
    __device__ Part depth(int64_t index) const {
        return of_depth(index);
    }
    __device__ Bits at(const Part &line, const Part &depth) const {
        int64_t y = line.y + depth.y, x = line.x + depth.x;
        if (y < 0 || x < 0) return 0;
        if (y_spacing.divisor * x_spacing.divisor > 1) {
            if (y_spacing.remainder(y) || x_spacing.remainder(x)) return 0;
            y = y_spacing.quotient(y), x = x_spacing.quotient(x);
        }
        return y < image.height && x < image.width
                   ? load_bits(image.data, line.offset + depth.offset + y * image.width + x, dtype)
                   : 0;
    }
};

// A batch for each group, and a row for each of the target's channels or filters.
struct Convolution {
    static constexpr int RESIDENT_BLOCKS = 1;
    int64_t batch, m, n, k;
    Runs a;
    Patches b;
    Runs target;
    const char *bias;

    __device__ void finish(int64_t group, int64_t row, int64_t column, Value sum) const {
        const int64_t index = target.line(group, row) + target.depth(column);
        const tn_dtype dtype = target.dtype;
        if (bias) sum += value_from(load_bits(bias, group * m + row, dtype), dtype);
        store_value(const_cast<char *>(target.data) + index * dtype_size(dtype), dtype, sum);
    }
};

// A line for each channel, which runs through all images.
Runs channels_of(const Conv &conv, const Image &image) {
    const int64_t plane = image.height * image.width;
    return {image.data,
            conv.dtype,
            image.channels / conv.groups * plane,
            plane,
            image.channels * plane,
            Divider::by(plane)};
}

// A line for each output channel; or, transposed, for each input channel.
Runs filters_of(const Conv &conv, bool transposed) {
    const Image &weight = conv.weight;
    const int64_t window = weight.height * weight.width, filter = weight.channels * window;
    return {weight.data,
            conv.dtype,
            weight.batch / conv.groups * filter,
            transposed ? window : filter,
            transposed ? filter : window,
            Divider::by(window)};
}

Patches patches_of(const Conv &conv) {
    const bool backward = conv.pass == CONV_INPUT_GRADIENT,
               by_taps = conv.pass == CONV_WEIGHT_GRADIENT;
    const Image &image = backward ? conv.output : conv.input,
                &grid = backward ? conv.input : conv.output;
    const Window &v = conv.vertical, &h = conv.horizontal;
    const int64_t plane = image.height * image.width, sign = backward ? -1 : 1;
    const Decoder positions = {Divider::by(grid.height), Divider::by(grid.width),
                               image.channels * plane,   backward ? 1 : v.stride,
                               backward ? 1 : h.stride,  -sign * v.padding,
                               -sign * h.padding};
    const Decoder taps = {Divider::by(v.size),
                          Divider::by(h.size),
                          plane,
                          sign * v.dilation,
                          sign * h.dilation,
                          0,
                          0};
    return {image,
            conv.dtype,
            by_taps ? taps : positions,
            by_taps ? positions : taps,
            image.channels / conv.groups * plane,
            Divider::by(backward ? v.stride : 1),
            Divider::by(backward ? h.stride : 1),
            by_taps};
}

} // namespace

tn_status VARIANT(cuda_replay_gemm)(Launch *launch, const void *problem) {
    const Gemm &gemm = *static_cast<const Gemm *>(problem);
    const Matrix &a = gemm.a, &b = gemm.b;
    const bool truncates = static_cast<const GemmPlan *>(launch->plan)->tf32 == TF32_TRUNCATED;
    launch->kernel = "gemm_chains";
    const Lines rows = {a.data,          gemm.dtype,           a.batch_stride, a.row_stride,
                        a.column_stride, a.column_stride == 1, truncates};
    const Lines columns = {b.data,       gemm.dtype,           b.batch_stride, b.column_stride,
                           b.row_stride, b.column_stride != 1, truncates};
#ifdef VALUE_FLOAT32
    if (lies_in_packs(rows, gemm.m, gemm.k) && lies_in_packs(columns, gemm.n, gemm.k))
        return multiply_matrices(launch, gemm, packed(rows), packed(columns));
#endif
    return multiply_matrices(launch, gemm, rows, columns);
}

// The profile has put channels first.
tn_status VARIANT(cuda_replay_conv)(Launch *launch, const void *problem) {
    const Conv &conv = *static_cast<const Conv *>(problem);
    const bool of_weight = conv.pass == CONV_WEIGHT_GRADIENT;
    const Image &target = *conv_target(&conv);
    const int64_t lines = of_weight ? target.batch : target.channels;
    launch->kernel = "conv_chains";
    return multiply_in_chains(
        launch,
        Convolution{conv.groups, lines / conv.groups, image_numel(&target) / lines,
                    conv_depth(&conv),
                    of_weight ? channels_of(conv, conv.output)
                              : filters_of(conv, conv.pass == CONV_INPUT_GRADIENT),
                    patches_of(conv),
                    of_weight ? filters_of(conv, false) : channels_of(conv, target), conv.bias});
}
