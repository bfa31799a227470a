// Gathers of slices, and lookups of single elements and of keys.
#include "backends/cuda/native/keys.cuh"

namespace {

// Each word waits for its index, so a thread takes several.
constexpr int WORDS = 4;

struct GpuGatherJob {
    Gather gather;
    Divider words_per_entry, count;
    int64_t words;
    Alarm alarm;
};

template <typename Word>
__global__ void gather_words(const __grid_constant__ GpuGatherJob job) {
    const Indices &indices = job.gather.indices;
    const Word *source = reinterpret_cast<const Word *>(job.gather.source);
    const int64_t width = job.words_per_entry.divisor;
    int64_t given[WORDS], origins[WORDS];
    wait_for_turn();
#pragma unroll
    for (int i = 0; i < WORDS; i++) {
        const int64_t word = min_i64(item_of_thread<WORDS>(i), job.words - 1),
                      entry = job.words_per_entry.quotient(word), outer = job.count.quotient(entry);
        given[i] = indices.values[entry - outer * indices.count];
        origins[i] = (outer * indices.size - entry) * width + word;
    }
    Word words[WORDS] = {};
#pragma unroll
    for (int i = 0; i < WORDS; i++)
        if (const int64_t index = checked_index(indices, given[i], job.alarm); index != NO_KEY)
            words[i] = source[origins[i] + index * width];
#pragma unroll
    for (int i = 0; i < WORDS; i++)
        if (item_of_thread<WORDS>(i) < job.words)
            reinterpret_cast<Word *>(job.gather.output)[item_of_thread<WORDS>(i)] = words[i];
}

struct GpuLookupJob {
    Lookup lookup;
    Indexer<LOOKUP_OPERANDS> indexer;
    Alarm alarm;

    template <typename T>
    __device__ T *element(int operand, int64_t offset) const {
        return reinterpret_cast<T *>(lookup.loop.operands[operand].data + offset);
    }
};

template <typename Word>
__global__ void look_up_elements(const __grid_constant__ GpuLookupJob job) {
    const Lookup &lookup = job.lookup;
    Offsets<LOOKUP_OPERANDS> at[WORDS];
    int64_t given[WORDS];
#pragma unroll
    for (int i = 0; i < WORDS; i++) {
        at[i] = job.indexer.at(min_i64(item_of_thread<WORDS>(i), lookup.loop.count - 1));
        given[i] = *job.element<int64_t>(LOOKUP_INDEX, at[i].of[LOOKUP_INDEX]);
    }
    Word words[WORDS] = {};
#pragma unroll
    for (int i = 0; i < WORDS; i++)
        if (const int64_t index = checked_index(lookup.indices, given[i], job.alarm);
            index != NO_KEY)
            words[i] =
                *job.element<Word>(LOOKUP_ORIGIN, at[i].of[LOOKUP_ORIGIN] + index * lookup.stride);
#pragma unroll
    for (int i = 0; i < WORDS; i++)
        if (item_of_thread<WORDS>(i) < lookup.loop.count)
            *job.element<Word>(LOOKUP_OUTPUT, at[i].of[LOOKUP_OUTPUT]) = words[i];
}

__global__ void look_up_keys(const __grid_constant__ GpuLookupJob job) {
    const Lookup &lookup = job.lookup;
    if (thread_in_grid() >= lookup.loop.count) return;
    const auto at = job.indexer.at(thread_in_grid());
    const int64_t index = *job.element<int64_t>(LOOKUP_INDEX, at.of[LOOKUP_INDEX]);
    if (resolved_index(lookup.indices.rule, index, lookup.indices.size) == NO_KEY)
        job.alarm.raise();
    store_key(&lookup, job.element<int64_t>(LOOKUP_OUTPUT, at.of[LOOKUP_OUTPUT]), index,
              at.of[LOOKUP_ORIGIN]);
}

} // namespace

tn_status cuda_gather(Launch *launch, const void *problem) {
    const Gather &gather = *static_cast<const Gather *>(problem);
    const int64_t word = common_word(gather.source, gather.output, gather.entry_bytes);
    const int64_t width = gather.entry_bytes / word, count = gather.indices.count;
    return with_checked(launch, gather.indices, [&](Alarm alarm) {
        const GpuGatherJob job = {gather, Divider::by(width), Divider::by(count),
                                  gather.outer * count * width, alarm};
        return with_word(word, [&](auto type) {
            return launch_early(launch, gather_words<decltype(type)>,
                                ceil_div(job.words, WORDS * BLOCK_THREADS), 1, BLOCK_THREADS, job);
        });
    });
}

tn_status cuda_lookup(Launch *launch, const void *problem) {
    const Lookup &lookup = *static_cast<const Lookup *>(problem);
    return with_checked(launch, lookup.indices, [&](Alarm alarm) {
        const GpuLookupJob job = {lookup, Indexer<LOOKUP_OPERANDS>::over(lookup.loop), alarm};
        if (lookup.result != LOOKUP_ELEMENTS)
            return launch_threads(launch, look_up_keys, lookup.loop.count, job);
        return with_word(dtype_size(lookup.loop.operands[LOOKUP_OUTPUT].dtype), [&](auto type) {
            return launch_threads(launch, look_up_elements<decltype(type)>,
                                  ceil_div(lookup.loop.count, WORDS), job);
        });
    });
}
