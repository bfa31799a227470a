#include "dispatch/promotion.h"

tn_dtype_kind kind_of(tn_dtype dtype) {
    return tn_dtype_describe(dtype)->kind;
}

tn_status tn_promote_types(tn_dtype *result, tn_dtype a, tn_dtype b) {
    TRY(REQUIRE(result));
    TRY(check_storable(a));
    TRY(check_storable(b));
    const bool has_storage_only = is_storage_only(a) || is_storage_only(b);
    if (a != b && has_storage_only &&
        (is_float8(a) || is_float8(b) || is_floating(a) == is_floating(b)))
        return FAIL(TN_ERROR_DTYPE, "%s and %s have no common dtype; convert one with 'to'",
                    tn_dtype_name(a), tn_dtype_name(b));
    if (kind_of(a) != kind_of(b))
        *result = kind_of(a) > kind_of(b) ? a : b;
    else if (a == b || dtype_size(a) != dtype_size(b))
        *result = dtype_size(a) > dtype_size(b) ? a : b;
    else
        *result = is_floating(a) ? TN_FLOAT32 : TN_INT16;
    return TN_OK;
}

/* A later tier has a say only if it is of a higher kind: float16 + 0-dim float64 is float16. */
typedef enum Tier { TIER_DIMENSIONED, TIER_ZERO_DIM, TIER_NUMBER, TIER_COUNT } Tier;

tn_status result_type(tn_dtype *dtype, const View *const *views, int count) {
    tn_dtype tiers[TIER_COUNT] = {TN_NO_DTYPE};
    for (int i = 0; i < count; i++) {
        const View *view = views[i];
        tn_dtype *tier = &tiers[view->is_number         ? TIER_NUMBER
                                : view->shape.rank == 0 ? TIER_ZERO_DIM
                                                        : TIER_DIMENSIONED];
        const tn_dtype own = view->is_number && is_floating(view->dtype) ? TN_FLOAT32 : view->dtype;
        if (*tier == TN_NO_DTYPE) *tier = own;
        if (*tier != own) TRY(tn_promote_types(tier, *tier, own));
    }
    *dtype = TN_NO_DTYPE;
    for (int tier = 0; tier < TIER_COUNT; tier++)
        if (tiers[tier] != TN_NO_DTYPE &&
            (*dtype == TN_NO_DTYPE || kind_of(tiers[tier]) > kind_of(*dtype)))
            *dtype = tiers[tier];
    return TN_OK;
}

tn_dtype value_type(tn_dtype dtype) {
    return !is_floating(dtype) ? TN_INT64 : dtype == TN_FLOAT64 ? TN_FLOAT64 : TN_FLOAT32;
}

tn_dtype tn_acc_type(tn_dtype dtype, tn_device_type device) {
    if (!tn_dtype_describe(dtype)) return TN_NO_DTYPE;
    if (dtype == TN_BOOL || dtype == TN_FLOAT80) return dtype;
    if (dtype == TN_TF32) return TN_FLOAT32;
    return dtype == TN_FLOAT32 && device == TN_DEVICE_CPU ? TN_FLOAT64 : value_type(dtype);
}

tn_dtype accumulator_type(tn_dtype dtype, tn_device device, const Settings *settings) {
    if (!is_floating(dtype)) return TN_INT64;
    if (device.type == TN_DEVICE_EXACT) return TN_FLOAT64;
    if (is_reproducible_profile(settings)) return value_type(dtype);
    switch ((AccumulatorChoice)settings->accumulator) {
    case ACCUMULATE_FLOAT16: return TN_FLOAT16;
    case ACCUMULATE_FLOAT80: return TN_FLOAT80;
    case ACCUMULATE_FLOAT32: return TN_FLOAT32;
    case ACCUMULATE_FLOAT64: return TN_FLOAT64;
    case ACCUMULATE_AUTO: break;
    }
    return tn_acc_type(dtype, device.type);
}
