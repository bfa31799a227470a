#include "tools/harness/plain_work.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static bool run_on_threads(Harness *harness, int count, void *(*run)(void *), void *work) {
    pthread_t *threads = calloc((size_t)count, sizeof *threads);
    if (!threads) return give_up(harness, "out of memory");
    int started = 1;
    while (started < count && pthread_create(&threads[started], NULL, run, work) == 0)
        started++;
    run(work);
    for (int i = 1; i < started; i++)
        pthread_join(threads[i], NULL);
    free(threads);
    return started == count || give_up(harness, "cannot start a thread for each core");
}

typedef struct Copy {
    char *to;
    const char *from;
    size_t bytes;
    atomic_size_t next;
} Copy;

/* The parts are small, since memcpy writes large ones past the caches that a flush has to fill. */
static void *copy_parts(void *work) {
    enum { PART = 1 << 18 };
    Copy *copy = work;
    for (size_t at; (at = atomic_fetch_add(&copy->next, PART)) < copy->bytes;)
        memcpy(copy->to + at, copy->from + at, copy->bytes - at < PART ? copy->bytes - at : PART);
    return NULL;
}

bool plain_copy(Harness *harness, int threads, void *to, const void *from, size_t bytes) {
    return run_on_threads(harness, threads, copy_parts, &(Copy){to, from, bytes, 0});
}

bool plain_arithmetic(Harness *harness, int threads, PeakLoop loop, int rounds) {
    return run_on_threads(harness, threads, loop.run, &rounds);
}
