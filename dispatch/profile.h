/* Whose arithmetic a call asks for. Planners and the dispatcher ask this; op front ends do not. */
#pragma once

#include "dispatch/op.h"

static inline bool imitates_cpu(const Call *call) {
    return call->device.type == TN_DEVICE_CPU && call->settings->profile == PROFILE_TORCH;
}

/* Whether it has the portable profile's arithmetic, as the invariant profile does for all work that
 * it keeps off the tensor cores. */
static inline bool is_reproducible(const Call *call) {
    return is_reproducible_profile(call->settings) && call->device.type != TN_DEVICE_EXACT;
}

static inline bool is_invariant(const Call *call) {
    return call->settings->profile == PROFILE_INVARIANT && call->device.type != TN_DEVICE_EXACT;
}

static inline bool imitates_gpu(const Call *call) {
    return (call->device.type == TN_DEVICE_SIM && !is_reproducible(call)) ||
           (call->device.type == TN_DEVICE_CUDA && call->settings->profile == PROFILE_TORCH);
}

/* With no plan, and with the usual accumulators. */
static inline bool is_native_on_gpu(const Call *call) {
    return call->device.type == TN_DEVICE_CUDA && call->settings->profile == PROFILE_NATIVE &&
           call->settings->accumulator == ACCUMULATE_AUTO && !call->context->plan;
}
