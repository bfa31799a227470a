#include "runtime/storage.h"

#include "runtime/capture.h"
#include "runtime/device.h"

#include <stdlib.h>

/* Host storage this small is allocated together with its header, which is faster than the caching
 * allocator. */
enum { INLINE_BYTES = 512, INLINE_ALIGNMENT = 64 };

static tn_status storage_create(Storage **storage, tn_device device, int64_t bytes, size_t extra) {
    *storage = malloc(sizeof **storage + extra);
    if (!*storage) return OUT_OF_MEMORY();
    **storage = (Storage){.references = 1, .bytes = bytes, .device = device};
    return TN_OK;
}

tn_status storage_allocate(Storage **storage, tn_device device, const Queue *queue, int64_t bytes,
                           size_t room) {
    const Driver *driver;
    if (!same_device(device, tn_cpu())) TRY(device_driver(&driver, device));
    if (device.type != TN_DEVICE_CUDA && bytes <= INLINE_BYTES) {
        TRY(storage_create(storage, device, bytes, room + (size_t)bytes + INLINE_ALIGNMENT));
        char *tail = (char *)(*storage + 1) + room;
        (*storage)->data = tail + (-(uintptr_t)tail % INLINE_ALIGNMENT);
        return TN_OK;
    }
    Block *block;
    TRY(block_acquire(&block, memory_of(device), *queue, (size_t)bytes));
    const tn_status status = storage_create(storage, device, bytes, room);
    if (status != TN_OK) {
        block_release(block);
        return status;
    }
    (*storage)->block = block;
    (*storage)->data = block->data;
    return TN_OK;
}

tn_status storage_wrap(Storage **storage, tn_device device, void *data, int64_t bytes) {
    const Driver *driver;
    TRY(device_driver(&driver, device));
    TRY(storage_create(storage, device, bytes, 0));
    (*storage)->data = data;
    return TN_OK;
}

void storage_release(Storage *storage) {
    if (!ref_drop(&storage->references)) return;
    if (storage->block) block_release(storage->block);
    if (storage->deleter) {
        fences_drain(&storage->uses, storage->device);
        storage->deleter(storage->owner);
    }
    free(storage);
}

tn_status storage_begin_use(Storage *storage, Queue queue) {
    Block *block = storage->block;
    if (!block && !storage->deleter) return TN_OK; /* the caller keeps the memory alive */
    /* The caller's allocator knows of the caller's streams and graphs, but not of our graphs. */
    if (storage->from_callers_allocator && !(queue.capture && queue.capture->is_ours)) return TN_OK;
    if (queue.capture && !(block && block->cache == queue.capture->cache))
        return capture_hold(queue.capture, storage);
    if (block) block_note_use(block, queue.id);
    return storage->deleter ? fences_reserve(&storage->uses, storage->device, queue) : TN_OK;
}

void storage_end_use(Storage *storage, Queue queue) {
    if (!queue.capture) fences_advance(&storage->uses, storage->device, queue);
}
