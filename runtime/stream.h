#pragma once

#include "runtime/allocator.h"
#include "runtime/refcount.h"

struct tn_stream {
    RefCount references;
    tn_device device;
    Queue queue;
    bool owned;
};
