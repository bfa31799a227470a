#include "backends/cuda/native/keys.cuh"

#include <cub/device/device_radix_sort.cuh>

namespace {

// A search for the first position that has some property. Atomics find the same one in any order.
template <typename Property>
struct Search {
    Property holds_at;
    int64_t count;
    unsigned long long *first; // NULL if the alarm is all that is wanted
    Alarm alarm;
};

template <typename Property>
__global__ void find_first(const __grid_constant__ Search<Property> search) {
    const int64_t i = thread_in_grid();
    if (i >= search.count || !search.holds_at(i)) return;
    if (search.first) atomicMin(search.first, (unsigned long long)i);
    search.alarm.raise();
}

tn_status fill_bytes(const Launch *launch, void *memory, int value, int64_t bytes) {
    return cuda_status(cudaMemsetAsync(memory, value, bytes, cudaStream_t(launch->stream)),
                       "fill memory");
}

// Waits for the stream. The position is negative if there is none.
template <typename Property>
tn_status search_for(Launch *launch, int64_t *position, int64_t count, Property property) {
    void *first;
    TRY(launch->scratch(launch, &first, sizeof *position));
    TRY(fill_bytes(launch, first, 0xff, sizeof *position));
    TRY(launch_threads(
        launch, find_first<Property>, count,
        Search<Property>{property, count, static_cast<unsigned long long *>(first), {}}));
    return read_back(launch, position, first, sizeof *position);
}

struct IsBadIndex {
    Indices indices;
    __device__ bool operator()(int64_t i) const {
        return resolved_index(indices.rule, indices.values[i], indices.size) == NO_KEY;
    }
};

struct IsContended {
    Scatter scatter;
    SortedKeys sorted;
    int64_t harmless_terms, suspect_elements;
    __device__ bool operator()(int64_t i) const {
        return group_exceeds(&scatter, sorted, i, harmless_terms) ||
               (i < suspect_elements && is_negative_zero(&scatter, i));
    }
};

struct Numbering {
    Indices indices;
    Divider entries_per_block;
    int64_t *keys, *positions;
    Alarm alarm;
};

__global__ void number_keys(const __grid_constant__ Numbering job) {
    const int64_t i = thread_in_grid();
    if (i >= job.indices.count) return;
    const int64_t place = checked_index(job.indices, job.indices.values[i], job.alarm);
    job.keys[i] =
        place == NO_KEY ? place : job.entries_per_block.quotient(i) * job.indices.size + place;
    job.positions[i] = i;
}

tn_status radix_sort(Launch *launch, SortedKeys *sorted, const Scatter &scatter, Alarm alarm) {
    const int64_t count = scatter.count;
    if (count > INT32_MAX) return FAIL(TN_ERROR_UNSUPPORTED, "there are too many indices to sort");
    void *memory, *workspace = nullptr;
    TRY(launch->scratch(launch, &memory, 4 * count * sizeof(int64_t)));
    int64_t *numbers = static_cast<int64_t *>(memory), *unsorted = numbers + count,
            *keys = unsorted + count, *positions = keys + count;
    // These bits leave room for NO_KEY, which then comes last.
    const int bits = ceil_log2(scatter.size + 1);
    size_t bytes = 0;
    const auto sort = [&] {
        return cuda_status(cub::DeviceRadixSort::SortPairs(
                               workspace, bytes, reinterpret_cast<const uint64_t *>(unsorted),
                               reinterpret_cast<uint64_t *>(keys), numbers, positions, int(count),
                               0, bits, cudaStream_t(launch->stream)),
                           "sort");
    };
    TRY(sort()); // with no workspace, this only says how much it needs
    TRY(launch->scratch(launch, &workspace, max_i64(int64_t(bytes), 1)));
    TRY(launch_threads(
        launch, number_keys, count,
        Numbering{scatter.indices, Divider::by(count / scatter.blocks), unsorted, numbers, alarm}));
    *sorted = {keys, positions};
    return sort();
}

struct GroupSearch {
    const int64_t *keys;
    int64_t count, size;
    int64_t *starts;
};

__global__ void find_starts(const __grid_constant__ GroupSearch job) {
    const int64_t key = thread_in_grid();
    if (key > job.size) return;
    int64_t low = 0, high = job.count;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (uint64_t(job.keys[middle]) < uint64_t(key))
            low = middle + 1;
        else
            high = middle;
    }
    job.starts[key] = low;
}

template <typename Word>
__global__ void assign_words(const __grid_constant__ GroupThreads job) {
    const auto [group, outer, lane] = job.share();
    if (group.count == 0) return;
    const char *source = source_row(&job.scatter, outer, group.positions[group.count - 1]);
    reinterpret_cast<Word *>(output_row(&job.scatter, outer, group.key))[lane] =
        reinterpret_cast<const Word *>(source)[lane];
}

} // namespace

tn_status queue_check(const Launch *launch, const Indices &indices, Alarm alarm) {
    return launch_threads(launch, find_first<IsBadIndex>, indices.count,
                          Search<IsBadIndex>{{indices}, indices.count, nullptr, alarm});
}

tn_status check_indices(Launch *launch, const Indices &indices) {
    bool was_raised;
    TRY(watch(launch, &was_raised,
              [&](Alarm alarm) { return queue_check(launch, indices, alarm); }));
    int64_t position = -1, index;
    if (was_raised) TRY(search_for(launch, &position, indices.count, IsBadIndex{indices}));
    if (position < 0) return TN_OK;
    TRY(read_back(launch, &index, indices.values + position, sizeof index));
    return fail_index(&indices, index);
}

tn_status sort_keys(Launch *launch, SortedKeys *sorted, const Scatter &scatter,
                    const ScatterPlan &plan, Alarm alarm) {
    TRY(radix_sort(launch, sorted, scatter, alarm));
    if (plan.harmless_terms && !launch->capturing) {
        const int64_t suspects =
            plan.adds_in_pairs && scatter.input ? output_elements(&scatter) : 0;
        int64_t position;
        TRY(search_for(launch, &position, max_i64(scatter.count, suspects),
                       IsContended{scatter, *sorted, plan.harmless_terms, suspects}));
        launch->is_uncontended = position < 0;
    }
    return TN_OK;
}

tn_status find_groups(Launch *launch, const int64_t **starts, const Scatter &scatter,
                      SortedKeys sorted) {
    void *memory;
    TRY(launch->scratch(launch, &memory, (scatter.size + 1) * sizeof(int64_t)));
    const GroupSearch job = {sorted.keys, scatter.count, scatter.size,
                             static_cast<int64_t *>(memory)};
    *starts = job.starts;
    return launch_threads(launch, find_starts, scatter.size + 1, job);
}

tn_status start_output(const Launch *launch, const Scatter &scatter) {
    if (!scatter.input) return fill_bytes(launch, scatter.output, 0, output_bytes(&scatter));
    if (scatter.input == scatter.output) return TN_OK;
    return cuda_status(cudaMemcpyAsync(scatter.output, scatter.input, output_bytes(&scatter),
                                       cudaMemcpyDeviceToDevice, cudaStream_t(launch->stream)),
                       "copy");
}

tn_status assign_rows(const Launch *launch, const Scatter &scatter, SortedKeys sorted) {
    const int64_t bytes = scatter.inner * dtype_size(scatter.dtype);
    const int64_t word = common_word(scatter.source, scatter.output, bytes);
    const GroupThreads job = GroupThreads::of(scatter, sorted, bytes / word);
    return with_word(word, [&](auto type) {
        return launch_threads(launch, assign_words<decltype(type)>, job.count(), job);
    });
}
