/* Whose arithmetic a call asks for. Planners and the dispatcher ask this; op front ends do not. */
#pragma once

#include "dispatch/op.h"

static inline bool imitates_cpu(const Call *call) {
    return call->device.type == TN_DEVICE_CPU && call->settings->profile == PROFILE_TORCH;
}

static inline bool is_portable(const Call *call) {
    return call->settings->profile == PROFILE_PORTABLE && call->device.type != TN_DEVICE_EXACT;
}

static inline bool imitates_gpu(const Call *call) {
    return (call->device.type == TN_DEVICE_SIM && !is_portable(call)) ||
           (call->device.type == TN_DEVICE_CUDA && call->settings->profile == PROFILE_TORCH);
}

/* With no plan, and with the usual accumulators. */
static inline bool is_native_on_gpu(const Call *call) {
    return call->device.type == TN_DEVICE_CUDA && call->settings->profile == PROFILE_NATIVE &&
           call->settings->accumulator == ACCUMULATE_AUTO && !call->context->plan;
}
