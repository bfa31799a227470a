// Sorting and selection, natively and as PyTorch does them. A selection may first list the elements
// that matter. A warp, a block or the whole GPU then sorts each list, whichever its length needs.
//
// The radix sorts take 32 bits of key at a time, so that one build of each serves every dtype.
#include "backends/cuda/native/radix_select.cuh"

#include <cub/block/block_radix_sort.cuh>
#include <cub/device/device_radix_sort.cuh>

namespace {

struct OrderJob {
    Sort sort;
    Collation collation;
    bool is_bitonic;
    const unsigned *chosen; // [slice][listed] indices, or null for whole slices
    unsigned listed;
};

struct List {
    const OrderJob &job;
    int64_t number;
    Slice slice;

    __device__ List(const OrderJob &job, int64_t number)
        : job(job), number(number), slice(slice_at(&job.sort, number)) {}

    __device__ unsigned index(unsigned slot) const {
        return job.chosen ? job.chosen[number * job.listed + slot] : slot;
    }
    __device__ uint64_t key(unsigned slot) const {
        return key_at(&job.sort, slice, job.collation, index(slot));
    }
    __device__ void store(unsigned rank, unsigned slot) const {
        if (rank < job.sort.count) store_result(&job.sort, slice, rank, index(slot));
    }
};

constexpr int WARP_ITEMS = 128;

// An item's rank is the number of items that come before it.
__global__ void __launch_bounds__(BLOCK_THREADS)
    sort_in_warps(const __grid_constant__ OrderJob job) {
    __shared__ SortItem of_warps[BLOCK_THREADS / WARP_THREADS][WARP_ITEMS];
    const int64_t number = thread_in_grid() / WARP_THREADS;
    if (number >= slice_count(&job.sort)) return;
    const List list(job, number);
    const unsigned lane = threadIdx.x % WARP_THREADS;
    SortItem *items = of_warps[threadIdx.x / WARP_THREADS];
    items[lane] = {0, PADDING};
    for (unsigned slot = lane; slot < job.listed; slot += WARP_THREADS)
        items[slot] = {list.key(slot), slot};
    __syncwarp();
    if (job.is_bitonic) {
        for (int size = 2; size <= BITONIC_ITEMS; size *= 2)
            for (int stride = size / 2; stride > 0; stride /= 2) {
                if (lane < BITONIC_ITEMS / 2) bitonic_exchange(items, size, stride, lane);
                __syncwarp();
            }
        list.store(lane, unsigned(items[lane].index));
        return;
    }
    for (unsigned slot = lane; slot < job.listed; slot += WARP_THREADS) {
        const uint64_t key = items[slot].key;
        unsigned rank = 0;
        for (unsigned other = 0; other < job.listed; other++)
            rank += other < slot ? items[other].key <= key : items[other].key < key;
        list.store(rank, slot);
    }
}

constexpr int SLOTS_PER_THREAD = 16;

// Slots past the list's end have the highest key, so a stable sort leaves them last.
template <int THREADS>
__global__ void __launch_bounds__(THREADS) sort_in_blocks(const __grid_constant__ OrderJob job) {
    using Sorter = cub::BlockRadixSort<unsigned, THREADS, SLOTS_PER_THREAD, unsigned>;
    __shared__ union {
        typename Sorter::TempStorage sorter;
        unsigned slots[THREADS * SLOTS_PER_THREAD];
    } shared;
    const List list(job, blockIdx.x);
    const int bits = 8 * job.sort.format.bytes;
    unsigned keys[SLOTS_PER_THREAD], slots[SLOTS_PER_THREAD];
#pragma unroll 1
    for (int shift = 0; shift < bits; shift += 32) {
#pragma unroll
        for (int i = 0; i < SLOTS_PER_THREAD; i++) {
            const unsigned place = threadIdx.x * SLOTS_PER_THREAD + i;
            slots[i] = shift == 0 ? place : shared.slots[place];
            keys[i] = slots[i] < job.listed ? unsigned(list.key(slots[i]) >> shift) : ~0U;
        }
        __syncthreads();
        Sorter(shared.sorter).SortBlockedToStriped(keys, slots, 0, min(bits, 32));
        __syncthreads();
#pragma unroll
        for (int i = 0; i < SLOTS_PER_THREAD; i++)
            shared.slots[i * THREADS + threadIdx.x] = slots[i];
        __syncthreads();
    }
    for (unsigned rank = threadIdx.x; rank < job.sort.count; rank += THREADS)
        list.store(rank, shared.slots[rank]);
}

// All the lists are sorted as one: by each part of the key, and last by the number of the list.
constexpr int BY_LIST = 64;

struct RoundJob {
    OrderJob order;
    unsigned total;
    int shift;                  // of the part of the key, or BY_LIST
    unsigned *keys, *positions; // a position counts the slots of all the lists
};

__global__ void fill_keys(const __grid_constant__ RoundJob job) {
    const int64_t i = thread_in_grid();
    if (i >= job.total) return;
    if (job.shift == 0) job.positions[i] = unsigned(i);
    const unsigned position = job.positions[i], number = position / job.order.listed,
                   slot = position % job.order.listed;
    job.keys[i] =
        job.shift == BY_LIST ? number : unsigned(List(job.order, number).key(slot) >> job.shift);
}

__global__ void store_sorted(const __grid_constant__ RoundJob job) {
    const Sort &sort = job.order.sort;
    const unsigned listed = job.order.listed, results = unsigned(results_per_slice(&sort));
    if (thread_in_grid() >= slice_count(&sort) * results) return;
    const unsigned i = unsigned(thread_in_grid()), number = i / results, place = i % results;
    const List list(job.order, number);
    const auto slot_at = [&](unsigned rank) {
        return job.positions[number * listed + rank] - number * listed;
    };
    unsigned rank = wants_one_rank(&sort) ? unsigned(sort.count) - 1 : place;
    if (sort.kind == SORT_MEDIAN && is_nan_key(sort.format, list.key(slot_at(listed - 1)))) {
        rank = listed - 1; // and from there down to the first NaN
        for (unsigned step = 1U << 30; step > 0; step /= 2)
            if (step <= rank && is_nan_key(sort.format, list.key(slot_at(rank - step))))
                rank -= step;
    }
    store_result(&sort, list.slice, place, list.index(slot_at(rank)));
}

tn_status sort_across_gpu(Launch *launch, const OrderJob &job) {
    const int64_t slices = slice_count(&job.sort), total = slices * job.listed;
    if (total > INT32_MAX)
        return FAIL(TN_ERROR_UNSUPPORTED, "CUDA sorts long slices of under 2^31 elements in all");
    const int64_t room = round_up(total, 64);
    void *memory, *temporary = nullptr;
    TRY(launch->scratch(launch, &memory, 4 * room * int64_t(sizeof(unsigned))));
    unsigned *words = static_cast<unsigned *>(memory);
    cub::DoubleBuffer<unsigned> keys(words, words + room),
        positions(words + 2 * room, words + 3 * room);
    size_t temporary_bytes = 0;
    const auto sort_pairs = [&](int bits) {
        return cuda_status(cub::DeviceRadixSort::SortPairs(temporary, temporary_bytes, keys,
                                                           positions, int(total), 0, bits,
                                                           cudaStream_t(launch->stream)),
                           "sort");
    };
    TRY(sort_pairs(32)); // with no memory, it only says how much it needs
    TRY(launch->scratch(launch, &temporary, int64_t(temporary_bytes)));

    const auto round_job = [&](int shift) {
        return RoundJob{job, unsigned(total), shift, keys.Current(), positions.Current()};
    };
    const auto sort_by = [&](int shift, int bits) {
        TRY(launch_threads(launch, fill_keys, total, round_job(shift)));
        return sort_pairs(bits);
    };
    const int bits = 8 * job.sort.format.bytes;
    for (int shift = 0; shift < bits; shift += 32)
        TRY(sort_by(shift, min(bits, 32)));
    if (slices > 1) TRY(sort_by(BY_LIST, ceil_log2(slices)));
    return launch_threads(launch, store_sorted, slices * results_per_slice(&job.sort),
                          round_job(0));
}

template <int THREADS>
tn_status launch_blocks(const Launch *launch, const OrderJob &job) {
    return launch_kernel(launch, sort_in_blocks<THREADS>, slice_count(&job.sort), 1, THREADS, job);
}

tn_status sort_lists(Launch *launch, const OrderJob &job) {
    if (job.listed <= WARP_ITEMS)
        return launch_threads(launch, sort_in_warps, slice_count(&job.sort) * WARP_THREADS, job);
    if (job.listed <= 64 * SLOTS_PER_THREAD) return launch_blocks<64>(launch, job);
    if (job.listed <= 256 * SLOTS_PER_THREAD) return launch_blocks<256>(launch, job);
    if (job.listed <= 512 * SLOTS_PER_THREAD) return launch_blocks<512>(launch, job);
    return sort_across_gpu(launch, job);
}

// A short slice is sorted as soon as it is searched, and a few long ones would leave most of the
// GPU idle. Only a selection leaves topk's results in PyTorch's order, though.
bool selects_first(const Sort &sort, bool imitates) {
    if (sort.kind == SORT_ALL) return false;
    if (sort.kind == SORT_TOP_K && imitates) return true;
    if (sort.kind == SORT_TOP_K && sort.length <= WARP_ITEMS) return false;
    return sort.length <= 1 << 15 || slice_count(&sort) >= 64;
}

__global__ void pick_values(const __grid_constant__ Sort sort) {
    if (thread_in_grid() < slice_count(&sort)) pick_value(&sort, thread_in_grid());
}

} // namespace

tn_status cuda_sort(Launch *launch, const void *problem) {
    const Sort &sort = *static_cast<const Sort *>(problem);
    if (sort.length > INT32_MAX)
        return FAIL(TN_ERROR_UNSUPPORTED, "CUDA sorts slices of under 2^31 elements");
    // CUDA takes no plan but the one that imitates it.
    const bool imitates = launch->plan && !wants_one_rank(&sort);
    OrderJob job = {sort, imitates ? gpu_collation(&sort) : BY_VALUE,
                    imitates && gpu_sorts_bitonically(&sort), nullptr, unsigned(sort.length)};
    if (!selects_first(sort, imitates)) return sort_lists(launch, job);

    SelectJob selection = {sort, imitates ? BY_RADIX_SELECT : BY_VALUE, nullptr};
    if (wants_one_rank(&sort) || (imitates && sort.may_stay_unsorted))
        return launch_selection(launch, selection);
    void *chosen;
    TRY(launch->scratch(launch, &chosen,
                        slice_count(&sort) * sort.count * int64_t(sizeof(unsigned))));
    job.chosen = selection.chosen = static_cast<unsigned *>(chosen);
    job.listed = unsigned(sort.count);
    TRY(launch_selection(launch, selection));
    return sort_lists(launch, job);
}

tn_status cuda_pick(Launch *launch, const void *problem) {
    const Sort &sort = *static_cast<const Sort *>(problem);
    return launch_threads(launch, pick_values, slice_count(&sort), sort);
}
