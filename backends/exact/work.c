#include "backends/exact/work.h"

#include "backends/exact/real.h"

/* Enough to repay MPFR's constants, which every task computes anew. */
enum { ELEMENTS_PER_TASK = 1024 };

typedef struct Batch {
    Work work;
    int64_t items_per_task;
    RealStack *stacks; /* one per worker */
} Batch;

static void run_task(const void *job, int64_t task, int worker) {
    const Batch *batch = job;
    const int64_t first = task * batch->items_per_task,
                  end = min_i64(first + batch->items_per_task, batch->work.items);
    reals_enter(&batch->stacks[worker]);
    RealSlot *mark = reals_mark();
    for (int64_t item = first; item < end && !poll_interrupt(); item++) {
        batch->work.do_item(batch->work.job, item, worker);
        reals_release(mark);
    }
    reals_leave(&batch->stacks[worker]);
}

tn_status run_work(Launch *launch, Work work) {
    const int64_t items_per_task = ceil_div(ELEMENTS_PER_TASK, max_i64(work.elements_per_item, 1)),
                  tasks = ceil_div(work.items, items_per_task);
    /* An MPFR built without thread-local storage has one set of caches for all threads. */
    const int threads = mpfr_buildopt_tls_p() ? (int)min_i64(launch->threads, tasks) : 1;
    void *stacks;
    TRY(launch->scratch(launch, &stacks, threads * (int64_t)sizeof(RealStack)));
    parallel_for(threads, tasks, run_task, &(Batch){work, items_per_task, stacks});
    launch->kernel = work.kernel;
    launch->math = "exact";
    launch->accumulator = TN_NO_DTYPE;
    return TN_OK;
}
