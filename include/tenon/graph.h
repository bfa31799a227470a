/* CUDA graphs: record a sequence of ops once, and replay it with one launch. */
#ifndef TENON_GRAPH_H
#define TENON_GRAPH_H

#include <tenon/context.h>

TN_BEGIN_DECLS

typedef struct tn_graph tn_graph;

/* Between tn_graph_begin and tn_graph_end, the context's ops on `device` are recorded and do not
 * run. Copies between devices, timers and tn_synchronize fail meanwhile. One thread at a time may
 * use the context. */
TN_CHECKED tn_status tn_graph_begin(tn_context *context, tn_device device);
TN_CHECKED tn_status tn_graph_end(tn_context *context, tn_graph **graph);

/* Queues the recorded ops on the context's stream. They read and write the same tensors that they
 * were recorded with, whose memory the graph keeps alive. To change an input, tn_copy into it. */
TN_CHECKED tn_status tn_graph_launch(const tn_context *context, const tn_graph *graph);

/* Waits for the graph's launches to finish, and for no other work. */
TN_API void tn_graph_release(tn_graph *graph);

TN_END_DECLS

#endif
