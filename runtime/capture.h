/* The memory behind a CUDA graph, whether we capture it or the caller does.
 *
 * A graph replays the addresses that it captured. So its ops allocate from a cache of its own, and
 * it holds a reference to every other storage that they use. */
#pragma once

#include "runtime/storage.h"

typedef struct Capture {
    Cache *cache;
    Storage **held;
    size_t held_count, held_capacity;
    bool is_ours; /* tn_graph_begin started it */
} Capture;

tn_status capture_open(Capture *capture);
/* Call this once the graph will never run again. A zeroed capture may be closed too. */
void capture_close(Capture *capture);

/* Keeps `storage` alive until the capture is closed. */
tn_status capture_hold(Capture *capture, Storage *storage);

/* Gives the context's queue, for work that uses memory. Unlike context_queue, this detects that the
 * caller is capturing the stream. */
tn_status queue_for_work(Queue *queue, const tn_context *context, tn_device device);

/* Closes the captures of the callers' graphs that CUDA has destroyed. */
void close_finished_captures(void);

tn_status refuse_in_capture(const tn_context *context, tn_device device, const char *action);
