// Gathers of slices, and lookups of single elements and of keys.
#include "backends/cuda/native/keys.cuh"

namespace {

struct GpuGatherJob {
    Gather gather;
    Divider words_per_entry, count;
};

template <typename Word>
__global__ void gather_words(const __grid_constant__ GpuGatherJob job) {
    const Gather &gather = job.gather;
    const Indices &indices = gather.indices;
    const int64_t word = thread_in_grid(), words = job.words_per_entry.divisor;
    const int64_t entry = job.words_per_entry.quotient(word), outer = job.count.quotient(entry);
    if (outer >= gather.outer) return;
    const int64_t index =
        resolved_index(INDEX_STRICT, indices.values[entry - outer * indices.count], indices.size);
    const Word *source = reinterpret_cast<const Word *>(gather.source);
    reinterpret_cast<Word *>(gather.output)[word] =
        index != NO_KEY ? source[(outer * indices.size + index - entry) * words + word] : Word{};
}

struct GpuLookupJob {
    Lookup lookup;
    Indexer<LOOKUP_OPERANDS> indexer;

    template <typename T>
    __device__ T *element(int operand, int64_t offset) const {
        return reinterpret_cast<T *>(lookup.loop.operands[operand].data + offset);
    }
};

template <typename Word>
__global__ void look_up_elements(const __grid_constant__ GpuLookupJob job) {
    const Lookup &lookup = job.lookup;
    if (thread_in_grid() >= lookup.loop.count) return;
    const auto at = job.indexer.at(thread_in_grid());
    const int64_t index =
        resolved_index(INDEX_STRICT, *job.element<int64_t>(LOOKUP_INDEX, at.of[LOOKUP_INDEX]),
                       lookup.indices.size);
    *job.element<Word>(LOOKUP_OUTPUT, at.of[LOOKUP_OUTPUT]) =
        index != NO_KEY
            ? *job.element<Word>(LOOKUP_ORIGIN, at.of[LOOKUP_ORIGIN] + index * lookup.stride)
            : Word{};
}

__global__ void look_up_keys(const __grid_constant__ GpuLookupJob job) {
    if (thread_in_grid() >= job.lookup.loop.count) return;
    const auto at = job.indexer.at(thread_in_grid());
    store_key(&job.lookup, job.element<int64_t>(LOOKUP_OUTPUT, at.of[LOOKUP_OUTPUT]),
              *job.element<int64_t>(LOOKUP_INDEX, at.of[LOOKUP_INDEX]), at.of[LOOKUP_ORIGIN]);
}

} // namespace

tn_status cuda_gather(Launch *launch, const void *problem) {
    const Gather &gather = *static_cast<const Gather *>(problem);
    const int64_t word = common_word(gather.source, gather.output, gather.entry_bytes);
    const int64_t words = gather.entry_bytes / word, count = gather.indices.count;
    const GpuGatherJob job = {gather, Divider::by(words), Divider::by(count)};
    TRY(check_indices(launch, gather.indices));
    return with_word(word, [&](auto type) {
        return launch_threads(launch, gather_words<decltype(type)>, gather.outer * count * words,
                              job);
    });
}

tn_status cuda_lookup(Launch *launch, const void *problem) {
    const Lookup &lookup = *static_cast<const Lookup *>(problem);
    const GpuLookupJob job = {lookup, Indexer<LOOKUP_OPERANDS>::over(lookup.loop)};
    TRY(check_indices(launch, lookup.indices));
    if (lookup.result != LOOKUP_ELEMENTS)
        return launch_threads(launch, look_up_keys, lookup.loop.count, job);
    return with_word(dtype_size(lookup.loop.operands[LOOKUP_OUTPUT].dtype), [&](auto type) {
        return launch_threads(launch, look_up_elements<decltype(type)>, lookup.loop.count, job);
    });
}
