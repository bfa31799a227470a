#include "ops/gemm/mixed_plan.h"

#include "dispatch/profile.h"
#include "dispatch/promotion.h"
#include "ops/gemm/mixed_problem.h"

/* cuBLAS needs one dtype, and so do the plans, which describe it and its like. */
bool multiplies_mixed_dtypes(const Call *call) {
    const int accumulator = call->settings->accumulator;
    return call->device.type == TN_DEVICE_EXACT ||
           (call->device.type == TN_DEVICE_CPU && call->settings->profile == PROFILE_NATIVE &&
            !call->context->plan && accumulator != ACCUMULATE_FLOAT16 &&
            accumulator != ACCUMULATE_FLOAT80);
}

bool streams_narrow_weight(const Call *call, const View *input, tn_dtype weight) {
    const int64_t k = size_from_end(input, 1);
    return is_native_on_gpu(call) && weight != input->dtype && input->dtype != TN_FLOAT64 &&
           k > 0 && view_numel(input) / k <= MOST_MIXED_ROWS;
}

tn_dtype unscaled_sums_dtype(const Call *call, tn_dtype dtype) {
    return multiplies_mixed_dtypes(call) ? accumulator_type(dtype, call->device, call->settings)
                                         : value_type(dtype);
}
