#include "backends/cuda/common/access.cuh"
#include "backends/cuda/common/canonical_nan.cuh"
#include "ops/optim/formulas.h"

namespace {

struct StepJob {
    Step step;
    int64_t first; // the elements from here to step.count make whole packs
};

template <typename Access>
__global__ void update_packs(const __grid_constant__ StepJob job) {
    constexpr int LANES = Access::LANES;
    wait_for_turn();
    const Step &step = job.step;
    const int64_t position = job.first + thread_in_grid() * LANES;
    if (position >= step.count) return;
    typename Access::Raw raw[STEP_TENSORS] = {};
#pragma unroll
    for (int k = 0; k < STEP_TENSORS; k++) {
        const StepTensor &tensor = step.tensors[k];
        const tn_dtype dtype = Access::dtype(tensor.dtype);
        if (tensor.input)
            raw[k] = Access::fetch(tensor.input + position * dtype_size(dtype), dtype);
    }
    const Coefficients c = coefficients_of(&step);
    Values<LANES> x[STEP_TENSORS];
#pragma unroll
    for (int k = 0; k < STEP_TENSORS; k++)
        x[k] = Access::unpack(raw[k]);
#pragma unroll
    for (int i = 0; i < LANES && !c.is_skipped; i++) {
        Value &param = x[STEP_PARAM].lane[i], &grad = x[STEP_GRAD].lane[i],
              &first = x[STEP_FIRST].lane[i], &second = x[STEP_SECOND].lane[i],
              &peak = x[STEP_PEAK].lane[i];
        if (step.kind == STEP_UNSCALE && is_non_finite(param)) *step.met_non_finite = 1;
        const StepValues y = take_step(step.kind, &c, {param, grad, first, second, peak});
        param = y.param, grad = y.grad, first = y.first, second = y.second, peak = y.peak;
    }
#pragma unroll
    for (int k = 0; k < STEP_TENSORS; k++) {
        const StepTensor &tensor = step.tensors[k];
        if (!tensor.output) continue;
        const tn_dtype dtype = Access::dtype(tensor.dtype);
        char *at = tensor.output + position * dtype_size(dtype);
        Access::store(at, dtype, x[k]);
        canonicalise_nans(at, dtype, x[k].lane);
    }
}

bool packs_fit(const Step &step) {
    bool fit = true;
    for (const StepTensor &tensor : step.tensors)
        fit &= !tensor.input ||
               (tensor.dtype == step.tensors[STEP_PARAM].dtype &&
                (uintptr_t(tensor.input) | uintptr_t(tensor.output)) % PACK_BYTES == 0);
    return fit;
}

template <typename Access>
tn_status launch_range(Launch *launch, StepJob job, int64_t first, int64_t end) {
    if (first == end) return TN_OK;
    job.first = first;
    job.step.count = end;
    return launch_early(launch, update_packs<Access>,
                        ceil_div(end - first, Access::LANES * BLOCK_THREADS), 1, BLOCK_THREADS,
                        job);
}

} // namespace

tn_status VARIANT(cuda_step)(Launch *launch, const void *problem) {
    const StepJob job = {*static_cast<const Step *>(problem), 0};
    if (job.step.kind == STEP_UNSCALE)
        TRY(cuda_status(cudaMemcpyAsync(job.step.met_non_finite, job.step.met_before, sizeof(float),
                                        cudaMemcpyDeviceToDevice, cudaStream_t(launch->stream)),
                        "copy"));
    return with_access(job.step.tensors[STEP_PARAM].dtype, packs_fit(job.step), [&](auto access) {
        using Access = decltype(access);
        const int64_t packed = round_down(job.step.count, Access::LANES);
        TRY(launch_range<Access>(launch, job, 0, packed));
        return launch_range<Single>(launch, job, packed, job.step.count);
    });
}
