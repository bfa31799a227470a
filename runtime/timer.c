#include "runtime/context.h"
#include "runtime/device.h"
#include "runtime/graph.h"

#include <stdlib.h>
#include <time.h>

struct tn_timer {
    tn_device device;
    const Driver *driver;
    void *start_event; /* both NULL on the CPU */
    void *stop_event;
    struct timespec start_time;
    bool started;
};

static tn_status create_events(tn_timer *timer) {
    if (!timer->driver->event_create) return TN_OK;
    TRY(timer->driver->event_create(&timer->start_event, EVENT_TIMED));
    return timer->driver->event_create(&timer->stop_event, EVENT_TIMED);
}

tn_status tn_timer_create(tn_timer **timer, tn_device device) {
    TRY(REQUIRE(timer));
    DeviceScope scope;
    TRY(device_enter(&scope, device));
    tn_timer *created = malloc(sizeof *created);
    if (!created) return device_leave(&scope, OUT_OF_MEMORY());
    *created = (tn_timer){.device = device, .driver = scope.driver};
    const tn_status status = create_events(created);
    if (status == TN_OK)
        *timer = created;
    else
        tn_timer_release(created);
    return device_leave(&scope, status);
}

static tn_status record(const tn_context *context, const tn_timer *timer, void *event) {
    TRY(refuse_in_capture(context, timer->device, "use a timer"));
    DeviceScope scope;
    TRY(device_enter(&scope, timer->device));
    return device_leave(
        &scope, timer->driver->event_record(event, context_queue(context, timer->device).native));
}

tn_status tn_timer_start(const tn_context *context, tn_timer *timer) {
    TRY(REQUIRE(timer));
    if (timer->start_event) TRY(record(context, timer, timer->start_event));
    timer->started = true;
    clock_gettime(CLOCK_MONOTONIC, &timer->start_time);
    return TN_OK;
}

tn_status tn_timer_stop(const tn_context *context, double *seconds, tn_timer *timer) {
    TRY(REQUIRE(seconds));
    TRY(REQUIRE(timer));
    if (!timer->started) return FAIL(TN_ERROR_ARGUMENT, "the timer was never started");
    if (timer->stop_event) {
        TRY(record(context, timer, timer->stop_event));
        DeviceScope scope;
        TRY(device_enter(&scope, timer->device));
        return device_leave(
            &scope, timer->driver->event_elapsed(seconds, timer->start_event, timer->stop_event));
    }
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *seconds = (double)(now.tv_sec - timer->start_time.tv_sec) +
               1e-9 * (double)(now.tv_nsec - timer->start_time.tv_nsec);
    return TN_OK;
}

void tn_timer_release(tn_timer *timer) {
    if (!timer) return;
    if (timer->start_event) timer->driver->event_destroy(timer->start_event);
    if (timer->stop_event) timer->driver->event_destroy(timer->stop_event);
    free(timer);
}
