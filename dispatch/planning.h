/* Whether a kernel follows a plan, which, and how far its bits can be trusted. */
#pragma once

#include "dispatch/labels.h"
#include "dispatch/op.h"
#include "runtime/plan_handle.h"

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

/* The kernel writes a stand-in for the caller's tensor, whose layout PyTorch would go by. */
static inline bool has_stand_in(const Call *call, int result) {
    return *call->slots[result] && call->results[result];
}

typedef struct Planning {
    tn_plan plan; /* with no fields, the native kernel runs */
    Labelling label;
} Planning;

/* Leaves the label as it is where nothing is imitated. */
tn_status plan_launch(Planning *planning, const Call *call, const tn_device_info *hardware,
                      Family family, tn_dtype value_dtype, const void *problem);
