// An assignment of a few slices, as when a token enters a KV cache. It needs no sort: each thread
// looks for a later entry that would overwrite its own.
#include "backends/cuda/native/keys.cuh"

namespace {

constexpr int MOST_ENTRIES = 16;

struct FewSlicesJob {
    Scatter scatter;
    Divider words_per_slice, entries;
    Alarm alarm;
};

template <typename Word>
__global__ void assign_slices(const __grid_constant__ FewSlicesJob job) {
    const Scatter &scatter = job.scatter;
    const Indices &indices = scatter.indices;
    const int64_t word = thread_in_grid(), slice = job.words_per_slice.quotient(word),
                  outer = job.entries.quotient(slice), entry = slice - outer * scatter.count;
    wait_for_turn();
    if (outer >= scatter.outer) return;
    const Word value = reinterpret_cast<const Word *>(scatter.source)[word];
    const int64_t key = checked_index(indices, indices.values[entry], job.alarm);
    bool stays = key != NO_KEY;
    for (int64_t later = entry + 1; later < scatter.count; later++)
        stays &= checked_index(indices, indices.values[later], job.alarm) != key;
    Word *output = reinterpret_cast<Word *>(scatter.output);
    if (stays)
        output[word + (outer * scatter.size + key - slice) * job.words_per_slice.divisor] = value;
}

} // namespace

bool assigns_few_slices(const Launch *launch, const void *problem) {
    const Scatter &scatter = *static_cast<const Scatter *>(problem);
    const bool imitates_atomics =
        launch->plan && static_cast<const ScatterPlan *>(launch->plan)->harmless_terms;
    return scatter.op == SCATTER_ASSIGN && scatter.count <= MOST_ENTRIES && scatter.blocks == 1 &&
           !imitates_atomics;
}

tn_status cuda_scatter_few(Launch *launch, const void *problem) {
    const Scatter &scatter = *static_cast<const Scatter *>(problem);
    const int64_t bytes = scatter.inner * dtype_size(scatter.dtype),
                  word = common_word(scatter.source, scatter.output, bytes),
                  words = scatter.outer * scatter.count * (bytes / word);
    return with_checked(launch, scatter.indices, [&](Alarm alarm) {
        const FewSlicesJob job = {scatter, Divider::by(bytes / word), Divider::by(scatter.count),
                                  alarm};
        TRY(start_output(launch, scatter));
        return with_word(word, [&](auto type) {
            return launch_early(launch, assign_slices<decltype(type)>,
                                ceil_div(words, BLOCK_THREADS), 1, BLOCK_THREADS, job);
        });
    });
}
