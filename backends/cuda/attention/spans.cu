#include "backends/cuda/attention/spans.cuh"

#include <cuda_bf16.h>

namespace {

constexpr int LONGEST_ROW_OF_WARP = 8192;

struct SpanJob {
    Heads mask;
    Span *spans;
    int64_t rows;
    int heads, queries, keys; // the first two are 1 where the mask broadcasts them
};

// So many threads take each row.
template <typename Element, int THREADS>
__global__ void scan_mask(const SpanJob job) {
    wait_for_turn();
    const int64_t i = thread_in_grid() / THREADS, head = i / job.queries;
    if (i >= job.rows) return;
    const Row row = {int(head / job.heads), int(head % job.heads), int(i % job.queries)};
    const Span span = with_mask_row<Element>(
        job.mask, row, [&](const auto &mask) { return scan_span<THREADS>(mask, job.keys); });
    if (threadIdx.x % THREADS == 0) job.spans[i] = span;
}

template <int THREADS>
tn_status launch_scan(const Launch *launch, const SpanJob &job) {
    const auto kernel =
        job.mask.dtype == TN_FLOAT16 ? scan_mask<half, THREADS> : scan_mask<nv_bfloat16, THREADS>;
    return launch_early(launch, kernel, ceil_div(job.rows * THREADS, BLOCK_THREADS), 1,
                        BLOCK_THREADS, job);
}

} // namespace

tn_status find_spans(Launch *launch, SpanTable *table, const Attention &attention) {
    const Heads &mask = attention.bias;
    const int64_t samples = mask.batch_stride ? attention.batch : 1,
                  heads = mask.head_stride ? attention.query.count : 1,
                  queries = mask.row_stride ? attention.queries : 1,
                  rows = samples * heads * queries;
    void *memory;
    TRY(launch->scratch(launch, &memory, rows * sizeof(Span)));
    *table = {static_cast<Span *>(memory), samples > 1 ? heads * queries : 0,
              heads > 1 ? queries : 0, queries > 1};
    const SpanJob job = {mask, table->spans, rows, int(heads), int(queries), int(attention.keys)};
    return attention.keys > LONGEST_ROW_OF_WARP ? launch_scan<BLOCK_THREADS>(launch, job)
                                                : launch_scan<WARP_THREADS>(launch, job);
}
