#include "runtime/parallel.h"

#include "runtime/architecture.h"
#include "runtime/host.h"
#include "runtime/interrupt.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

/* Ops tend to come in bursts, so an idle thread polls this many times before it gives way. */
enum { SPINS = 4000 };

/* Each thread starts on a range of its own. So it streams through memory undisturbed, and finds in
 * its cache the part of a tensor that it had in the last op. */
typedef struct Range {
    _Alignas(64) _Atomic int64_t next;
    int64_t end;
} Range;

static Range ranges[MAX_THREADS];

/* A batch is open while it has seats. A helper takes a seat to join, so the owner never waits for
 * one that is slow to wake, only for those that joined. */
typedef struct Pool {
    atomic_bool owned;
    int helper_count;
    atomic_int helpers_numbered;

    Task *task;
    const void *job;
    Interrupt *interrupt;
    int helpers_wanted;
    _Alignas(64) atomic_int seats;
    _Alignas(64) atomic_int finished;

    atomic_int sleepers;
    pthread_mutex_t mutex;
    pthread_cond_t seats_offered;
} Pool;

static Pool pool;

/* Also runs in the child of a fork, which inherits the pool's state and none of its threads. */
static void reset_pool(void) {
    pool = (Pool){.mutex = PTHREAD_MUTEX_INITIALIZER, .seats_offered = PTHREAD_COND_INITIALIZER};
}

static void set_up_pool(void) {
    reset_pool();
    pthread_atfork(NULL, NULL, reset_pool);
}

/* Takes a share of what is left at a time: long stretches for the prefetcher at first, and short
 * ones at the end so that all finish together. */
static void run_range(Range *range, int worker) {
    int64_t first = range->next;
    while (first < range->end) {
        const int64_t end = first + max_i64(1, (range->end - first) / 4);
        if (!atomic_compare_exchange_weak(&range->next, &first, end)) continue;
        for (int64_t task = first; task < end && !poll_interrupt(); task++)
            pool.task(pool.job, task, worker);
        first = range->next;
    }
}

/* Its own range, and then what is left of the others. */
static void run_tasks(int own_range, int worker) {
    const int count = pool.helpers_wanted + 1;
    for (int i = 0; i < count; i++)
        run_range(&ranges[(own_range + i) % count], worker);
}

static void sleep_until_offered(void) {
    pthread_mutex_lock(&pool.mutex);
    pool.sleepers++;
    while (pool.seats == 0)
        pthread_cond_wait(&pool.seats_offered, &pool.mutex);
    pool.sleepers--;
    pthread_mutex_unlock(&pool.mutex);
}

static int take_seat(void) {
    for (int spins = 1;; spins++) {
        int seat = pool.seats;
        if (seat > 0 && atomic_compare_exchange_weak(&pool.seats, &seat, seat - 1)) return seat;
        spin_pause();
        if (spins < SPINS) continue;
        sleep_until_offered();
        spins = 0;
    }
}

static void *help_forever(void *unused) {
    float_mode_enter();
    const int number = ++pool.helpers_numbered;
    for (;;) {
        const int seat = take_seat();
        set_current_interrupt(pool.interrupt);
        run_tasks(number <= pool.helpers_wanted ? number : seat, seat);
        pool.finished++;
    }
    return unused;
}

/* Helpers block every signal, which leaves the program's handlers to its own threads. */
static void start_helpers(int wanted) {
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    pthread_t thread;
    for (; pool.helper_count < wanted && pthread_create(&thread, NULL, help_forever, NULL) == 0;
         pool.helper_count++)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
}

static void run_batch(int64_t count) {
    const int threads = pool.helpers_wanted + 1;
    int64_t first = 0;
    for (int i = 0; i < threads; first = ranges[i++].end) {
        atomic_store_explicit(&ranges[i].next, first, memory_order_relaxed);
        ranges[i].end = first + count / threads + (i < count % threads);
    }
    pool.finished = 0;
    pool.seats = pool.helpers_wanted;
    if (pool.sleepers > 0) {
        pthread_mutex_lock(&pool.mutex);
        pthread_cond_broadcast(&pool.seats_offered);
        pthread_mutex_unlock(&pool.mutex);
    }
    run_tasks(0, 0);
    const int joined = pool.helpers_wanted - atomic_exchange(&pool.seats, 0);
    for (int64_t spins = 0; pool.finished < joined; spins++) {
        spin_pause();
        if (spins < SPINS) continue;
        poll_interrupt(); /* on behalf of the helpers */
        sched_yield();
    }
}

static bool claim_pool(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up_pool);
    return !atomic_exchange(&pool.owned, true);
}

void parallel_for(int threads, int64_t count, Task *task, const void *job) {
    const int helpers = (int)min_i64(threads, count) - 1;
    if (helpers <= 0 || !claim_pool()) {
        for (int64_t i = 0; i < count && !poll_interrupt(); i++)
            task(job, i, 0);
        return;
    }
    if (pool.helper_count < helpers) start_helpers(helpers);
    pool.task = task;
    pool.job = job;
    pool.interrupt = current_interrupt();
    pool.helpers_wanted = (int)min_i64(helpers, pool.helper_count);
    run_batch(count);
    pool.owned = false;
}
