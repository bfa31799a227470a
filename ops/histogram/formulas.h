#pragma once

#include "ops/histogram/problem.h"
#include "ops/value.h"

/* The bin of `x`, or `bins` if it has none. The last bin includes its upper edge. PyTorch has the
 * same formula on both devices: histogramdd_cpu_contiguous, in ATen's
 * native/cpu/HistogramKernel.cpp, and getBin, in native/cuda/SummaryOps.cu. */
FORMULA int bin_of(Value x, Value low, Value high, int bins) {
    const bool is_inside = (x >= low) & (x <= high);
    const Value place = ((is_inside ? x : low) - low) * (Value)bins / (high - low);
    return !is_inside ? bins : place < (Value)bins ? (int)place : bins - 1;
}
