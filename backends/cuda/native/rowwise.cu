// Any row function, on any rows. A thread group takes a row, and later passes find it in the cache.
#include "backends/cuda/common/thread_group.cuh"
#include "backends/cuda/native/rowwise.cuh"

namespace {

constexpr int PACKS_PER_THREAD = 4, WIDEST_BLOCK = 512, LONG_ROW_THREADS = 1024;

__device__ unsigned thread_in_group() {
    return blockIdx.y * blockDim.x + threadIdx.x;
}

// What one element's formula may need.
struct Element {
    Value x, dy, weight, bias;
};

template <RowFunction FUNCTION, typename Access>
struct StreamedRow {
    static constexpr int LANES = Access::LANES;
    static constexpr bool HAS_GRADIENT = FUNCTION >= ROW_SOFTMAX_BACKWARD;
    const RowJob &job;
    int64_t index, length; // the length is 0 past the last row

    __device__ int64_t offset(int64_t i) const {
        return (index * length + i) * dtype_size(Access::dtype(job.rows.dtype));
    }
    __device__ Values<LANES> load(const char *data, int64_t i) const {
        return Access::unpack(Access::fetch(data + offset(i), job.rows.dtype));
    }

    // Calls visit(position, elements) for each of this thread's packs.
    template <bool WITH_AFFINE, typename Visit>
    __device__ void for_each_pack(Visit visit) const {
        const int64_t first = WITH_AFFINE ? affine_start(job.rows, index) : 0;
#pragma unroll 2
        for (int64_t i = thread_in_group() * LANES; i < length;
             i += gridDim.y * blockDim.x * LANES) {
            const Values<LANES> x = load(job.rows.input, i),
                                dy = HAS_GRADIENT ? load(job.rows.gradient, i) : x;
            const Values<LANES> weight =
                WITH_AFFINE ? load_affine<Access>(job, job.rows.weight, first + i, 1) : x;
            const Values<LANES> bias = WITH_AFFINE && !HAS_GRADIENT
                                           ? load_affine<Access>(job, job.rows.bias, first + i, 0)
                                           : x;
            Element elements[LANES];
            for (int lane = 0; lane < LANES; lane++)
                elements[lane] = {x.lane[lane], dy.lane[lane], weight.lane[lane], bias.lane[lane]};
            visit(i, elements);
        }
    }

    template <ReduceOp REDUCE_OP, int EXCHANGE, bool WITH_AFFINE = false, typename Term>
    __device__ Value reduce_op(Term term) const {
        Value total = reduce_identity(REDUCE_OP).value;
        for_each_pack<WITH_AFFINE>([&](int64_t, const Element(&elements)[LANES]) {
            Value terms[LANES];
            for (int lane = 0; lane < LANES; lane++)
                terms[lane] = term(elements[lane]);
            total = combine(REDUCE_OP, total, tree_of<REDUCE_OP, LANES>(terms));
        });
        return reduce_group<REDUCE_OP, EXCHANGE>(total);
    }

    template <int EXCHANGE, bool WITH_AFFINE = false, typename Term>
    __device__ Value sum(Term term) const {
        return reduce_op<REDUCE_SUM, EXCHANGE, WITH_AFFINE>(term);
    }

    template <bool WITH_AFFINE = false, typename Function>
    __device__ void map(Function function) const {
        for_each_pack<WITH_AFFINE>([&](int64_t i, const Element(&elements)[LANES]) {
            Values<LANES> y;
            for (int lane = 0; lane < LANES; lane++)
                y.lane[lane] = function(elements[lane]);
            Access::store(job.rows.output + offset(i), job.rows.dtype, y);
        });
    }

    __device__ void record(char *statistics, Value value) const {
        if (length > 0 && thread_in_group() == 0)
            store_statistic(&job.rows, statistics, index, value);
    }
};

template <RowFunction FUNCTION, typename Access>
__device__ void exponentiate(const StreamedRow<FUNCTION, Access> &row, const Rowwise &rows) {
    const Value largest = row.template reduce_op<REDUCE_MAX, 0>([](Element e) { return e.x; });
    const Value shift = exponent_shift(&rows, largest);
    const Value total = row.template sum<1>([&](Element e) { return exp(e.x - shift); });
    const Value scale = softmax_scale(total), logarithm = log(total);
    if (rows.function == ROW_SOFTMAX)
        row.map([&](Element e) { return exp(e.x - shift) * scale; });
    else if (rows.function == ROW_LOG_SOFTMAX)
        row.map([&](Element e) { return e.x - shift - logarithm; });
    else
        row.record(rows.centre, shift + logarithm);
}

// The mean comes first, so that the squares are of deviations and nothing cancels. Its sum starts
// from the row's first element, which keeps a large common offset out of it.
template <RowFunction FUNCTION, typename Access>
__device__ void normalise(const StreamedRow<FUNCTION, Access> &row, const Rowwise &rows) {
    Value mean = 0;
    if (rows.function == ROW_LAYER_NORM) {
        const Value origin = row.length > 0 ? row.load(rows.input, 0).lane[0] : 0;
        mean = origin +
               row.template sum<0>([&](Element e) { return e.x - origin; }) / Value(rows.length);
    }
    const Value rstd = inverse_deviation(
        &rows, row.template sum<1>([&](Element e) { return (e.x - mean) * (e.x - mean); }));
    row.record(rows.centre, mean);
    row.record(rows.rstd, rstd);
    row.template map<true>(
        [&](Element e) { return normalise_element(e.x, mean, rstd, e.weight, e.bias); });
}

template <RowFunction FUNCTION, typename Access>
__device__ void norm_backward(const StreamedRow<FUNCTION, Access> &row, const Rowwise &rows) {
    const int64_t index = min_i64(row.index, rows.rows - 1);
    const Value mean = load_centre(&rows, index), rstd = load_statistic(&rows, rows.rstd, index),
                share = 1 / Value(rows.length);
    Partial sums = {};
    row.template for_each_pack<true>([&](int64_t, const Element(&elements)[Access::LANES]) {
        Value terms[Access::LANES], products[Access::LANES];
        for (int lane = 0; lane < Access::LANES; lane++) {
            terms[lane] = elements[lane].dy * elements[lane].weight;
            products[lane] = terms[lane] * (elements[lane].x - mean);
        }
        sums.value += tree_of<REDUCE_SUM, Access::LANES>(terms);
        sums.second += tree_of<REDUCE_SUM, Access::LANES>(products);
    });
    sums.value =
        rows.function == ROW_RMS_NORM_BACKWARD ? 0 : reduce_group<REDUCE_SUM, 0>(sums.value);
    sums.second = reduce_group<REDUCE_SUM, 1>(sums.second);
    row.template map<true>([&](Element e) {
        return layer_norm_gradient(e.x, e.dy * e.weight, mean, rstd, sums, share);
    });
}

template <RowFunction FUNCTION, typename Access>
__device__ void weight_norm(const StreamedRow<FUNCTION, Access> &row, const Rowwise &rows) {
    const Value norm = sqrt(row.template sum<0>([](Element e) { return e.x * e.x; }));
    const Value scale = load_gain(&rows, min_i64(row.index, rows.rows - 1)) / norm;
    row.record(rows.norm, norm);
    row.map([&](Element e) { return e.x * scale; });
}

template <RowFunction FUNCTION, typename Access>
__device__ void weight_norm_backward(const StreamedRow<FUNCTION, Access> &row,
                                     const Rowwise &rows) {
    const int64_t index = min_i64(row.index, rows.rows - 1);
    const Value gain = load_gain(&rows, index),
                inverse = 1 / load_statistic(&rows, rows.norm, index);
    const Value dot = row.template sum<0>([](Element e) { return e.x * e.dy; });
    if (row.length > 0 && thread_in_group() == 0)
        store_affine(&rows, rows.grad_weight, index, dot * inverse);
    row.map([&](Element e) { return weight_norm_gradient(e.x, e.dy, gain, inverse, dot); });
}

// ROW_SOFTMAX, ROW_LAYER_NORM and ROW_LAYER_NORM_BACKWARD stand for their kin too.
template <RowFunction FUNCTION, typename Access>
__global__ void __launch_bounds__(WIDEST_BLOCK) map_rows(const __grid_constant__ RowJob job) {
    announce_start();
    wait_for_starts();
    const int64_t index = int64_t(blockIdx.x) * blockDim.y + threadIdx.y;
    const StreamedRow<FUNCTION, Access> row = {job, index,
                                               index < job.rows.rows ? job.rows.length : 0};
    if constexpr (FUNCTION == ROW_SOFTMAX) exponentiate(row, job.rows);
    if constexpr (FUNCTION == ROW_LAYER_NORM) normalise(row, job.rows);
    if constexpr (FUNCTION == ROW_LAYER_NORM_BACKWARD) norm_backward(row, job.rows);
    if constexpr (FUNCTION == ROW_WEIGHT_NORM) weight_norm(row, job.rows);
    if constexpr (FUNCTION == ROW_WEIGHT_NORM_BACKWARD) weight_norm_backward(row, job.rows);
    if constexpr (FUNCTION == ROW_SOFTMAX_BACKWARD) {
        const Value dot = row.template sum<0>([](Element e) { return e.x * e.dy; });
        row.map([&](Element e) { return e.x * (e.dy - dot); });
    }
    if constexpr (FUNCTION == ROW_LOG_SOFTMAX_BACKWARD) {
        const Value total = row.template sum<0>([](Element e) { return e.dy; });
        row.map([&](Element e) { return e.dy - exp(e.x) * total; });
    }
}

using RowKernel = void (*)(RowJob);

template <typename Access>
RowKernel choose_kernel(RowFunction function) {
    switch (function) {
    case ROW_SOFTMAX:
    case ROW_LOG_SOFTMAX:
    case ROW_LOGSUMEXP: return map_rows<ROW_SOFTMAX, Access>;
    case ROW_LAYER_NORM:
    case ROW_RMS_NORM: return map_rows<ROW_LAYER_NORM, Access>;
    case ROW_SOFTMAX_BACKWARD: return map_rows<ROW_SOFTMAX_BACKWARD, Access>;
    case ROW_LOG_SOFTMAX_BACKWARD: return map_rows<ROW_LOG_SOFTMAX_BACKWARD, Access>;
    case ROW_LAYER_NORM_BACKWARD:
    case ROW_RMS_NORM_BACKWARD: return map_rows<ROW_LAYER_NORM_BACKWARD, Access>;
    case ROW_WEIGHT_NORM: return map_rows<ROW_WEIGHT_NORM, Access>;
    case ROW_WEIGHT_NORM_BACKWARD: return map_rows<ROW_WEIGHT_NORM_BACKWARD, Access>;
    }
    return nullptr;
}

} // namespace

tn_status VARIANT(cuda_rowwise)(Launch *launch, const void *problem) {
    const Rowwise &rows = *static_cast<const Rowwise *>(problem);
    return with_access(rows.dtype, packs_fit(rows), [&](auto access) {
        using Access = decltype(access);
        const auto kernel = choose_kernel<Access>(rows.function);
        const int64_t wanted = ceil_div(rows.length, Access::LANES * PACKS_PER_THREAD);
        // A long row takes a cluster, so that the rows in progress stay in the cache between
        // passes.
        const bool is_long = is_backward(rows.function) && wanted > LONG_ROW_THREADS;
        const bool are_few = rows.rows < launch->hardware->processors;
        const dim3 block = block_for_group(min_i64(wanted, are_few ? WIDEST_BLOCK : BLOCK_THREADS));
        const int blocks = (are_few || is_long) && wanted > block.x
                               ? power_of_two_within(wanted / block.x, largest_cluster())
                               : 1;
        launch->kernel = Access::LANES > 1 ? "rowwise_packed" : "rowwise";
        return launch_groups(launch, kernel, ceil_div(rows.rows, block.y), blocks, block,
                             RowJob{rows, Divider::by(rows.plane)});
    });
}
