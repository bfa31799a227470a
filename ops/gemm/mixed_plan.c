#include "ops/gemm/mixed_plan.h"

#include "dispatch/profile.h"
#include "dispatch/promotion.h"

/* cuBLAS needs one dtype, and so do the plans, which describe it and its like. */
bool multiplies_mixed_dtypes(const Call *call) {
    const int accumulator = call->settings->accumulator;
    return call->device.type == TN_DEVICE_EXACT ||
           (call->device.type == TN_DEVICE_CPU && call->settings->profile == PROFILE_NATIVE &&
            !call->context->plan && accumulator != ACCUMULATE_FLOAT16 &&
            accumulator != ACCUMULATE_FLOAT80);
}

/* With more rows, converting the weight for a large matmul's kernel is quicker. Tensor cores take
 * 16-bit inputs whose K is whole blocks. */
static int64_t most_streamed_rows(const Call *call, tn_dtype dtype, int64_t k) {
    const tn_device_info *gpu;
    const bool takes_tensor_cores = is_16_bit_float(dtype) && k % 16 == 0 &&
                                    tn_device_describe(&gpu, call->device) == TN_OK &&
                                    gpu->compute_capability >= 80;
    return takes_tensor_cores ? 256 : 64;
}

bool streams_narrow_weight(const Call *call, const View *input, tn_dtype weight) {
    const int64_t k = size_from_end(input, 1);
    return is_native_on_gpu(call) && weight != input->dtype && input->dtype != TN_FLOAT64 &&
           k > 0 && view_numel(input) / k <= most_streamed_rows(call, input->dtype, k);
}

tn_dtype unscaled_sums_dtype(const Call *call, tn_dtype dtype) {
    return multiplies_mixed_dtypes(call) ? accumulator_type(dtype, call->device, call->settings)
                                         : value_type(dtype);
}
