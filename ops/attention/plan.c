#include "ops/attention/plan.h"

#include "dispatch/profile.h"
#include "dispatch/promotion.h"

tn_dtype attention_dtype(const Call *call, tn_dtype dtype) {
    return call->device.type == TN_DEVICE_EXACT ? TN_FLOAT64 : value_type(dtype);
}

bool skips_leading_masked_keys(const Call *call) {
    return is_portable(call);
}
