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
    const Sampling sampling = {tn_cpu(), .seconds = 0.01};
    const double seconds = time_task(sampling, repeat_loop, &(HostLoop){loop, data}).median;
    return 1e9 * seconds / (REPEATS * HOST_LOOP_LENGTH);
}
