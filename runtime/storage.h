/* The memory that a tensor and its views share. */
#pragma once

#include "runtime/allocator.h"
#include "runtime/fence.h"
#include "runtime/refcount.h"

#include <tenon/tensor.h>

typedef struct Storage {
    RefCount references;
    char *data;
    int64_t bytes;
    tn_device device;
    bool read_only;
    bool from_callers_allocator; /* which orders the memory's reuse by itself */
    Block *block;                /* if the allocator provided the memory */
    tn_deleter *deleter;         /* if the caller provided it */
    void *owner;
    Fences uses; /* the GPU's work, which the deleter must wait for */
} Storage;

/* Also allocates `room` bytes after the struct, for the caller's own use. They are freed with the
 * storage. */
tn_status storage_allocate(Storage **storage, tn_device device, const Queue *queue, int64_t bytes,
                           size_t room);
tn_status storage_wrap(Storage **storage, tn_device device, void *data, int64_t bytes);
void storage_release(Storage *storage);

/* Call these before and after queueing work that uses a GPU's storage. They keep its memory from
 * being reused until the work is done. */
tn_status storage_begin_use(Storage *storage, Queue queue);
void storage_end_use(Storage *storage, Queue queue);
