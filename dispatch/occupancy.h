#pragma once

#include <tenon/device.h>

/* CUDA's maxThreadsPerMultiProcessor, by which PyTorch sizes some grids. */
static inline int64_t threads_per_sm(const tn_device_info *gpu) {
    const int capability = gpu->compute_capability;
    const bool is_data_centre = capability % 10 == 0 && capability < 110;
    return is_data_centre ? 2048 : capability == 75 ? 1024 : 1536;
}
