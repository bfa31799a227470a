/* Keeping memory busy: asking for lines early, and writing large results past the caches. */
#pragma once

#include "runtime/base.h"

#include <xmmintrin.h>

enum {
    CACHE_LINE = 64,
    /* About what a core reads while one request is answered. */
    PREFETCH_BYTES = 2048,
    /* A result this large has left a core's caches before anything reads it. */
    STREAMED_BYTES = 32 << 20,
};

/* An ordinary store first reads its line, and a streaming store does not. It suits `bytes` in all
 * that are written in whole lines: stretches of `stretch_bytes` from `data` on. */
static inline bool suits_streaming(const void *data, int64_t bytes, int64_t stretch_bytes) {
    return bytes >= STREAMED_BYTES &&
           ((uintptr_t)data | (uintptr_t)stretch_bytes) % CACHE_LINE == 0;
}

/* Streaming stores are not ordered with others, so a task ends with this. */
static inline void finish_streaming(bool streams) {
    if (streams) _mm_sfence();
}
