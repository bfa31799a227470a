/* The caching allocator, one for every kind of device.
 *
 * A GPU may still be using a block when the host lets go of it. Work on one stream runs in order,
 * so a cached block is reused only by the stream that last used it. A block that several streams
 * have used goes back to the driver, which waits for them. */
#pragma once

#include "runtime/base.h"

#include <tenon/device.h>

#include <stdatomic.h>

typedef uint64_t StreamId;

#define DEFAULT_STREAM ((StreamId)0)
#define SEVERAL_STREAMS UINT64_MAX

typedef struct Cache Cache;

/* Where work is queued, and so where its memory comes from. */
typedef struct Queue {
    void *native;
    StreamId id;             /* never reused, unlike the native handle */
    struct Capture *capture; /* while the work is going into a graph, and otherwise NULL */
} Queue;

typedef struct Block {
    void *data;
    size_t bytes;
    tn_device device;
    Cache *cache;
    _Atomic StreamId stream;
    struct Block *next; /* a link for whichever list holds the block */
} Block;

tn_status block_acquire(Block **block, tn_device device, Queue queue, size_t bytes);
void block_release(Block *block);

static inline void block_note_use(Block *block, StreamId stream) {
    if (atomic_load_explicit(&block->stream, memory_order_relaxed) != stream)
        block->stream = SEVERAL_STREAMS;
}

/* Frees the cached blocks of a stream that is going away. */
void allocator_forget_stream(tn_device device, StreamId stream);

/* Opens a private cache for a graph. Once closed, the cache frees each block that is returned to
 * it, and frees itself after the last. */
tn_status private_cache_open(Cache **cache);
void private_cache_close(Cache *cache);
