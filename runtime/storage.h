/* The memory that a tensor and its views share. */
#pragma once

#include "runtime/allocator.h"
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
} Storage;

/* `room` bytes follow the struct and last as long as it does. They are the caller's. */
tn_status storage_allocate(Storage **storage, const tn_context *context, tn_device device,
                           int64_t bytes, size_t room);
tn_status storage_wrap(Storage **storage, tn_device device, void *data, int64_t bytes);
void storage_release(Storage *storage);
