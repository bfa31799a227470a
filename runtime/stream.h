#pragma once

#include "runtime/allocator.h"
#include "runtime/refcount.h"

typedef struct Queue {
    void *native;
    StreamId id; /* never reused, unlike the native handle */
} Queue;

struct tn_stream {
    RefCount references;
    tn_device device;
    Queue queue;
    bool owned;
};
