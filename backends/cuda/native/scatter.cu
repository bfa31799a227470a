// Scatters. The keys are sorted, and one thread combines each element's terms, with no atomics.
#include "backends/cuda/common/access.cuh"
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

struct WholeOutputJob {
    Scatter scatter;
    const int64_t *positions, *starts;
    Divider packs_per_row, rows;
    int64_t packs;
};

// A thread for each pack of the output, which is then written only once.
template <typename Access>
__global__ void sum_into_copy(const __grid_constant__ WholeOutputJob job) {
    const Scatter &scatter = job.scatter;
    const int64_t pack = thread_in_grid(), row = job.packs_per_row.quotient(pack),
                  outer = job.rows.quotient(row), key = row - outer * scatter.size;
    if (pack >= job.packs) return;
    typename Access::Raw raw = {};
    if (scatter.input) raw = Access::fetch(scatter.input + pack * PACK_BYTES, scatter.dtype);
    const KeyGroup group = {key, job.starts[key + 1] - job.starts[key],
                            job.positions + job.starts[key]};
    if (group.count > 0 && key != scatter.skipped_key) {
        const int64_t row_bytes = job.packs_per_row.divisor * PACK_BYTES;
        const char *column =
            scatter.source + (outer * scatter.count - row) * row_bytes + pack * PACK_BYTES;
        const Value scale = scale_of(&scatter, group);
        auto sums = Access::unpack(raw);
#pragma unroll 4
        for (int64_t i = 0; i < group.count; i++) {
            const auto terms = Access::unpack(
                Access::fetch(column + group.positions[i] * row_bytes, scatter.dtype));
            for (int lane = 0; lane < Access::LANES; lane++)
                sums.lane[lane] = times_plus(scale, terms.lane[lane], sums.lane[lane]);
        }
        raw = Access::pack(sums);
    }
    reinterpret_cast<typename Access::Raw *>(scatter.output)[pack] = raw;
}

using WholeOutputKernel = void (*)(WholeOutputJob);

// NULL unless the scatter is a native sum of rows that fill packs, and not in place.
WholeOutputKernel whole_output_kernel(const Launch *launch, const Scatter &scatter, bool is_plain) {
    WholeOutputKernel kernel = nullptr;
    const bool fits =
        is_plain && !launch->plan && scatter.input != scatter.output && is_aligned(scatter.input) &&
        common_word(scatter.source, scatter.output, scatter.inner * dtype_size(scatter.dtype)) ==
            PACK_BYTES;
    with_access(scatter.dtype, fits, [&](auto access) {
        if constexpr (decltype(access)::LANES > 1) kernel = sum_into_copy<decltype(access)>;
        return TN_OK;
    });
    return kernel;
}

tn_status combine_groups(Launch *launch, const Scatter &scatter, Alarm alarm) {
    const ScatterPlan plan = scatter_plan_of(launch);
    const bool is_plain = is_plain_sum(&scatter, &plan);
    SortedKeys sorted;
    TRY(sort_keys(launch, &sorted, scatter, plan, alarm));
    if (const WholeOutputKernel kernel = whole_output_kernel(launch, scatter, is_plain)) {
        WholeOutputJob job = {scatter,
                              sorted.positions,
                              nullptr,
                              Divider::by(scatter.inner * dtype_size(scatter.dtype) / PACK_BYTES),
                              Divider::by(scatter.size),
                              output_bytes(&scatter) / PACK_BYTES};
        TRY(find_groups(launch, &job.starts, scatter, sorted));
        return launch_threads(launch, kernel, job.packs, job);
    }
    TRY(start_output(launch, scatter));
    if (scatter.op == SCATTER_ASSIGN) return assign_rows(launch, scatter, sorted);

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

} // namespace

tn_status VARIANT(cuda_scatter)(Launch *launch, const void *problem) {
    const Scatter &scatter = *static_cast<const Scatter *>(problem);
    return with_checked(launch, scatter.indices,
                        [&](Alarm alarm) { return combine_groups(launch, scatter, alarm); });
}
