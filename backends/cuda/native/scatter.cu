// Scatters. The keys are sorted, and one thread combines each element's terms, with no atomics.
#include "backends/cuda/common/canonical_nan.cuh"
#include "backends/cuda/native/keys.cuh"
#include "ops/index/formulas.h"

namespace {

struct GpuScatterJob {
    GroupThreads threads;
    ScatterPlan plan;
};

__device__ void store_result(const GpuScatterJob &job, char *at, Value x) {
    if (job.plan.is_portable)
        store_canonical(at, job.threads.scatter.dtype, x);
    else
        store_value(at, job.threads.scatter.dtype, x);
}

__global__ void combine_elements(const __grid_constant__ GpuScatterJob job) {
    const Scatter &scatter = job.threads.scatter;
    const auto [group, outer, column] = job.threads.share();
    if (group.count == 0) return;
    store_result(job, output_row(&scatter, outer, group.key) + column * dtype_size(scatter.dtype),
                 combined_element(&scatter, &job.plan, group, outer, column));
}

// A thread takes this many columns of a wide row, so that it has several loads in flight.
constexpr int COLUMNS = 4;

template <int COUNT>
__global__ void sum_columns(const __grid_constant__ GpuScatterJob job) {
    const Scatter &scatter = job.threads.scatter;
    const auto [group, outer, lane] = job.threads.share();
    if (group.count == 0) return;
    const int64_t size = dtype_size(scatter.dtype), step = job.threads.per_entry.divisor * size;
    const Value scale = scale_of(&scatter, group);
    char *output = output_row(&scatter, outer, group.key) + lane * size;
    Value sums[COUNT];
    for (int c = 0; c < COUNT; c++)
        sums[c] = load_value(output + c * step, scatter.dtype);
    for (int64_t i = 0; i < group.count; i++) {
        const char *source = source_row(&scatter, outer, group.positions[i]) + lane * size;
        Value terms[COUNT];
        for (int c = 0; c < COUNT; c++)
            terms[c] = load_value(source + c * step, scatter.dtype);
        for (int c = 0; c < COUNT; c++)
            sums[c] = times_plus(scale, terms[c], sums[c]);
    }
    for (int c = 0; c < COUNT; c++)
        store_result(job, output + c * step, sums[c]);
}

} // namespace

tn_status VARIANT(cuda_scatter)(Launch *launch, const void *problem) {
    const Scatter &scatter = *static_cast<const Scatter *>(problem);
    const ScatterPlan plan = scatter_plan_of(launch);
    SortedKeys sorted;
    TRY(start_scatter(launch, &sorted, scatter, plan));
    if (scatter.op == SCATTER_ASSIGN) return assign_rows(launch, scatter, sorted);

    const bool is_plain = is_plain_sum(&scatter, &plan);
    const bool is_wide =
        is_plain && scatter.inner % COLUMNS == 0 && scatter.inner >= COLUMNS * WARP_THREADS;
    const GpuScatterJob job = {
        GroupThreads::of(scatter, sorted, scatter.inner / (is_wide ? COLUMNS : 1)), plan};
    return launch_threads(launch,
                          is_wide    ? sum_columns<COLUMNS>
                          : is_plain ? sum_columns<1>
                                     : combine_elements,
                          job.threads.count(), job);
}
