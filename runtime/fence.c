#include "runtime/fence.h"

#include "runtime/device.h"

#include <stdlib.h>

typedef struct Fence {
    StreamId stream;
    void *event;
    struct Fence *next;
} Fence;

static Fence *find(Fences *fences, StreamId stream) {
    Fence *fence = *fences;
    while (fence && fence->stream != stream)
        fence = fence->next;
    return fence;
}

static tn_status create_event(void **event, tn_device device) {
    DeviceScope scope;
    TRY(device_enter(&scope, device));
    return device_leave(&scope, scope.driver->event_create(event, EVENT_UNTIMED));
}

tn_status fences_reserve(Fences *fences, tn_device device, Queue queue) {
    if (find(fences, queue.id)) return TN_OK;
    Fence *fence = malloc(sizeof *fence);
    if (!fence) return OUT_OF_MEMORY();
    *fence = (Fence){.stream = queue.id, .next = *fences};
    const tn_status status = create_event(&fence->event, device);
    if (status != TN_OK) {
        free(fence);
        return status;
    }
    while (!atomic_compare_exchange_weak(fences, &fence->next, fence)) {
    }
    return TN_OK;
}

void fences_advance(Fences *fences, tn_device device, Queue queue) {
    const Fence *fence = find(fences, queue.id);
    DeviceScope scope;
    if (fence && device_enter(&scope, device) == TN_OK)
        device_leave(&scope, scope.driver->event_record(fence->event, queue.native));
}

void fences_drain(Fences *fences, tn_device device) {
    for (Fence *fence = atomic_exchange(fences, NULL), *next; fence; fence = next) {
        DeviceScope scope;
        if (device_enter(&scope, device) == TN_OK) { /* if not, the process is exiting */
            scope.driver->event_wait(fence->event);
            scope.driver->event_destroy(fence->event);
            device_leave(&scope, TN_OK);
        }
        next = fence->next;
        free(fence);
    }
}
