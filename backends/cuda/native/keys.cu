#include "backends/cuda/native/keys.cuh"

#include <cub/device/device_radix_sort.cuh>

namespace {

// A search for the first position that has some property. Atomics find the same one in any order.
template <typename Property>
struct Search {
    Property holds_at;
    int64_t count;
    unsigned long long *first;
};

template <typename Property>
__global__ void find_first(const __grid_constant__ Search<Property> search) {
    const int64_t i = thread_in_grid();
    if (i < search.count && search.holds_at(i)) atomicMin(search.first, (unsigned long long)i);
}

tn_status read_back(const Launch *launch, int64_t *value, const void *from) {
    TRY(cuda_status(cudaMemcpyAsync(value, from, sizeof *value, cudaMemcpyDeviceToHost,
                                    cudaStream_t(launch->stream)),
                    "copy"));
    return cuda_status(cudaStreamSynchronize(cudaStream_t(launch->stream)), "finish its work");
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
        Search<Property>{property, count, static_cast<unsigned long long *>(first)}));
    return read_back(launch, position, first);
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
    int64_t *positions;
    int64_t count;
};

__global__ void number_positions(const __grid_constant__ Numbering job) {
    const int64_t i = thread_in_grid();
    if (i < job.count) job.positions[i] = i;
}

tn_status sort_keys(Launch *launch, SortedKeys *sorted, const Scatter &scatter) {
    const int64_t count = scatter.count;
    if (count > INT32_MAX) return FAIL(TN_ERROR_UNSUPPORTED, "there are too many indices to sort");
    void *memory, *workspace = nullptr;
    TRY(launch->scratch(launch, &memory, 3 * count * sizeof(int64_t)));
    int64_t *numbers = static_cast<int64_t *>(memory), *keys = numbers + count,
            *positions = keys + count;
    // These bits leave room for NO_KEY, which then comes last.
    const int bits = ceil_log2(scatter.size + 1);
    size_t bytes = 0;
    const auto sort = [&] {
        return cuda_status(cub::DeviceRadixSort::SortPairs(
                               workspace, bytes, reinterpret_cast<const uint64_t *>(scatter.keys),
                               reinterpret_cast<uint64_t *>(keys), numbers, positions, int(count),
                               0, bits, cudaStream_t(launch->stream)),
                           "sort");
    };
    TRY(sort()); // with no workspace, this only says how much it needs
    TRY(launch->scratch(launch, &workspace, max_i64(int64_t(bytes), 1)));
    TRY(launch_threads(launch, number_positions, count, Numbering{numbers, count}));
    *sorted = {keys, positions};
    return sort();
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

// An assertion on the device would cost the process its CUDA context, so the host waits and asks.
tn_status check_indices(Launch *launch, const Indices &indices) {
    if (indices.are_valid || launch->capturing) return TN_OK;
    int64_t position, index;
    TRY(search_for(launch, &position, indices.count, IsBadIndex{indices}));
    if (position < 0) return TN_OK;
    TRY(read_back(launch, &index, indices.values + position));
    return fail_index(&indices, index);
}

tn_status start_scatter(Launch *launch, SortedKeys *sorted, const Scatter &scatter,
                        const ScatterPlan &plan) {
    TRY(sort_keys(launch, sorted, scatter));
    if (plan.harmless_terms && !launch->capturing) {
        const int64_t suspects =
            plan.adds_in_pairs && scatter.input ? output_elements(&scatter) : 0;
        int64_t position;
        TRY(search_for(launch, &position, max_i64(scatter.count, suspects),
                       IsContended{scatter, *sorted, plan.harmless_terms, suspects}));
        launch->is_uncontended = position < 0;
    }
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
