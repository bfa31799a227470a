#include "runtime/parallel.h"

#include "runtime/architecture.h"
#include "runtime/host.h"
#include "runtime/interrupt.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

/* Ops often come in quick succession, so an idle thread spins this many times before it sleeps or
 * yields. */
enum { SPINS = 4000 };

/* Each thread starts on its own range of tasks. That keeps its memory accesses sequential, and
 * gives it the same part of a tensor as in the last op, which may still be in its cache. */
typedef struct TaskRange {
    _Alignas(64) _Atomic int64_t next;
    int64_t end;
} TaskRange;

static TaskRange ranges[MAX_THREADS];

/* The thread pool. Its owner offers a number of seats for each parallel_for, and a helper thread
 * joins by taking one. The owner waits only for the helpers that joined, never for one that is slow
 * to wake. */
typedef struct ThreadPool {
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
} ThreadPool;

static ThreadPool pool;

/* Also runs in the child of a fork, which inherits the pool's state and none of its threads. */
static void reset_pool(void) {
    pool =
        (ThreadPool){.mutex = PTHREAD_MUTEX_INITIALIZER, .seats_offered = PTHREAD_COND_INITIALIZER};
}

static void set_up_pool(void) {
    reset_pool();
    pthread_atfork(NULL, NULL, reset_pool);
}

/* Guided scheduling: each step takes a quarter of the remaining tasks. Long chunks at first suit
 * the prefetcher, and short ones at the end let all threads finish together. */
static void run_range(TaskRange *range, int worker) {
    int64_t first = range->next;
    while (first < range->end) {
        const int64_t end = first + max_i64(1, (range->end - first) / 4);
        if (!atomic_compare_exchange_weak(&range->next, &first, end)) continue;
        for (int64_t task = first; task < end && !poll_interrupt(); task++)
            pool.task(pool.job, task, worker);
        first = range->next;
    }
}

/* Runs the thread's own range, and then steals what is left of the other ranges. */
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
