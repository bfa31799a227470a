// What the kinds of batch norm share.
#pragma once

#include "ops/batch_norm/steps.h"

// Or else deriving the coefficients would wait for each of these in turn.
static __device__ inline void prefetch_channel(const BatchNorm &norm, int64_t channel) {
    const auto prefetch = [&](const PerChannel &values) {
        if (values.data)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(values.data + channel * values.stride));
    };
    prefetch(norm.weight);
    prefetch(norm.bias);
    prefetch(norm.running_mean);
    prefetch(norm.running_var);
}
