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
    Block *block;        /* where the allocator provided the memory */
    tn_deleter *deleter; /* where someone else did */
    void *owner;
    Fences uses; /* the GPU's work, which the deleter must wait for */
} Storage;

/* `room` bytes follow the struct and last as long as it does. They are the caller's. */
tn_status storage_allocate(Storage **storage, const tn_context *context, tn_device device,
                           int64_t bytes, size_t room);
tn_status storage_wrap(Storage **storage, tn_device device, void *data, int64_t bytes);
void storage_release(Storage *storage);

/* These two go around the queueing of work that uses a GPU's storage. They keep its memory from
 * being put to another use until the work is done. */
tn_status storage_begin_use(Storage *storage, Queue queue);
void storage_end_use(Storage *storage, Queue queue);
