#include "backends/cpu/run.h"
#include "ops/histogram/formulas.h"
#include "runtime/parallel.h"

typedef struct HistogramJob {
    const Histogram *histogram;
    int64_t room;    /* for the bins, and for the elements that have none */
    int64_t *counts; /* [worker][room] */
} HistogramJob;

static void count_range(const void *context, int64_t task, int worker) {
    const HistogramJob *job = context;
    const Histogram histogram = *job->histogram;
    const int64_t size = dtype_size(histogram.dtype),
                  end = min_i64((task + 1) * GRAIN, histogram.count);
    const Value low = (Value)histogram.low, high = (Value)histogram.high;
    int64_t *counts = job->counts + worker * job->room;
    RunBuffer buffer;
    int bins[RUN];
    for (int64_t start = task * GRAIN; start < end; start += RUN) {
        const int64_t count = min_i64(RUN, end - start);
        const Value *x =
            read_run(buffer.values, histogram.input + start * size, histogram.dtype, size, count);
        for (int64_t i = 0; i < count; i++)
            bins[i] = bin_of(x[i], low, high, histogram.bins);
        for (int64_t i = 0; i < count; i++)
            counts[bins[i]]++;
    }
}

tn_status cpu_histogram(Launch *launch, const void *problem) {
    const Histogram *histogram = problem;
    HistogramJob job = {histogram, .room = round_up(histogram->bins + 1, CACHE_LINE)};
    const int64_t threads =
        clamp_i64(histogram->count / max_i64(GRAIN, job.room), 1, launch->threads);
    const int64_t bytes = threads * job.room * (int64_t)sizeof *job.counts;
    void *memory;
    TRY(launch->scratch(launch, &memory, bytes));
    job.counts = memset(memory, 0, (size_t)bytes);
    parallel_for((int)threads, ceil_div(histogram->count, GRAIN), count_range, &job);
    for (int64_t bin = 0; bin < histogram->bins; bin++) {
        int64_t total = 0;
        for (int64_t worker = 0; worker < threads; worker++)
            total += job.counts[worker * job.room + bin];
        store_value(histogram->output + bin * dtype_size(histogram->dtype), histogram->dtype,
                    (Value)total);
    }
    return TN_OK;
}
