// Softmax and the norms, with a whole row in its thread group's registers, so that it is read only
// once. Except in native_softmax, sums and formulas are the portable profile's, so this serves it
// too.
#include "backends/cuda/common/canonical_nan.cuh"
#include "backends/cuda/native/resident_row.cuh"
#include "backends/cuda/native/rowwise.cuh"
#include "functions/exp.h"
#include "functions/log.h"
#include "ops/transformer/problem.h"

#include <cfloat>

namespace {

template <typename Access>
constexpr int VALUES_PER_THREAD = Access::LANES > 1 ? 32 : 8;

struct ResidentRowsJob : RowJob {
    bool is_portable;
};

template <typename Access, int VALUES = VALUES_PER_THREAD<Access>>
struct TensorRow : ResidentRow<Access, VALUES> {
    const ResidentRowsJob &job;

    __device__ explicit TensorRow(const ResidentRowsJob &job)
        : TensorRow::ResidentRow(index() < job.rows.rows ? int(job.rows.length) : 0), job(job) {}

    __device__ TensorRow(const ResidentRowsJob &job, Value padding) : TensorRow(job) {
        wait_for_turn();
        this->load(padding, [&](int position) { return fetch(job.rows.input, position); });
    }

    __device__ static int64_t index() {
        return int64_t(blockIdx.x) * blockDim.y + threadIdx.y;
    }
    __device__ int64_t offset(int position) const {
        return (index() * this->length + position) * dtype_size(Access::dtype(job.rows.dtype));
    }
    __device__ typename Access::Raw fetch(const char *data, int position) const {
        return Access::fetch(data + offset(position), job.rows.dtype);
    }

    // It may overlook a NaN, which the sum of the exponentials will not.
    __device__ Value largest_in_warp() const {
        Value most = VALUE_LOWEST;
#pragma unroll
        for (const auto &pack : this->packs)
#pragma unroll
            for (const Value x : pack.lane)
                most = fmax(most, x);
        return reduce_lanes<REDUCE_MAX>(most, this->lanes);
    }

    // `finish` turns a pack, at its position, into results.
    template <typename Finish>
    __device__ void store(Finish finish) {
        this->for_each_pack([&](auto &pack, int position) {
            char *at = job.rows.output + offset(position);
            finish(pack, position);
            Access::store(at, job.rows.dtype, pack);
            if (job.is_portable) canonicalise_nans(at, job.rows.dtype, pack.lane);
        });
    }

    __device__ void record(char *statistics, Value x) const {
        const tn_dtype dtype = job.rows.statistic_dtype;
        if (statistics && this->first == 0 && this->length > 0)
            store_canonical(statistics + index() * dtype_size(dtype), dtype, x);
    }
};

// The portable profile keeps a masked row's maximum finite on both sides.
__device__ Value shift_of(const ResidentRowsJob &job, Value largest) {
    const bool is_clamped = job.is_portable && job.rows.masked_rows_are_zero && largest > FLT_MAX;
    return is_clamped ? FLT_MAX : exponent_shift(&job.rows, largest);
}

// Some elements' maximum, and the sum of their exponentials relative to it.
struct Mass {
    Value largest, sum;

    __device__ Value shift() const {
        return fmax(largest, -FLT_MAX);
    }

    __device__ static Mass merged(const Value *maxima, const Value *sums, int count) {
        const int lane = threadIdx.x % WARP_THREADS;
        const Mass own = lane < count ? Mass{maxima[lane], sums[lane]} : Mass{VALUE_LOWEST, 0};
        Mass all = {reduce_lanes<REDUCE_MAX>(own.largest, WARP_THREADS), 0};
        all.sum = reduce_lanes<REDUCE_SUM>(own.sum * exp(own.shift() - all.shift()), WARP_THREADS);
        return all;
    }

    // From a warp's.
    __device__ Mass of_group() const {
        if (blockDim.x <= WARP_THREADS) return *this;
        const Value *maxima = share_in_block<0>(largest), *sums = share_in_block<1>(sum);
        __syncthreads();
        const Mass block = merged(maxima, sums, blockDim.x / WARP_THREADS);
        if (gridDim.y == 1) return block;
        maxima = share_in_cluster<0>(block.largest), sums = share_in_cluster<1>(block.sum);
        wait_for_cluster();
        return merged(maxima, sums, gridDim.y);
    }
};

// Each warp starts from its own maximum, and so waits for the others only once.
template <typename Access>
__global__ void __launch_bounds__(MOST_GROUP_THREADS)
    native_softmax(const __grid_constant__ ResidentRowsJob job) {
    TensorRow<Access> row(job, VALUE_LOWEST);
    Mass own = {row.largest_in_warp(), 0};
#pragma unroll
    for (int p = 0; p < TensorRow<Access>::PACKS; p++) {
        if (Access::LANES == 1 && p * row.lanes >= job.rows.length) break;
        auto &pack = row.packs[p];
#pragma unroll
        for (Value &x : pack.lane)
            x = exp(x - own.shift());
        own.sum += tree_of<REDUCE_SUM, Access::LANES>(pack.lane);
    }
    own.sum = reduce_lanes<REDUCE_SUM>(own.sum, row.lanes);
    const Mass all = own.of_group();
    const Value factor =
        exp(own.shift() - exponent_shift(&job.rows, all.largest)) * softmax_scale(all.sum);
    row.store([&](auto &pack, int) {
        for (Value &x : pack.lane)
            x *= factor;
    });
}

template <typename Access, bool TAKES_LOG>
__global__ void __launch_bounds__(MOST_GROUP_THREADS)
    exponentiate(const __grid_constant__ ResidentRowsJob job) {
    TensorRow<Access> row(job, VALUE_LOWEST);
    const Value shift = shift_of(job, reduce_warps<REDUCE_MAX, 0>(row.largest_in_warp()));
    const Value total = row.template sum<1>([&](Value &x) {
        const Value e = portable_exp(x - shift);
        x = TAKES_LOG ? x - shift : e;
        return e;
    });
    const Value factor = TAKES_LOG ? portable_log(total) : softmax_scale(total);
    row.store([&](auto &pack, int) {
        for (Value &x : pack.lane)
            x = TAKES_LOG ? x - factor : x * factor;
    });
}

// Without this prefetch a short call would wait for memory twice: for its rows, and then for the
// weight and bias.
__device__ void prefetch_affine(const ResidentRowsJob &job) {
    constexpr int SECTOR_BYTES = 32;
    const int bytes = int(job.plane.quotient(job.rows.length) * dtype_size(job.rows.affine_dtype));
#pragma unroll 1
    for (int offset = (threadIdx.y * blockDim.x + threadIdx.x) * SECTOR_BYTES; offset < bytes;
         offset += blockDim.y * blockDim.x * SECTOR_BYTES) {
        if (job.rows.weight) prefetch(job.rows.weight + offset);
        if (job.rows.bias) prefetch(job.rows.bias + offset);
    }
}

template <typename Access>
__global__ void __launch_bounds__(MOST_GROUP_THREADS)
    normalise(const __grid_constant__ ResidentRowsJob job) {
    const Rowwise &rows = job.rows;
    if (blockIdx.x == 0) prefetch_affine(job);
    TensorRow<Access> row(job, 0);
    Value mean = 0;
    if (rows.function == ROW_LAYER_NORM)
        mean = row.template sum<0>([](Value x) { return x; }) / Value(rows.length);
    const Value rstd = inverse_deviation(&rows, row.template sum<1>([&](Value &x) {
        x -= mean;
        return x * x;
    }));
    row.record(rows.centre, mean);
    row.record(rows.rstd, rstd);
    const int64_t start = affine_start(rows, row.index());
    row.store([&](auto &pack, int position) {
        const auto weight = load_affine<Access>(job, rows.weight, start + position, 1),
                   bias = load_affine<Access>(job, rows.bias, start + position, 0);
#pragma unroll
        for (int i = 0; i < Access::LANES; i++)
            pack.lane[i] = fma(pack.lane[i] * rstd, weight.lane[i], bias.lane[i]);
    });
}

struct AddNormJob : ResidentRowsJob {
    const char *residual;
    char *sum;
};

// A decoding step waits for this kernel twice in each layer, so a row is spread over many threads.
constexpr int ADD_NORM_VALUES = LONGEST_ADD_NORM / MOST_GROUP_THREADS;

// It has the bits of an addition and a norm.
template <typename Access>
__global__ void __launch_bounds__(MOST_GROUP_THREADS)
    add_and_normalise(const __grid_constant__ AddNormJob job) {
    const Rowwise &rows = job.rows;
    if (blockIdx.x == 0) prefetch_affine(job);
    TensorRow<Access, ADD_NORM_VALUES> row(job), residual(job), weights(job);
    wait_for_turn();
    row.load(0, [&](int position) { return row.fetch(rows.input, position); });
    residual.load(0, [&](int position) { return row.fetch(job.residual, position); });
    weights.load(1, [&](int position) {
        return Access::pack(load_affine<Access>(job, rows.weight, position, 1));
    });
#pragma unroll
    for (int p = 0; p < row.PACKS; p++)
#pragma unroll
        for (int i = 0; i < Access::LANES; i++) {
            Value &x = row.packs[p].lane[i];
            x = round_as(Access::dtype(rows.dtype), x + residual.packs[p].lane[i]);
        }
    row.for_each_pack([&](const auto &pack, int position) {
        Access::store(job.sum + row.offset(position), rows.dtype, pack);
    });
    const Value rstd = inverse_deviation(&rows, row.template sum<0>([](Value x) { return x * x; }));
#pragma unroll
    for (int p = 0; p < row.PACKS; p++)
#pragma unroll
        for (int i = 0; i < Access::LANES; i++) {
            Value &x = row.packs[p].lane[i];
            x = normalise_element(x, 0, rstd, weights.packs[p].lane[i], 0);
        }
    row.store([](auto &, int) {});
}

template <typename Access>
int64_t threads_for_row(const Launch *launch, const Rowwise &rows) {
    // Few lanes would take too little of each sector at once. Few rows can spare one for each pack.
    const bool are_few = rows.rows <= launch->hardware->processors * WARP_THREADS / 4;
    const int64_t spread = are_few             ? rows.length / Access::LANES
                           : Access::LANES > 1 ? 0
                                               : ceil_div(rows.length, 4);
    return max_i64(ceil_div(rows.length, VALUES_PER_THREAD<Access>), min_i64(spread, WARP_THREADS));
}

template <typename Access>
tn_status launch_rows(const Launch *launch, const ResidentRowsJob &job) {
    const auto kernel = job.rows.function == ROW_LOG_SOFTMAX ? exponentiate<Access, true>
                        : job.rows.function != ROW_SOFTMAX   ? normalise<Access>
                        : job.is_portable                    ? exponentiate<Access, false>
                                                             : native_softmax<Access>;
    return launch_resident(launch, kernel, job.rows.rows, threads_for_row<Access>(launch, job.rows),
                           job);
}

} // namespace

bool rows_can_reside(const Launch *launch, const void *problem) {
    const Rowwise &rows = *static_cast<const Rowwise *>(problem);
    const bool has_kernel = !is_backward(rows.function) && rows.function != ROW_LOGSUMEXP &&
                            rows.function != ROW_WEIGHT_NORM;
    const int values =
        packs_fit(rows) ? VALUES_PER_THREAD<Packed<TN_FLOAT32>> : VALUES_PER_THREAD<Single>;
    return has_kernel && launch->accumulator == TN_FLOAT32 && rows.dtype != TN_FLOAT64 &&
           group_fits(ceil_div(rows.length, values));
}

tn_status cuda_resident_rows(Launch *launch, const void *problem) {
    const Rowwise &rows = *static_cast<const Rowwise *>(problem);
    const ResidentRowsJob job = {{rows, Divider::by(rows.plane)}, launch->plan != nullptr};
    const bool fit = packs_fit(rows);
    if (!fit && rows.dtype == TN_FLOAT32) return launch_rows<SingleFloat>(launch, job);
    return with_access(rows.dtype, fit,
                       [&](auto access) { return launch_rows<decltype(access)>(launch, job); });
}

tn_status cuda_add_norm(Launch *launch, const void *problem) {
    const AddNorm &norm = *static_cast<const AddNorm *>(problem);
    const Rowwise &rows = norm.rows;
    const AddNormJob job = {{{rows, Divider::by(1)}, false}, norm.residual, norm.sum};
    const bool fit = packs_fit(rows) && is_aligned(norm.residual) && is_aligned(norm.sum);
    return with_access(rows.dtype, fit, [&](auto access) {
        using Access = decltype(access);
        return launch_resident(launch, add_and_normalise<Access>, rows.rows,
                               ceil_div(rows.length, ADD_NORM_VALUES), job);
    });
}
