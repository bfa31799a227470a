// Sums of single elements, with no sort and no atomics. A warp keeps a line in shared memory, and
// takes its entries 32 at a time. Those that share a place take turns, so every element's terms are
// added in the source's order.
#include "backends/cuda/native/keys.cuh"
#include "ops/value.h"

namespace {

constexpr int LOADS = 16; // that a lane has in flight

struct LinesJob {
    Scatter scatter;
    int size, place_bits;
    int64_t count; // of a line's entries
    Alarm alarm;
};

// The lanes whose place is this one's. NO_KEY has all the bits set, and no place does. Ballots
// are quicker than __match_any_sync where most places differ.
__device__ unsigned lanes_sharing(int place, int bits) {
    unsigned lanes = ~0U;
    for (int bit = 0; bit < bits; bit++) {
        const bool is_set = place >> bit & 1;
        const unsigned with_bit = __ballot_sync(~0U, is_set);
        lanes &= is_set ? with_bit : ~with_bit;
    }
    return lanes;
}

__device__ void add_in_turn(Value *sums, int place, Value term, int bits) {
    const int earlier = __popc(lanes_sharing(place, bits) & ((1U << threadIdx.x) - 1));
    int wait = place == NO_KEY ? -1 : earlier;
    do {
        if (wait-- == 0) sums[place] = plus(sums[place], term);
        __syncwarp();
    } while (__any_sync(~0U, wait >= 0));
}

template <tn_dtype DTYPE>
__global__ void __launch_bounds__(WARP_THREADS) sum_lines(const __grid_constant__ LinesJob job) {
    extern __shared__ __align__(sizeof(Value)) char shared[];
    Value *sums = reinterpret_cast<Value *>(shared);
    const Scatter &scatter = job.scatter;
    const tn_dtype dtype = DTYPE == TN_NO_DTYPE ? scatter.dtype : DTYPE;
    const int64_t line = blockIdx.x, bytes = dtype_size(dtype), offset = line * job.size * bytes;
    for (int first = threadIdx.x; first < job.size; first += 2 * LOADS * WARP_THREADS) {
        Value x[2 * LOADS] = {};
#pragma unroll
        for (int i = 0, at = first; i < 2 * LOADS; i++, at += WARP_THREADS)
            if (scatter.input && at < job.size)
                x[i] = load_value(scatter.input + offset + at * bytes, dtype);
#pragma unroll
        for (int i = 0, at = first; i < 2 * LOADS; i++, at += WARP_THREADS)
            if (at < job.size) sums[at] = x[i];
    }
    __syncwarp();

    const int64_t *indices = scatter.indices.values + line % scatter.blocks * job.count;
    const char *source = scatter.source + line * job.count * bytes;
    for (int64_t first = 0; first < job.count; first += LOADS * WARP_THREADS) {
        const int left = int(min_i64(job.count - first, LOADS * WARP_THREADS));
        int64_t given[LOADS] = {};
        Value terms[LOADS] = {};
#pragma unroll
        for (int i = 0, at = threadIdx.x; i < LOADS; i++, at += WARP_THREADS) {
            if (at >= left) continue;
            given[i] = indices[first + at];
            terms[i] = load_value(source + (first + at) * bytes, dtype);
        }
#pragma unroll
        for (int i = 0, at = threadIdx.x; i < LOADS; i++, at += WARP_THREADS) {
            if (i * WARP_THREADS >= left) break;
            const int place =
                at < left ? int(checked_index(scatter.indices, given[i], job.alarm)) : NO_KEY;
            add_in_turn(sums, place, terms[i], job.place_bits);
        }
    }

#pragma unroll 8
    for (int at = threadIdx.x; at < job.size; at += WARP_THREADS)
        store_value(scatter.output + offset + at * bytes, dtype, sums[at]);
}

} // namespace

#ifdef VALUE_FLOAT32
bool lines_fit_shared_memory(const Launch *launch, const void *problem) {
    constexpr int MOST_SHARED_BYTES = 48 << 10;
    const Scatter &scatter = *static_cast<const Scatter *>(problem);
    return !launch->plan && scatter.op == SCATTER_SUM && suits_lines(&scatter) &&
           scatter.indices.size * dtype_size(launch->accumulator) <= MOST_SHARED_BYTES;
}

// A sort spreads even one long line over the whole GPU.
bool lines_are_short_or_many(const Launch *launch, const void *problem) {
    constexpr int64_t SHORT_LINE = 4096;
    const Scatter &scatter = *static_cast<const Scatter *>(problem);
    return scatter.count / scatter.blocks <= SHORT_LINE ||
           scatter.outer * scatter.blocks >= launch->hardware->processors;
}
#endif

tn_status VARIANT(cuda_scatter_lines)(Launch *launch, const void *problem) {
    const Scatter &scatter = *static_cast<const Scatter *>(problem);
    const int size = int(scatter.indices.size);
    const auto kernel =
        scatter.dtype == VALUE_DTYPE ? sum_lines<VALUE_DTYPE> : sum_lines<TN_NO_DTYPE>;
    return with_checked(launch, scatter.indices, [&](Alarm alarm) {
        const LinesJob job = {scatter, size, ceil_log2(size + 1), scatter.count / scatter.blocks,
                              alarm};
        return launch_kernel(launch, kernel, scatter.outer * scatter.blocks, 1, WARP_THREADS, job,
                             size * sizeof(Value));
    });
}
