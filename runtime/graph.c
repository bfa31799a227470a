#include "runtime/graph.h"

#include <stdlib.h>

static tn_status start_recording(tn_graph *graph) {
    TRY(tn_stream_create(&graph->stream, graph->device));
    graph->queue = graph->stream->queue;
    graph->queue.capture = &graph->capture;
    TRY(capture_open(&graph->capture));
    graph->capture.is_ours = true;
    DeviceScope scope;
    TRY(device_enter(&scope, graph->device));
    return device_leave(&scope, scope.driver->capture_begin(graph->queue.native));
}

static tn_status stop_recording(tn_graph *graph) {
    DeviceScope scope;
    TRY(device_enter(&scope, graph->device));
    return device_leave(&scope, scope.driver->capture_end(&graph->native, graph->queue.native));
}

tn_status tn_graph_begin(tn_context *context, tn_device device) {
    TRY(REQUIRE(context));
    if (context->capture)
        return FAIL(TN_ERROR_ARGUMENT, "the context is already recording a graph");
    if (device.type != TN_DEVICE_CUDA)
        return FAIL(TN_ERROR_DEVICE, "graphs need a CUDA device, not %s",
                    device_text(device).chars);
    tn_graph *graph = malloc(sizeof *graph);
    if (!graph) return OUT_OF_MEMORY();
    *graph = (tn_graph){.device = device};
    const tn_status status = start_recording(graph);
    if (status == TN_OK)
        context->capture = graph;
    else
        tn_graph_release(graph);
    return status;
}

tn_status tn_graph_end(tn_context *context, tn_graph **graph) {
    TRY(REQUIRE(context));
    TRY(REQUIRE(graph));
    tn_graph *recorded = context->capture;
    if (!recorded) return FAIL(TN_ERROR_ARGUMENT, "the context is not recording a graph");
    context->capture = NULL;
    const tn_status status = stop_recording(recorded);
    if (status == TN_OK)
        *graph = recorded;
    else
        tn_graph_release(recorded);
    return status;
}

void graph_abandon(tn_graph *graph) {
    stop_recording(graph);
    tn_graph_release(graph);
}

tn_status tn_graph_launch(const tn_context *context, const tn_graph *graph) {
    TRY(REQUIRE(graph));
    TRY(refuse_in_capture(context, graph->device, "launch another graph"));
    const Queue queue = context_queue(context, graph->device);
    Fences *launches = (Fences *)&graph->launches;
    TRY(fences_reserve(launches, graph->device, queue));
    DeviceScope scope;
    TRY(device_enter(&scope, graph->device));
    TRY(device_leave(&scope, scope.driver->graph_launch(graph->native, queue.native)));
    fences_advance(launches, graph->device, queue);
    return TN_OK;
}

void tn_graph_release(tn_graph *graph) {
    if (!graph) return;
    fences_drain(&graph->launches, graph->device);
    DeviceScope scope;
    if (graph->native && device_enter(&scope, graph->device) == TN_OK) {
        scope.driver->graph_destroy(graph->native);
        device_leave(&scope, TN_OK);
    }
    capture_close(&graph->capture);
    tn_stream_release(graph->stream);
    free(graph);
}
