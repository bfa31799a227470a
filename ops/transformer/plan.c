#include "ops/transformer/plan.h"

#include "dispatch/profile.h"

bool fuses_transformer_ops(const Call *call, tn_dtype dtype) {
    return is_native_on_gpu(call) && dtype != TN_FLOAT64;
}
