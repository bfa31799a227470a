#pragma once

#include "runtime/refcount.h"
#include "runtime/settings.h"
#include "runtime/stream.h"

#include <tenon/context.h>

struct tn_context {
    RefCount references;
    Settings settings;
    tn_stream *stream;
    tn_tracer *tracer;
    void *tracer_user;
};

const tn_context *context_or_default(const tn_context *context);

/* Where the context's work on `device` is queued. */
Queue context_queue(const tn_context *context, tn_device device);
