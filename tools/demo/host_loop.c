#include "tools/demo/host_loop.h"

#include "tools/harness/stopwatch.h"
#include "tools/support.h"

enum { REPEATS = 64 };

typedef struct HostLoop {
    void (*loop)(void *data);
    void *data;
} HostLoop;

static bool repeat_loop(Harness *harness, const void *job) {
    (void)harness;
    const HostLoop *host = job;
    for (int i = 0; i < REPEATS; i++)
        host->loop(host->data);
    return true;
}

double nanoseconds_per_element(void (*loop)(void *data), void *data) {
    const Sampling sampling = {tn_cpu(), .seconds = 0.01};
    const Task task = {repeat_loop, &(HostLoop){loop, data}};
    Harness harness = {0};
    double seconds;
    insist(&harness, time_alone(&harness, &seconds, sampling, task));
    release_harness(&harness);
    return 1e9 * seconds / (REPEATS * HOST_LOOP_LENGTH);
}
