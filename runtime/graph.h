#pragma once

#include "runtime/capture.h"
#include "runtime/context.h"
#include "runtime/device.h"

struct tn_graph {
    tn_device device;
    tn_stream *stream; /* only to record on */
    Queue queue;
    Capture capture;
    void *native;
    Fences launches;
};

static inline bool is_capturing(const tn_context *context, tn_device device) {
    return context && context->capture && same_device(context->capture->device, device);
}

/* Stops recording, and releases the graph. */
void graph_abandon(tn_graph *graph);
