// Copies that keep every bit.
#include "backends/cuda/native/transpose.cuh"

namespace {

constexpr int WORDS_PER_THREAD = 4;

template <typename Index>
struct WordCopyJob {
    char *to;
    const char *from;
    int64_t count;
    Index indexer;
};

template <typename Word, typename Index>
__global__ void copy_words(const __grid_constant__ WordCopyJob<Index> job) {
    const int64_t first = int64_t(blockIdx.x) * BLOCK_THREADS * WORDS_PER_THREAD + threadIdx.x;
    Word words[WORDS_PER_THREAD];
    int64_t destinations[WORDS_PER_THREAD];
    wait_for_turn();
#pragma unroll
    for (int i = 0; i < WORDS_PER_THREAD; i++) {
        const auto offsets = job.indexer.at(min_i64(first + i * BLOCK_THREADS, job.count - 1));
        destinations[i] = offsets.of[0];
        words[i] = *reinterpret_cast<const Word *>(job.from + offsets.of[1]);
    }
#pragma unroll
    for (int i = 0; i < WORDS_PER_THREAD; i++)
        if (first + i * BLOCK_THREADS < job.count)
            *reinterpret_cast<Word *>(job.to + destinations[i]) = words[i];
}

// Pairs neighbouring words up for as long as both sides allow. Returns the words' size.
int64_t widen_words(Loop &loop, int64_t size) {
    for (; size < PACK_BYTES && loop.sizes[0] % 2 == 0; size *= 2) {
        for (int i = 0; i < 2; i++)
            if (loop.operands[i].strides[0] != size ||
                !rows_are_aligned(loop, loop.operands[i], 2 * size))
                return size;
        loop.sizes[0] /= 2;
        loop.count /= 2;
        for (int i = 0; i < 2; i++)
            loop.operands[i].strides[0] *= 2;
    }
    return size;
}

template <typename Index>
tn_status launch_words(const Launch *launch, const Loop &loop, int64_t size) {
    const WordCopyJob<Index> job = {loop.operands[0].data, loop.operands[1].data, loop.count,
                                    Index::over(loop)};
    return with_word(size, [&](auto word) {
        return launch_early(launch, copy_words<decltype(word), Index>,
                            ceil_div(loop.count, WORDS_PER_THREAD * BLOCK_THREADS), 1,
                            BLOCK_THREADS, job);
    });
}

} // namespace

tn_status cuda_copy(Launch *launch, const void *problem) {
    Loop loop = *static_cast<const Loop *>(problem);
    const Operand &to = loop.operands[0], &from = loop.operands[1];
    const int64_t element = dtype_size(to.dtype);
    launch->kernel = "copy";
    if (loop.rank == 1 && to.strides[0] == element && from.strides[0] == element)
        return cuda_status(cudaMemcpyAsync(to.data, from.data, loop.count * element,
                                           cudaMemcpyDeviceToDevice, cudaStream_t(launch->stream)),
                           "copy");

    if (const int dim = transposed_dim(loop)) {
        launch->kernel = "transpose";
        return (element == 8   ? launch_transpose<uint64_t>
                : element == 4 ? launch_transpose<uint32_t>
                : element == 2 ? launch_transpose<uint16_t>
                               : launch_transpose<uint8_t>)(launch, loop, dim);
    }
    const int64_t word = widen_words(loop, element);
    return NarrowIndexer<2>::suits(loop) ? launch_words<NarrowIndexer<2>>(launch, loop, word)
                                         : launch_words<Indexer<2>>(launch, loop, word);
}
