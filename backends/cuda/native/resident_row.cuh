// A row that stays in the registers of a thread group, so that it is read only once. Its sums are
// pairwise, as the portable profile's are.
#pragma once

#include "backends/cuda/common/access.cuh"
#include "backends/cuda/common/thread_group.cuh"

namespace {

// Adds up each of the sums over `lanes` threads, and then those totals. Lanes that exchange half of
// their sums at each step add the same pairs with fewer shuffles.
template <int COUNT>
__device__ __forceinline__ Value sum_lanes_then_packs(Value (&sums)[COUNT], int lanes) {
    if (lanes < WARP_THREADS) {
#pragma unroll
        for (Value &sum : sums)
            sum = reduce_lanes<REDUCE_SUM>(sum, lanes);
        return tree_of<REDUCE_SUM, COUNT>(sums);
    }
#pragma unroll
    for (int distance = 1; distance < COUNT; distance *= 2) {
        const bool keeps_odd = threadIdx.x & distance;
#pragma unroll
        for (int i = 0; i < COUNT / (2 * distance); i++) {
            const Value even = sums[2 * i], odd = sums[2 * i + 1];
            sums[i] =
                (keeps_odd ? odd : even) + __shfl_xor_sync(~0U, keeps_odd ? even : odd, distance);
        }
    }
#pragma unroll
    for (int distance = COUNT; distance < WARP_THREADS; distance *= 2)
        sums[0] += __shfl_xor_sync(~0U, sums[0], distance);
    return reduce_lanes<REDUCE_SUM>(sums[0], COUNT);
}

// A warp has a stretch of the row, and its lanes take that stretch's packs in turn.
template <typename Access, int VALUES>
struct ResidentRow {
    static constexpr int LANES = Access::LANES, PACKS = VALUES / LANES;
    int lanes, first, length; // the length is 0 for a group without a row
    Values<LANES> packs[PACKS];

    __device__ explicit ResidentRow(int length)
        : lanes(min(blockDim.x, WARP_THREADS)), length(length) {
        const int lane = threadIdx.x % WARP_THREADS;
        first = (blockIdx.y * blockDim.x + threadIdx.x - lane) * VALUES + lane * LANES;
    }

    __device__ int position(int p) const {
        return first + p * lanes * LANES;
    }
    __device__ bool has(int p) const {
        return position(p) < length;
    }

    // fetch(position) returns a raw pack.
    template <typename Fetch>
    __device__ void load(Value padding, Fetch fetch) {
        announce_start();
        Values<LANES> absent;
        for (Value &x : absent.lane)
            x = padding;
        typename Access::Raw raw[PACKS];
#pragma unroll
        for (int p = 0; p < PACKS; p++) {
            raw[p] = Access::pack(absent);
            if (has(p)) raw[p] = fetch(position(p));
        }
        wait_for_starts();
#pragma unroll
        for (int p = 0; p < PACKS; p++)
            packs[p] = Access::unpack(raw[p]);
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
            sums[p] = has(p) ? tree_of<REDUCE_SUM, LANES>(terms) : 0;
        }
        return reduce_warps<REDUCE_SUM, EXCHANGE>(sum_lanes_then_packs(sums, lanes)) + 0;
    }

    // Calls visit(pack, position) for this thread's packs.
    template <typename Visit>
    __device__ void for_each_pack(Visit visit) {
#pragma unroll
        for (int p = 0; p < PACKS; p++) {
            if (!has(p)) break;
            visit(packs[p], position(p));
        }
    }
};

// Whether a group can have this many threads.
inline bool group_fits(int64_t threads) {
    return threads <= MOST_GROUP_THREADS || threads <= MOST_GROUP_THREADS * largest_cluster();
}

// Gives each row a group of `threads`. The kernel starts with wait_for_turn.
template <typename Job>
tn_status launch_resident(const Launch *launch, void (*kernel)(Job), int64_t rows, int64_t threads,
                          const Job &job) {
    constexpr int CLUSTERED_BLOCK = 512; // two of those fit an SM, and take turns
    if (threads <= MOST_GROUP_THREADS) {
        const dim3 block = block_for_group(threads);
        return launch_early(launch, kernel, ceil_div(rows, block.y), 1, block, job);
    }
    const int width =
        threads > CLUSTERED_BLOCK * largest_cluster() ? MOST_GROUP_THREADS : CLUSTERED_BLOCK;
    return launch_groups(launch, kernel, rows, int(ceil_div(threads, width)), width, job);
}

} // namespace
