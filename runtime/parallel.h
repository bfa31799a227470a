/* The library's only threading. */
#pragma once

#include "runtime/base.h"

enum { MAX_THREADS = 1024 };

/* `worker` is below the thread count, and no two tasks that run at once share it. */
typedef void Task(const void *job, int64_t task, int worker);

/* Runs tasks 0 to count - 1 on up to `threads` threads, the caller's among them. Fewer take part if
 * threads cannot start or another caller has the pool, so results must not depend on who ran what.
 * Tasks that have not started when the call is interrupted are skipped.
 */
void parallel_for(int threads, int64_t count, Task *task, const void *job);
