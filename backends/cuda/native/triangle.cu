// tril and triu. What is cleared is never read.
#include "backends/cuda/common/grid.cuh"
#include "ops/index/addressing.h"

namespace {

constexpr int WORDS_PER_THREAD = 2;

struct TriangleJob {
    Triangle triangle;
    int64_t words;
    Divider words_per_row, rows;
};

// Clears the bytes outside a range, which counts from the word's start.
template <typename Word>
__device__ Word trimmed(Word word, ByteRange kept) {
    char bytes[sizeof word];
    memcpy(bytes, &word, sizeof word);
    for (int i = 0; i < int(sizeof word); i++)
        if (i < kept.begin || i >= kept.end) bytes[i] = 0;
    memcpy(&word, bytes, sizeof word);
    return word;
}

template <typename Word>
__global__ void keep_triangle(const __grid_constant__ TriangleJob job) {
    constexpr int64_t SIZE = sizeof(Word);
    Word words[WORDS_PER_THREAD] = {};
#pragma unroll
    for (int i = 0; i < WORDS_PER_THREAD; i++) {
        const int64_t at = item_of_thread<WORDS_PER_THREAD>(i),
                      row = job.words_per_row.quotient(at),
                      offset = (at - row * job.words_per_row.divisor) * SIZE;
        const ByteRange kept = kept_bytes(&job.triangle, job.rows.remainder(row));
        if (at >= job.words || offset + SIZE <= kept.begin || offset >= kept.end) continue;
        words[i] = reinterpret_cast<const Word *>(job.triangle.input)[at];
        if (offset < kept.begin || offset + SIZE > kept.end)
            words[i] = trimmed(words[i], {kept.begin - offset, kept.end - offset});
    }
#pragma unroll
    for (int i = 0; i < WORDS_PER_THREAD; i++)
        if (const int64_t at = item_of_thread<WORDS_PER_THREAD>(i); at < job.words)
            reinterpret_cast<Word *>(job.triangle.output)[at] = words[i];
}

} // namespace

tn_status cuda_triangle(Launch *launch, const void *problem) {
    const Triangle &triangle = *static_cast<const Triangle *>(problem);
    const int64_t row_bytes = triangle.columns * triangle.element_bytes,
                  word = common_word(triangle.input, triangle.output, row_bytes);
    const TriangleJob job = {triangle, triangle.matrices * triangle.rows * row_bytes / word,
                             Divider::by(row_bytes / word), Divider::by(triangle.rows)};
    return with_word(word, [&](auto type) {
        return launch_threads(launch, keep_triangle<decltype(type)>,
                              ceil_div(job.words, WORDS_PER_THREAD), job);
    });
}
