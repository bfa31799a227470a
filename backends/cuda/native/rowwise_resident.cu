// Softmax and the norms, with a whole row in its thread group's registers, so that it is read only
// once. Except in native_softmax, sums and formulas are the portable profile's, so this serves it
// too.
#include "backends/cuda/common/canonical_nan.cuh"
#include "backends/cuda/common/thread_group.cuh"
#include "backends/cuda/native/rowwise.cuh"
#include "functions/exp.h"
#include "functions/log.h"

#include <cfloat>

namespace {

template <typename Access>
constexpr int VALUES_PER_THREAD = Access::LANES > 1 ? 32 : 8;
constexpr int CLUSTERED_BLOCK = 512; // two of those fit an SM, and take turns

struct ResidentRowsJob : RowJob {
    bool is_portable;
};

// A warp has a stretch of the row, and its lanes take that stretch's packs in turn.
template <typename Access>
struct ResidentRow {
    static constexpr int LANES = Access::LANES, VALUES = VALUES_PER_THREAD<Access>,
                         PACKS = VALUES / LANES;
    const ResidentRowsJob &job;
    int64_t index;
    int lanes, first, length; // the length is 0 past the last row
    Values<LANES> packs[PACKS];

    __device__ ResidentRow(const ResidentRowsJob &job, Value padding)
        : job(job), index(int64_t(blockIdx.x) * blockDim.y + threadIdx.y),
          lanes(min(blockDim.x, WARP_THREADS)),
          length(index < job.rows.rows ? int(job.rows.length) : 0) {
        const int lane = threadIdx.x % WARP_THREADS;
        first = (blockIdx.y * blockDim.x + threadIdx.x - lane) * VALUES + lane * LANES;
        announce_start();
        Values<LANES> absent;
        for (Value &x : absent.lane)
            x = padding;
        typename Access::Raw raw[PACKS];
#pragma unroll
        for (int p = 0; p < PACKS; p++) {
            raw[p] = Access::pack(absent);
            if (has(p)) raw[p] = Access::fetch(job.rows.input + offset(p), job.rows.dtype);
        }
        wait_for_starts();
#pragma unroll
        for (int p = 0; p < PACKS; p++)
            packs[p] = Access::unpack(raw[p]);
    }

    __device__ int position(int p) const {
        return first + p * lanes * LANES;
    }
    __device__ bool has(int p) const {
        return position(p) < length;
    }
    __device__ int64_t offset(int p) const {
        return (index * length + position(p)) * dtype_size(Access::dtype(job.rows.dtype));
    }

    // It may overlook a NaN, which the sum of the exponentials will not.
    __device__ Value largest_in_warp() const {
        Value most = VALUE_LOWEST;
#pragma unroll
        for (int i = 0; i < VALUES; i++)
            most = fmax(most, packs[i / LANES].lane[i % LANES]);
        return reduce_lanes<REDUCE_MAX>(most, lanes);
    }

    // `term` may also change the element that it is given.
    template <int EXCHANGE, typename Term>
    __device__ Value sum(Term term) {
        Value sums[PACKS];
#pragma unroll
        for (int p = 0; p < PACKS; p++) {
            Value terms[LANES];
#pragma unroll
            for (int i = 0; i < LANES; i++)
                terms[i] = term(packs[p].lane[i]);
            sums[p] =
                reduce_lanes<REDUCE_SUM>(has(p) ? tree_of<REDUCE_SUM, LANES>(terms) : 0, lanes);
        }
        return reduce_warps<REDUCE_SUM, EXCHANGE>(tree_of<REDUCE_SUM, PACKS>(sums)) + 0;
    }

    // `finish` turns a pack, at its position, into results.
    template <typename Finish>
    __device__ void store(Finish finish) {
#pragma unroll
        for (int p = 0; p < PACKS; p++) {
            if (!has(p)) break;
            char *at = job.rows.output + offset(p);
            finish(packs[p], position(p));
            Access::store(at, job.rows.dtype, packs[p]);
            if (job.is_portable) canonicalise_nans(at, job.rows.dtype, packs[p].lane);
        }
    }

    __device__ void record(char *statistics, Value x) const {
        const tn_dtype dtype = job.rows.statistic_dtype;
        if (statistics && first == 0 && length > 0)
            store_canonical(statistics + index * dtype_size(dtype), dtype, x);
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
    ResidentRow<Access> row(job, VALUE_LOWEST);
    Mass own = {row.largest_in_warp(), 0};
#pragma unroll
    for (int p = 0; p < ResidentRow<Access>::PACKS; p++) {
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
    ResidentRow<Access> row(job, VALUE_LOWEST);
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
    const int64_t offset = (threadIdx.y * blockDim.x + threadIdx.x) * SECTOR_BYTES;
    if (offset >= job.plane.quotient(job.rows.length) * dtype_size(job.rows.affine_dtype)) return;
    if (job.rows.weight) prefetch(job.rows.weight + offset);
    if (job.rows.bias) prefetch(job.rows.bias + offset);
}

template <typename Access>
__global__ void __launch_bounds__(MOST_GROUP_THREADS)
    normalise(const __grid_constant__ ResidentRowsJob job) {
    const Rowwise &rows = job.rows;
    if (blockIdx.x == 0) prefetch_affine(job);
    ResidentRow<Access> row(job, 0);
    Value mean = 0;
    if (rows.function == ROW_LAYER_NORM)
        mean = row.template sum<0>([](Value x) { return x; }) / Value(rows.length);
    const Value rstd = inverse_deviation(&rows, row.template sum<1>([&](Value &x) {
        x -= mean;
        return x * x;
    }));
    row.record(rows.centre, mean);
    row.record(rows.rstd, rstd);
    const int64_t start = affine_start(rows, row.index);
    row.store([&](auto &pack, int position) {
        const auto weight = load_affine<Access>(job, rows.weight, start + position, 1),
                   bias = load_affine<Access>(job, rows.bias, start + position, 0);
#pragma unroll
        for (int i = 0; i < Access::LANES; i++)
            pack.lane[i] = fma(pack.lane[i] * rstd, weight.lane[i], bias.lane[i]);
    });
}

template <typename Access>
tn_status launch_rows(const Launch *launch, const ResidentRowsJob &job) {
    const auto kernel = job.rows.function == ROW_LOG_SOFTMAX ? exponentiate<Access, true>
                        : job.rows.function != ROW_SOFTMAX   ? normalise<Access>
                        : job.is_portable                    ? exponentiate<Access, false>
                                                             : native_softmax<Access>;
    const int64_t threads = ceil_div(job.rows.length, VALUES_PER_THREAD<Access>);
    if (threads > MOST_GROUP_THREADS) {
        const int width =
            threads > CLUSTERED_BLOCK * largest_cluster() ? MOST_GROUP_THREADS : CLUSTERED_BLOCK;
        return launch_groups(launch, kernel, job.rows.rows, int(ceil_div(threads, width)), width,
                             job);
    }
    // Few lanes would take too little of each sector at once. Few rows can spare one for each pack.
    const bool are_few = job.rows.rows <= launch->hardware->processors * WARP_THREADS / 4;
    const int64_t spread = are_few             ? job.rows.length / Access::LANES
                           : Access::LANES > 1 ? 0
                                               : ceil_div(job.rows.length, 4);
    const dim3 block = block_for_group(max_i64(threads, min_i64(spread, WARP_THREADS)));
    return launch_groups(launch, kernel, ceil_div(job.rows.rows, block.y), 1, block, job);
}

} // namespace

bool rows_can_reside(const Launch *launch, const void *problem) {
    const Rowwise &rows = *static_cast<const Rowwise *>(problem);
    const bool has_kernel = !is_backward(rows.function) && rows.function != ROW_LOGSUMEXP &&
                            rows.function != ROW_WEIGHT_NORM;
    const int values =
        packs_fit(rows) ? VALUES_PER_THREAD<Packed<TN_FLOAT32>> : VALUES_PER_THREAD<Single>;
    const int64_t blocks = ceil_div(rows.length, MOST_GROUP_THREADS * values);
    return has_kernel && launch->accumulator == TN_FLOAT32 && rows.dtype != TN_FLOAT64 &&
           (blocks == 1 || blocks <= largest_cluster());
}

tn_status cuda_resident_rows(Launch *launch, const void *problem) {
    const Rowwise &rows = *static_cast<const Rowwise *>(problem);
    const ResidentRowsJob job = {{rows, Divider::by(rows.plane)}, launch->plan != nullptr};
    return with_access(rows.dtype, packs_fit(rows),
                       [&](auto access) { return launch_rows<decltype(access)>(launch, job); });
}
