#include "tools/bench/stopwatch.h"

#include <stdlib.h>

enum { WARM_UPS = 2, FEWEST_SAMPLES = 5, MOST_SAMPLES = 21 };
static const double ENOUGH_SECONDS = 1;

/* The flush empties the GPU's cache. It also keeps the GPU busy while the host queues the work,
 * so that the launch's latency is not timed. */
Stopwatch stopwatch_create(tn_device device) {
    Stopwatch stopwatch = {0};
    check(tn_timer_create(&stopwatch.timer, device));
    if (device.type != TN_DEVICE_CUDA) return stopwatch;
    const tn_device_info *info;
    check(tn_device_describe(&info, device));
    check(tn_empty(NULL, &stopwatch.flush_from, TN_INTS(4 * info->cache_bytes), TN_UINT8, device));
    check(tn_empty(NULL, &stopwatch.flush_to, TN_INTS(4 * info->cache_bytes), TN_UINT8, device));
    return stopwatch;
}

void stopwatch_release(Stopwatch *stopwatch) {
    tn_timer_release(stopwatch->timer);
    tn_tensor_release(stopwatch->flush_from);
    tn_tensor_release(stopwatch->flush_to);
}

static int ascending(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double median_seconds(const Stopwatch *stopwatch, void (*work)(const void *job), const void *job) {
    for (int i = 0; i < WARM_UPS; i++)
        work(job);
    double samples[MOST_SAMPLES], total = 0;
    size_t count = 0;
    while (count < FEWEST_SAMPLES || (count < MOST_SAMPLES && total < ENOUGH_SECONDS)) {
        if (stopwatch->flush_to) check(tn_copy(NULL, stopwatch->flush_to, stopwatch->flush_from));
        check(tn_timer_start(NULL, stopwatch->timer));
        work(job);
        check(tn_timer_stop(NULL, &samples[count], stopwatch->timer));
        total += samples[count++];
    }
    qsort(samples, count, sizeof *samples, ascending);
    return samples[count / 2];
}
