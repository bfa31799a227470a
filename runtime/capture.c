#include "runtime/capture.h"

#include "runtime/context.h"
#include "runtime/device.h"

#include <pthread.h>
#include <stdlib.h>

/* A capture that the caller began on a stream. It lasts as long as the caller's graph. */
typedef struct CallersCapture {
    Capture capture;
    CaptureId id;
    atomic_bool finished;
    struct CallersCapture *next;
} CallersCapture;

static CallersCapture *callers_captures;
static atomic_bool any_finished;

/* Guards the list of captures and each capture's contents. Streams of several threads can join one
 * capture. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

tn_status capture_open(Capture *capture) {
    *capture = (Capture){0};
    return private_cache_open(&capture->cache);
}

void capture_close(Capture *capture) {
    for (size_t i = 0; i < capture->held_count; i++)
        storage_release(capture->held[i]);
    free(capture->held);
    if (capture->cache) private_cache_close(capture->cache);
}

static tn_status append_held(Capture *capture, Storage *storage) {
    if (capture->held_count == capture->held_capacity) {
        const size_t capacity = 2 * capture->held_capacity + 64;
        Storage **grown = realloc(capture->held, capacity * sizeof(void *));
        if (!grown) return OUT_OF_MEMORY();
        capture->held = grown;
        capture->held_capacity = capacity;
    }
    ref_acquire(&storage->references);
    capture->held[capture->held_count++] = storage;
    return TN_OK;
}

tn_status capture_hold(Capture *capture, Storage *storage) {
    pthread_mutex_lock(&mutex);
    const tn_status status = append_held(capture, storage);
    pthread_mutex_unlock(&mutex);
    return status;
}

/* This callback runs on a CUDA thread that may not call CUDA, so a later call frees the memory. */
static void mark_finished(void *capture) {
    ((CallersCapture *)capture)->finished = true;
    any_finished = true;
}

static CallersCapture *take_finished(void) {
    pthread_mutex_lock(&mutex);
    CallersCapture **link = &callers_captures;
    while (*link && !(*link)->finished)
        link = &(*link)->next;
    CallersCapture *taken = *link;
    if (taken) *link = taken->next;
    pthread_mutex_unlock(&mutex);
    return taken;
}

void close_finished_captures(void) {
    if (!any_finished) return;
    any_finished = false;
    for (CallersCapture *finished; (finished = take_finished());) {
        capture_close(&finished->capture);
        free(finished);
    }
}

static tn_status find_or_join(Capture **capture, const Driver *driver, CaptureState state) {
    for (CallersCapture *known = callers_captures; known; known = known->next) {
        if (known->id != state.id) continue;
        *capture = &known->capture;
        return TN_OK;
    }
    CallersCapture *joined = calloc(1, sizeof *joined);
    if (!joined) return OUT_OF_MEMORY();
    joined->id = state.id;
    joined->next = callers_captures;
    callers_captures = joined;
    *capture = &joined->capture;
    tn_status status = capture_open(&joined->capture);
    if (status == TN_OK) status = driver->graph_on_destroy(state.graph, mark_finished, joined);
    if (status != TN_OK) {
        callers_captures = joined->next;
        capture_close(&joined->capture);
        free(joined);
    }
    return status;
}

static tn_status notice_callers_capture(Queue *queue, const Driver *driver) {
    CaptureState state;
    TRY(driver->capture_state(&state, queue->native));
    if (!state.graph) return TN_OK;
    pthread_mutex_lock(&mutex);
    const tn_status status = find_or_join(&queue->capture, driver, state);
    pthread_mutex_unlock(&mutex);
    return status;
}

tn_status queue_for_work(Queue *queue, const tn_context *context, tn_device device) {
    *queue = context_queue(context, device);
    if (device.type != TN_DEVICE_CUDA) return TN_OK;
    close_finished_captures();
    if (queue->capture || queue->id == DEFAULT_STREAM) return TN_OK; /* which nobody can capture */
    DeviceScope scope;
    TRY(device_enter(&scope, device));
    return device_leave(&scope, notice_callers_capture(queue, scope.driver));
}

tn_status refuse_in_capture(const tn_context *context, tn_device device, const char *action) {
    Queue queue;
    TRY(queue_for_work(&queue, context, device));
    return queue.capture
               ? FAIL(TN_ERROR_UNSUPPORTED, "cannot %s while a graph is being recorded", action)
               : TN_OK;
}
