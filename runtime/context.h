#pragma once

#include "runtime/allowance.h"
#include "runtime/refcount.h"
#include "runtime/settings.h"
#include "runtime/stream.h"

#include <tenon/allocator.h>
#include <tenon/graph.h>

typedef struct CallersAllocator {
    tn_allocator *allocate; /* NULL if the caller has set none */
    tn_deleter *release;
    void *user;
    tn_device device;
} CallersAllocator;

struct tn_context {
    RefCount references;
    Settings settings;
    tn_plan *plan;
    tn_stream *stream;
    tn_graph *capture; /* the graph being recorded */
    tn_tracer *tracer;
    void *tracer_user;
    tn_interrupt_check *interrupt_check;
    void *interrupt_user;
    Allowance *allowance; /* while an untrusted call runs */
    CallersAllocator allocator;
};

const tn_context *context_or_default(const tn_context *context);

/* Where the context's work on `device` is queued. */
Queue context_queue(const tn_context *context, tn_device device);

/* Returns NULL if the context's memory on `device` is to come from the library's own allocator. */
const CallersAllocator *context_allocator(const tn_context *context, tn_device device);

/* Makes a copy that holds no references, and so is valid only while the original lives. */
void context_borrow(tn_context *copy, const tn_context *original);
