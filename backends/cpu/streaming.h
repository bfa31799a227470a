/* Prefetching, and streaming stores that write large results past the caches. */
#pragma once

#include "backends/cpu/simd/processor.h"

enum {
    CACHE_LINE = 64,
    /* About what a core reads while one request is answered. */
    PREFETCH_BYTES = 2048,
    /* Longer rows are not worth fetching a row ahead. */
    CACHED_ROW_BYTES = 64 << 10,
    /* A result this large has left a core's caches before anything reads it. */
    STREAMED_BYTES = 32 << 20,
};

/* How far ahead to prefetch, in a pass that does little but read. */
static inline int64_t bytes_ahead_of_reading(void) {
    return hardware_prefetch_keeps_up() ? 4 * CACHE_LINE : PREFETCH_BYTES;
}

/* How far ahead to prefetch, in a later pass over a row of `bytes`. */
static inline int64_t bytes_to_next_row(int64_t bytes) {
    return bytes > CACHED_ROW_BYTES ? PREFETCH_BYTES : max_i64(bytes, PREFETCH_BYTES);
}

/* How far ahead to prefetch, `done` bytes into rows of `bytes` that are read together. Near their
 * end, the target is the start of the next rows, which lie `jump` bytes on. */
static inline int64_t bytes_ahead_in_rows(int64_t done, int64_t bytes, int64_t jump) {
    const int64_t lead = min_i64(PREFETCH_BYTES / 4, bytes);
    return done + lead < bytes ? lead : lead - bytes + jump;
}

/* An ordinary store first reads its cache line, and a streaming store does not. Streaming suits a
 * large output of `bytes` whose stretches of `stretch_bytes`, from `data` on, are whole lines. */
static inline bool suits_streaming(const void *data, int64_t bytes, int64_t stretch_bytes) {
    return bytes >= STREAMED_BYTES &&
           ((uintptr_t)data | (uintptr_t)stretch_bytes) % CACHE_LINE == 0;
}

/* Streaming stores are not ordered with others, so a task ends with this. */
static inline void finish_streaming(bool streams) {
    if (streams) fence_streaming_stores();
}
