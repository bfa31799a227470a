#include "backends/cpu/index/keys.h"
#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "backends/exact/sum.h"
#include "backends/exact/work.h"

typedef struct ExactScatter {
    const Scatter *scatter;
    SortedKeys sorted;
} ExactScatter;

/* The first place among the sorted keys that holds this key or a higher one. */
static int64_t place_of(const ExactScatter *job, int64_t key) {
    int64_t low = 0, high = job->scatter->count;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        if (job->sorted.keys[middle] < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static double term(const Scatter *scatter, KeyGroup group, int64_t i, int64_t outer,
                   int64_t column) {
    return load(source_row(scatter, outer, group.positions[i]), scatter->dtype, column);
}

static Real exact_element(const Scatter *scatter, KeyGroup group, int64_t outer, int64_t column) {
    const double input = load(output_row(scatter, outer, group.key), scatter->dtype, column);
    if (scatter->op == SCATTER_PRODUCT) {
        Real product = real(scatter->excludes_input ? 1 : input);
        for (int64_t i = 0; keep_going(i, group.count); i++)
            product = replace(product, mul(product, real(term(scatter, group, i, outer, column))));
        return product;
    }
    Sum sum;
    sum_start(&sum);
    if (!scatter->excludes_input) sum_add(&sum, input);
    for (int64_t i = 0; keep_going(i, group.count); i++)
        sum_add_product(&sum, scatter->scale, term(scatter, group, i, outer, column));
    if (scatter->op == SCATTER_MEAN)
        return quotient(sum_total(&sum), whole(group.count + !scatter->excludes_input));
    /* Only a gradient is scaled by frequency, and it starts from zero. */
    return scatter->scales_by_frequency ? quotient(sum_total(&sum), whole(group.count))
                                        : sum_total(&sum);
}

static void scatter_row(const void *work, int64_t row, int worker) {
    (void)worker;
    const ExactScatter *job = work;
    const Scatter *scatter = job->scatter;
    const int64_t outer = row / scatter->size, key = row % scatter->size,
                  first = place_of(job, key);
    const KeyGroup group = {key, place_of(job, key + 1) - first, job->sorted.positions + first};
    const int64_t bytes = scatter->inner * dtype_size(scatter->dtype);
    start_output_part(scatter, row * bytes, bytes);
    if (group.count == 0 || key == scatter->skipped_key) return;
    RealSlot *mark = reals_mark();
    for (int64_t column = 0; keep_going(column, scatter->inner); column++) {
        store(output_row(scatter, outer, key), scatter->dtype, column,
              exact_element(scatter, group, outer, column));
        reals_release(mark);
    }
}

tn_status exact_scatter(Launch *launch, const void *problem) {
    const Scatter *scatter = problem;
    if (scatter->op == SCATTER_ASSIGN || scatter->op == SCATTER_MAX || scatter->op == SCATTER_MIN)
        return borrow_cpu_kernel(launch, FAMILY_SCATTER, TN_FLOAT64, scatter);
    ExactScatter job = {.scatter = scatter};
    TRY(sort_keys(launch, &job.sorted, scatter));
    return run_work(launch, (Work){"scatter", scatter->outer * scatter->size,
                                   scatter->inner * ceil_div(scatter->count, scatter->size),
                                   scatter_row, &job});
}
