#include "runtime/stream.h"

#include "runtime/device.h"

#include <stdlib.h>

static _Atomic StreamId latest_id = DEFAULT_STREAM;

tn_status tn_stream_wrap(tn_stream **stream, tn_device device, void *cuda_stream) {
    TRY(REQUIRE(stream));
    const Driver *driver;
    TRY(device_driver(&driver, device));
    if (!driver->stream_create)
        return FAIL(TN_ERROR_DEVICE, "%s has no streams", device_text(device).chars);
    tn_stream *created = malloc(sizeof *created);
    if (!created) return OUT_OF_MEMORY();
    const Queue queue = {cuda_stream, .id = cuda_stream ? ++latest_id : DEFAULT_STREAM};
    *created = (tn_stream){.references = 1, .device = device, .queue = queue};
    *stream = created;
    return TN_OK;
}

static tn_status start_own_queue(tn_stream *stream) {
    DeviceScope scope;
    TRY(device_enter(&scope, stream->device));
    TRY(device_leave(&scope, scope.driver->stream_create(&stream->queue.native)));
    stream->queue.id = ++latest_id;
    stream->owned = true;
    return TN_OK;
}

tn_status tn_stream_create(tn_stream **stream, tn_device device) {
    TRY(REQUIRE(stream));
    tn_stream *created;
    TRY(tn_stream_wrap(&created, device, NULL));
    const tn_status status = start_own_queue(created);
    if (status == TN_OK)
        *stream = created;
    else
        tn_stream_release(created);
    return status;
}

void *tn_stream_native(const tn_stream *stream) {
    return stream ? stream->queue.native : NULL;
}

tn_stream *tn_stream_retain(tn_stream *stream) {
    if (stream) ref_acquire(&stream->references);
    return stream;
}

void tn_stream_release(tn_stream *stream) {
    if (!stream || !ref_drop(&stream->references)) return;
    if (stream->queue.id != DEFAULT_STREAM)
        allocator_forget_stream(stream->device, stream->queue.id);
    const Driver *driver;
    if (stream->owned && device_driver(&driver, stream->device) == TN_OK)
        driver->stream_destroy(stream->queue.native);
    free(stream);
}
