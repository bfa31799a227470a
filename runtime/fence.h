/* Fences tell when the work that streams have queued on some memory is done.
 *
 * They are events, which outlive their streams. Waiting for a whole stream or device instead would
 * break a graph capture in progress. */
#pragma once

#include "runtime/allocator.h"

/* A list with one fence for each stream. Threads may share it, and a zeroed one is empty. */
typedef _Atomic(struct Fence *) Fences;

/* Call this before queueing the work, so that nothing can fail once the work is queued. */
tn_status fences_reserve(Fences *fences, tn_device device, Queue queue);

/* Records the queue's fence, if it has one, after all the work that has been queued so far. */
void fences_advance(Fences *fences, tn_device device, Queue queue);

/* Waits for every fence, and empties the list. */
void fences_drain(Fences *fences, tn_device device);
