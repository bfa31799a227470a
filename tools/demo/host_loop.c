#include "tools/demo/host_loop.h"

#include "tools/bench/stopwatch.h"

enum { REPEATS = 64 };

typedef struct HostLoop {
    void (*loop)(void *data);
    void *data;
} HostLoop;

static void repeat_loop(const void *job) {
    const HostLoop *host = job;
    for (int i = 0; i < REPEATS; i++)
        host->loop(host->data);
}

double nanoseconds_per_element(void (*loop)(void *data), void *data) {
    Stopwatch stopwatch = stopwatch_create(tn_cpu());
    const double seconds = median_seconds(&stopwatch, repeat_loop, &(HostLoop){loop, data});
    stopwatch_release(&stopwatch);
    return 1e9 * seconds / (REPEATS * HOST_LOOP_LENGTH);
}
