#include "runtime/allocator.h"

#include "runtime/capture.h"
#include "runtime/device.h"

#include <pthread.h>
#include <stdlib.h>

/* Sizes are rounded up to eight classes per power of two, which wastes an eighth at most. */
enum { SMALLEST_BLOCK = 512, CLASS_BITS = 3, CLASS_COUNT = 64 << CLASS_BITS };

/* The host's cache holds at most 1/8 of its memory, since Tenon cannot tell when other programs
 * need it. */
enum { HOST_CACHE_DIVISOR = 8 };

struct Cache {
    Block *free_lists[CLASS_COUNT];
    size_t live_bytes;
    size_t cached_bytes;
    bool closed;
};

static Cache caches[1 + MAX_GPUS];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void) {
    pthread_mutex_lock(&mutex);
}
static void unlock(void) {
    pthread_mutex_unlock(&mutex);
}

/* A child of fork must not inherit the lock while it is held by a thread that the child lacks. */
__attribute__((constructor)) static void guard_against_fork(void) {
    pthread_atfork(lock, unlock, unlock);
}

static Cache *cache_of(tn_device device) {
    return &caches[device.type == TN_DEVICE_CUDA ? 1 + device.index : 0];
}

static int class_shift(size_t bytes) {
    return 63 - __builtin_clzl(bytes) - CLASS_BITS;
}

static size_t round_to_class(size_t bytes) {
    if (bytes <= SMALLEST_BLOCK) return SMALLEST_BLOCK;
    const size_t step = (size_t)1 << class_shift(bytes);
    return (bytes + step - 1) & ~(step - 1);
}

static Block **free_list(Cache *cache, size_t class_bytes) {
    const int shift = class_shift(class_bytes);
    return &cache->free_lists[((size_t)shift << CLASS_BITS) + (class_bytes >> shift)];
}

static Block *take_cached(Cache *cache, size_t bytes, StreamId stream) {
    lock();
    Block **link = free_list(cache, bytes);
    while (*link && (*link)->stream != stream)
        link = &(*link)->next;
    Block *block = *link;
    if (block) {
        *link = block->next;
        cache->cached_bytes -= bytes;
        cache->live_bytes += bytes;
    }
    unlock();
    return block;
}

static void destroy_block(Block *block) {
    const Driver *driver;
    if (device_driver(&driver, block->device) == TN_OK)
        driver->free(block->device.index, block->data);
    free(block);
}

/* Frees one stream's cached blocks or, given SEVERAL_STREAMS, all of them. */
static void evict(Cache *cache, StreamId stream) {
    Block *evicted = NULL;
    lock();
    for (int i = 0; i < CLASS_COUNT; i++) {
        for (Block **link = &cache->free_lists[i]; *link;) {
            Block *block = *link;
            if (stream != SEVERAL_STREAMS && block->stream != stream) {
                link = &block->next;
                continue;
            }
            *link = block->next;
            cache->cached_bytes -= block->bytes;
            block->next = evicted;
            evicted = block;
        }
    }
    unlock();
    while (evicted) {
        Block *next = evicted->next;
        destroy_block(evicted);
        evicted = next;
    }
}

static tn_status allocate_or_evict(void **data, const Driver *driver, tn_device device,
                                   size_t bytes) {
    const tn_device_info *info;
    TRY(driver->describe(&info, device.index));
    /* Linux would overcommit, and then kill the process when the memory is touched. */
    tn_status status = TN_ERROR_MEMORY;
    if (bytes <= (size_t)info->memory_bytes) {
        status = driver->allocate(data, device.index, bytes);
        if (status != TN_ERROR_MEMORY) return status;
        evict(cache_of(device), SEVERAL_STREAMS);
        status = driver->allocate(data, device.index, bytes);
    }
    if (status != TN_ERROR_MEMORY) return status;
    return FAIL(status, "out of memory on %s: cannot allocate %zu MiB of its %zu MiB", info->name,
                bytes >> 20, (size_t)info->memory_bytes >> 20);
}

tn_status block_acquire(Block **block, tn_device device, Queue queue, size_t bytes) {
    const Driver *driver;
    TRY(device_driver(&driver, device));
    Cache *cache = queue.capture ? queue.capture->cache : cache_of(device);
    bytes = round_to_class(bytes);
    *block = take_cached(cache, bytes, queue.id);
    if (*block) return TN_OK;

    void *data;
    TRY(allocate_or_evict(&data, driver, device, bytes));
    *block = malloc(sizeof **block);
    if (!*block) {
        driver->free(device.index, data);
        return OUT_OF_MEMORY();
    }
    **block =
        (Block){.data = data, .bytes = bytes, .device = device, .cache = cache, .stream = queue.id};
    lock();
    cache->live_bytes += bytes;
    unlock();
    return TN_OK;
}

static size_t cache_limit(tn_device device) {
    const tn_device_info *info;
    if (device.type != TN_DEVICE_CPU || tn_device_describe(&info, device) != TN_OK) return SIZE_MAX;
    return (size_t)info->memory_bytes / HOST_CACHE_DIVISOR;
}

void block_release(Block *block) {
    Cache *cache = block->cache;
    const bool shared = cache == cache_of(block->device);
    const size_t limit = cache_limit(block->device);
    lock();
    cache->live_bytes -= block->bytes;
    const bool keep =
        shared ? block->stream != SEVERAL_STREAMS && cache->cached_bytes + block->bytes <= limit
               : !cache->closed;
    const bool was_last = cache->closed && cache->live_bytes == 0;
    if (keep) {
        Block **list = free_list(cache, block->bytes);
        block->next = *list;
        *list = block;
        cache->cached_bytes += block->bytes;
    }
    unlock();
    if (!keep) destroy_block(block);
    if (was_last) free(cache);
}

tn_status private_cache_open(Cache **cache) {
    *cache = calloc(1, sizeof **cache);
    return *cache ? TN_OK : OUT_OF_MEMORY();
}

void private_cache_close(Cache *cache) {
    for (bool closed = false; !closed;) { /* another thread may release a block meanwhile */
        evict(cache, SEVERAL_STREAMS);
        lock();
        closed = cache->closed = cache->cached_bytes == 0;
        const bool unused = closed && cache->live_bytes == 0;
        unlock();
        if (unused) free(cache);
    }
}

void allocator_forget_stream(tn_device device, StreamId stream) {
    evict(cache_of(device), stream);
}

tn_status tn_memory_usage(size_t *live_bytes, size_t *cached_bytes, tn_device device) {
    const Driver *driver;
    TRY(device_driver(&driver, device));
    lock();
    if (live_bytes) *live_bytes = cache_of(device)->live_bytes;
    if (cached_bytes) *cached_bytes = cache_of(device)->cached_bytes;
    unlock();
    return TN_OK;
}

tn_status tn_memory_release_cache(tn_device device) {
    const Driver *driver;
    TRY(device_driver(&driver, device));
    if (device.type == TN_DEVICE_CUDA) close_finished_captures();
    evict(cache_of(device), SEVERAL_STREAMS);
    return TN_OK;
}
