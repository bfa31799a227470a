/* What the runtime needs from a kind of device. The CPU fills in only the first four, and the
 * devices that borrow its memory only the first two. */
#pragma once

#include "runtime/base.h"

#include <tenon/device.h>

enum { MAX_GPUS = 64 };

/* What the calling thread had chosen before it entered a device. */
typedef struct ThreadState {
    int device;
    int capture_mode;
} ThreadState;

typedef enum EventKind { EVENT_TIMED, EVENT_UNTIMED } EventKind;

typedef unsigned long long CaptureId; /* never reused */

typedef struct CaptureState {
    void *graph; /* NULL unless the stream is being captured */
    CaptureId id;
} CaptureState;

typedef struct Driver {
    tn_status (*count)(int *count);
    tn_status (*describe)(const tn_device_info **info, int index);
    tn_status (*allocate)(void **data, int index, size_t bytes);
    /* Waits for any work that still uses the memory. */
    void (*free)(int index, void *data);

    /* Makes a device current on this thread, and then the one that was current before. */
    tn_status (*enter)(ThreadState *previous, int index);
    void (*leave)(ThreadState previous, int index);

    /* The rest act on the current device. A transfer is complete on return. */
    tn_status (*transfer)(void *to, const void *from, size_t bytes, void *stream);
    tn_status (*stream_create)(void **stream);
    void (*stream_destroy)(void *stream);
    tn_status (*stream_wait)(void *stream);
    tn_status (*event_create)(void **event, EventKind kind);
    void (*event_destroy)(void *event);
    tn_status (*event_record)(void *event, void *stream);
    void (*event_wait)(void *event);
    tn_status (*event_elapsed)(double *seconds, void *start, void *stop);
    tn_status (*capture_begin)(void *stream);
    tn_status (*capture_end)(void **graph, void *stream);
    tn_status (*capture_state)(CaptureState *state, void *stream);
    /* Registers a callback for when the graph that is being captured, and every instance of it, has
     * been destroyed. */
    tn_status (*graph_on_destroy)(void *graph, void (*callback)(void *), void *argument);
    tn_status (*graph_launch)(void *graph, void *stream);
    void (*graph_destroy)(void *graph);
} Driver;

/* A backend built as a shared object. It links nothing of the library, so that it serves static
 * and shared builds alike. */
typedef struct Module {
    const char *version; /* the tables are private: only the same version fits */
    const Driver *driver;
    const struct Backend *backend, *executor;
} Module;

typedef const Module *ModuleEntry(void (*report_error)(const char *message));
