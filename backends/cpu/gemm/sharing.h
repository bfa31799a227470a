/* When and how evenly threads share a matmul or a convolution. */
#pragma once

#include "runtime/base.h"

enum { SERIAL_WORK = 1 << 19 }; /* multiply-adds that are done before a helper would wake */

static inline bool shares_out_evenly(int64_t tasks, int threads) {
    return 10 * tasks >= 9 * round_up(tasks, threads);
}
