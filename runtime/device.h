#pragma once

#include "runtime/driver.h"
#include "runtime/text.h"

static inline bool same_device(tn_device a, tn_device b) {
    return a.type == b.type && a.index == b.index;
}

static inline bool is_gpu_like(tn_device device) {
    return device.type == TN_DEVICE_CUDA || device.type == TN_DEVICE_SIM;
}

/* Returns the device whose memory holds this device's tensors: the CPU for `sim` and `exact`. */
static inline tn_device memory_of(tn_device device) {
    return device.type == TN_DEVICE_SIM || device.type == TN_DEVICE_EXACT ? tn_cpu() : device;
}

Text device_text(tn_device device);

/* Fails, saying why, if the device is not there. */
tn_status device_driver(const Driver **driver, tn_device device);

/* Keeps a device current for a while, and then restores the caller's. */
typedef struct DeviceScope {
    const Driver *driver;
    int index;
    ThreadState previous;
} DeviceScope;

tn_status device_enter(DeviceScope *scope, tn_device device);
/* Restores the caller's device and returns `status`, as in: return device_leave(&scope, work()); */
tn_status device_leave(const DeviceScope *scope, tn_status status);
