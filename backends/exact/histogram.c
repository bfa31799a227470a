#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "backends/exact/work.h"
#include "ops/histogram/problem.h"

#include <string.h>

typedef struct HistogramJob {
    const Histogram *histogram;
    int64_t *counts;
} HistogramJob;

/* A quotient is rounded to odd, so it is whole only if the true one is. */
static int64_t true_bin(const Histogram *histogram, double x) {
    const Real low = real(histogram->low), range = sub(real(histogram->high), low);
    const Real place = quotient(mul(sub(real(x), low), whole(histogram->bins)), range);
    return min_i64(mpfr_get_si(place, MPFR_RNDD), histogram->bins - 1);
}

static void count_all(const void *context, int64_t item, int worker) {
    (void)item, (void)worker;
    const HistogramJob *job = context;
    const Histogram *histogram = job->histogram;
    RealSlot *mark = reals_mark();
    for (int64_t i = 0; keep_going(i, histogram->count); i++) {
        const double x = load(histogram->input, histogram->dtype, i);
        if (x >= histogram->low && x <= histogram->high) job->counts[true_bin(histogram, x)]++;
        reals_release(mark);
    }
    for (int64_t bin = 0; bin < histogram->bins; bin++) {
        store(histogram->output, histogram->dtype, bin, whole(job->counts[bin]));
        reals_release(mark);
    }
}

tn_status exact_histogram(Launch *launch, const void *problem) {
    const Histogram *histogram = problem;
    const int64_t bytes = histogram->bins * (int64_t)sizeof(int64_t);
    void *counts;
    TRY(launch->scratch(launch, &counts, bytes));
    const HistogramJob job = {histogram, memset(counts, 0, (size_t)bytes)};
    return run_work(launch, (Work){"histogram", 1, histogram->count, count_all, &job});
}
