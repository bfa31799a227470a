// The warps of mma_attention.cu that load. Each thread copies 16 bytes of every 16th row of a
// panel.
#pragma once

#include "backends/cuda/attention/mma_tile.cuh"

constexpr int CHUNK_COLUMNS = 8, ROW_CHUNKS = PANEL_COLUMNS / CHUNK_COLUMNS;
constexpr int CHUNK_ROW_STEP = ROLE_THREADS / ROW_CHUNKS;

// Zeros follow the first `count` elements.
__device__ __noinline__ inline void copy_strided(char *to, const uint16_t *from, int64_t stride,
                                                 int count) {
    alignas(16) uint16_t elements[CHUNK_COLUMNS];
#pragma unroll
    for (int i = 0; i < CHUNK_COLUMNS; i++)
        elements[i] = i < count ? from[i * stride] : 0;
    *reinterpret_cast<uint4 *>(to) = *reinterpret_cast<uint4 *>(elements);
}

template <int GROUPS>
class MmaProducer {
    using Memory = MmaMemory<GROUPS>;
    static constexpr int STAGES = Memory::STAGES;

    // The columns of a tensor that the tile reads.
    struct Source {
        const Heads &heads;
        int columns;
        bool is_aligned;
    };

    const MmaTile<GROUPS> &tile;
    const MmaJob &job = tile.job;
    const Attention &attention = job.attention;
    Memory &memory = hopper::shared_as<Memory>();
    const int thread = threadIdx.x % ROLE_THREADS, top = thread / ROW_CHUNKS;
    const Source queries = {attention.query, int(attention.head_size), job.has_aligned_queries},
                 keys = {attention.key, int(attention.head_size), job.has_aligned_keys},
                 values = {attention.value, tile.columns, job.has_aligned_values};
    const uint16_t *const first_key = first_row_of(keys, job.key_heads);
    const uint16_t *const first_value =
        first_row_of(values, job.value_heads) + tile.left * values.heads.column_stride;
    int stage, ahead;

  public:
    __device__ explicit MmaProducer(const MmaTile<GROUPS> &of) : tile(of) {}

    // Most spans start at key 0. This needs no wait for a kernel that may still be writing them.
    __device__ void prefetch() const {
        const int key = tile.first_key({0}) + thread;
        if (key >= attention.keys) return;
        prefetch_row(keys, first_key + key * keys.heads.row_stride);
        prefetch_row(values, first_value + key * values.heads.row_stride);
    }

    __device__ void run() {
        const uint16_t *query_rows[GROUPS];
        for (int i = 0; i < GROUPS; i++)
            query_rows[i] = row_of(queries, tile.row_at(top + i * CHUNK_ROW_STEP));
        for (Pass pass = tile.pass_after({}); pass.exists(); pass = tile.pass_after(pass)) {
            stage = ahead = 0;
            for (int start = tile.first_key(pass); start < pass.end; start += tile.key_step()) {
#pragma unroll 1
                for (int left = 0; left < keys.columns; left += PANEL_COLUMNS) {
                    load_panel<Memory::ROWS>(memory.stages[stage].queries, queries, left, tile.rows,
                                             [&](int i) { return query_rows[i]; });
                    load_block(keys, first_key, left, start, pass.end);
                }
#pragma unroll 1
                for (int left = 0; left < values.columns; left += PANEL_COLUMNS)
                    load_block(values, first_value, left, start, pass.end);
            }
            for (int i = 0; i < STAGES - 2; i++)
                advance();
            hand_over_panel(); // the next pass starts with every stage free
        }
    }

  private:
    __device__ static const uint16_t *row_of(const Source &source, Row row) {
        return reinterpret_cast<const uint16_t *>(source.heads.data) + offset_of(source.heads, row);
    }

    __device__ const uint16_t *first_row_of(const Source &source, NarrowDivider sharing) const {
        return row_of(source, {tile.sample, int(sharing.quotient(tile.head)), 0});
    }

    __device__ static void prefetch_row(const Source &source, const uint16_t *row) {
#pragma unroll 1
        for (int i = 0; i < source.columns && source.is_aligned; i += PANEL_COLUMNS)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(row + i));
    }

    // `row_at(i)` is the thread's i-th row. Zeros stand for the rows from `rows` on.
    template <int ROWS, typename Locator>
    __device__ void load_panel(Panel<ROWS> &panel, const Source &source, int left, int rows,
                               Locator row_at) const {
        const int column = left + thread % ROW_CHUNKS * CHUNK_COLUMNS,
                  count = max(min(source.columns - column, CHUNK_COLUMNS), 0);
        const auto for_each_chunk = [&](auto copy) {
            char *to = panel + hopper::swizzled(top, thread % ROW_CHUNKS * sizeof(uint4));
#pragma unroll
            for (int i = 0; i < ROWS / CHUNK_ROW_STEP; i++)
                copy(to + i * sizeof(Panel<CHUNK_ROW_STEP>), row_at(i),
                     top + i * CHUNK_ROW_STEP < rows ? count : 0);
        };
        const int64_t stride = source.heads.column_stride;
        if (__builtin_expect(!source.is_aligned, false))
            for_each_chunk([&](char *to, const uint16_t *row, int own) {
                copy_strided(to, row + column * stride, stride, own);
            });
        else if (rows >= ROWS && left + PANEL_COLUMNS <= source.columns)
            for_each_chunk([&](char *to, const uint16_t *row, int) {
                copy_async_in_wide_row(to, row + column);
            });
        else
            for_each_chunk([&](char *to, const uint16_t *row, int own) {
                copy_async(to, row + column, own * sizeof *row);
            });
    }

    __device__ void load_block(const Source &source, const uint16_t *first, int left, int start,
                               int end) {
        const int64_t stride = source.heads.row_stride;
        const uint16_t *own = first + (start + top) * stride;
        load_panel<KEY_BLOCK>(memory.stages[stage].block, source, left, end - start,
                              [&](int i) { return own + i * CHUNK_ROW_STEP * stride; });
        advance();
    }

    // All stages are being filled, but for the one in use.
    __device__ void advance() {
        commit_copies();
        stage = stage + 1 == STAGES ? 0 : stage + 1;
        if (++ahead < STAGES - 1) return;
        wait_for_copies<STAGES - 2>();
        hand_over_panel();
    }
};
