#pragma once

#include "runtime/context.h"
#include "runtime/device.h"
#include "runtime/storage.h"

struct tn_graph {
    tn_device device;
    tn_stream *stream; /* only to record on */
    Queue queue;
    void *native;
    Storage **held; /* what the ops use that came from outside the graph's cache */
    size_t held_count, held_capacity;
};

static inline bool is_capturing(const tn_context *context, tn_device device) {
    return context && context->capture && same_device(context->capture->device, device);
}

static inline tn_status refuse_in_capture(const tn_context *context, tn_device device,
                                          const char *action) {
    return is_capturing(context, device)
               ? FAIL(TN_ERROR_UNSUPPORTED, "cannot %s while a graph is being recorded", action)
               : TN_OK;
}

/* Keeps `storage` alive for as long as the graph. */
tn_status graph_hold(tn_graph *graph, Storage *storage);

/* Stops recording, and releases the graph. */
void graph_abandon(tn_graph *graph);
