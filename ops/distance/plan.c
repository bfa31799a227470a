#include "ops/distance/plan.h"

#include "dispatch/profile.h"
#include "dispatch/promotion.h"

tn_dtype difference_dtype(const Call *call, tn_dtype dtype) {
    return call->device.type == TN_DEVICE_EXACT ? TN_FLOAT64 : value_type(dtype);
}

bool may_measure_by_matmul(const Call *call) {
    return call->device.type != TN_DEVICE_EXACT;
}

bool may_lay_out_differences(const Call *call) {
    return !imitates_cpu(call) && !imitates_gpu(call) && !is_reproducible(call);
}
