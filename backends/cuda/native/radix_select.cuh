// Finds each slice's lowest elements without sorting it. A block takes a slice.
#pragma once

#include "backends/cuda/common/grid.cuh"
#include "ops/sort/formulas.h"

namespace {

constexpr unsigned ALL_LANES = ~0U;
constexpr int DIGITS = 256, MOST_SELECTING_THREADS = 1024, KEYS_IN_FLIGHT = 4;

struct SelectJob {
    Sort sort;
    Collation collation;
    unsigned *chosen; // [slice][count] indices, or null if they are the results
};

// A slice's keys. Every pass computes them anew, so they are specialised for the element's width.
template <typename Word>
struct Keys {
    const SelectJob &job;
    const Word *elements;

    __device__ Keys(const SelectJob &job, Slice slice)
        : job(job), elements(reinterpret_cast<const Word *>(job.sort.input) + slice.input) {}

    __device__ KeyFormat format() const {
        return {int(sizeof(Word)), Word(job.sort.format.sign), Word(job.sort.format.infinity)};
    }
    __device__ Word operator[](unsigned index) const {
        return Word(sort_key(format(), job.collation, job.sort.descending,
                             elements[index * job.sort.inner]));
    }
};

// The highest key that is chosen, and how many of the elements that have it are.
struct Threshold {
    uint64_t key;
    unsigned equals;
};

// The digit that holds the `rank`-th key, and its rank among the keys with that digit. Every warp
// works it out for itself.
__device__ Threshold find_digit(const unsigned *counts, unsigned rank) {
    constexpr int SHARE = DIGITS / WARP_THREADS;
    const int lane = threadIdx.x % WARP_THREADS;
    unsigned own = 0;
    for (int i = 0; i < SHARE; i++)
        own += counts[lane * SHARE + i];
    unsigned through = own;
    for (int distance = 1; distance < WARP_THREADS; distance *= 2) {
        const unsigned earlier = __shfl_up_sync(ALL_LANES, through, distance);
        if (lane >= distance) through += earlier;
    }
    const int holder = __ffs(__ballot_sync(ALL_LANES, through >= rank)) - 1;
    rank -= __shfl_sync(ALL_LANES, through - own, holder);
    unsigned digit = holder * SHARE;
    for (; rank > counts[digit]; digit++)
        rank -= counts[digit];
    return {digit, rank};
}

// Settles the key a byte at a time, from the most significant.
template <typename Word>
__device__ Threshold find_threshold(const Keys<Word> &keys) {
    __shared__ unsigned counts[DIGITS];
    const Sort &sort = keys.job.sort;
    const unsigned length = unsigned(sort.length);
    Threshold found = {0, unsigned(sort.count)};
    Word settled = 0;
#pragma unroll 1
    for (int shift = 8 * (int(sizeof(Word)) - 1); shift >= 0; shift -= 8) {
        for (unsigned i = threadIdx.x; i < DIGITS; i += blockDim.x)
            counts[i] = 0;
        __syncthreads();
        bool has_nan = false;
        for (unsigned first = threadIdx.x; first < length; first += KEYS_IN_FLIGHT * blockDim.x) {
            Word loaded[KEYS_IN_FLIGHT];
#pragma unroll
            for (int i = 0; i < KEYS_IN_FLIGHT; i++)
                loaded[i] = keys[min(first + i * blockDim.x, length - 1)];
#pragma unroll
            for (int i = 0; i < KEYS_IN_FLIGHT; i++) {
                has_nan |= is_nan_key(keys.format(), loaded[i]);
                if (first + i * blockDim.x < length && (loaded[i] & settled) == Word(found.key))
                    atomicAdd(&counts[loaded[i] >> shift & (DIGITS - 1)], 1U);
            }
        }
        if (__syncthreads_or(has_nan && sort.kind == SORT_MEDIAN))
            return {highest_key(sort.format), 1};
        const Threshold digit = find_digit(counts, found.equals);
        found = {found.key | digit.key << shift, digit.equals};
        settled |= Word(uint64_t(DIGITS - 1) << shift);
        __syncthreads();
    }
    return found;
}

__device__ void choose(const SelectJob &job, Slice slice, unsigned place, unsigned index) {
    if (job.chosen)
        job.chosen[blockIdx.x * job.sort.count + place] = index;
    else
        store_result(&job.sort, slice, place, index);
}

// Lists the elements below the threshold in the order of their indices, and then those that equal
// it, as PyTorch's gatherTopK does. Each warp counts a stretch of the slice, and then lists it.
template <typename Word>
__global__ void __launch_bounds__(MOST_SELECTING_THREADS)
    select_lowest(const __grid_constant__ SelectJob job) {
    __shared__ uint2 of_warps[MOST_SELECTING_THREADS / WARP_THREADS];
    const Sort &sort = job.sort;
    const Slice slice = slice_at(&sort, blockIdx.x);
    const Keys<Word> keys(job, slice);
    const Threshold threshold = find_threshold(keys);
    const unsigned warp = threadIdx.x / WARP_THREADS, lane = threadIdx.x % WARP_THREADS,
                   length = unsigned(sort.length), count = unsigned(sort.count),
                   stretch = (length + blockDim.x - 1) / blockDim.x * WARP_THREADS,
                   begin = warp * stretch, end = min(begin + stretch, length);
    // The lanes whose elements are below the threshold, and those whose elements equal it.
    const auto vote = [&](unsigned index) {
        const Word key = keys[min(index, length - 1)], limit = Word(threshold.key);
        return make_uint2(__ballot_sync(ALL_LANES, index < end && key < limit),
                          __ballot_sync(ALL_LANES, index < end && key == limit));
    };
    uint2 own = {0, 0};
    for (unsigned first = begin; first < end; first += WARP_THREADS) {
        const uint2 lanes = vote(first + lane);
        own.x += __popc(lanes.x);
        own.y += __popc(lanes.y);
    }
    if (lane == 0) of_warps[warp] = own;
    __syncthreads();

    uint2 next = {0, count - threshold.equals};
    for (unsigned earlier = 0; earlier < warp; earlier++) {
        next.x += of_warps[earlier].x;
        next.y += of_warps[earlier].y;
    }
    const unsigned lowest_place = wants_one_rank(&sort) ? count - 1 : 0, bit = 1U << lane;
    for (unsigned first = begin; first < end; first += WARP_THREADS) {
        const uint2 lanes = vote(first + lane);
        if ((lanes.x | lanes.y) == 0) continue;
        const bool is_below = (lanes.x & bit) && !wants_one_rank(&sort), is_equal = lanes.y & bit;
        const unsigned place =
            is_equal ? next.y + __popc(lanes.y & (bit - 1)) : next.x + __popc(lanes.x & (bit - 1));
        if ((is_below || is_equal) && place >= lowest_place && place < count)
            choose(job, slice, place - lowest_place, first + lane);
        next.x += __popc(lanes.x);
        next.y += __popc(lanes.y);
    }
}

tn_status launch_selection(const Launch *launch, const SelectJob &job) {
    const int64_t slices = slice_count(&job.sort);
    const int share = slices < launch->hardware->processors ? 4 : 32; // elements for each thread
    const int threads =
        power_of_two_within(max_i64(job.sort.length / share, WARP_THREADS), MOST_SELECTING_THREADS);
    const int bytes = job.sort.format.bytes;
    void (*kernel)(SelectJob) = bytes == 8   ? select_lowest<uint64_t>
                                : bytes == 4 ? select_lowest<uint32_t>
                                : bytes == 2 ? select_lowest<uint16_t>
                                             : select_lowest<uint8_t>;
    return launch_kernel(launch, kernel, slices, 1, threads, job);
}

} // namespace
