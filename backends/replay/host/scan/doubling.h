#pragma once

#include "backends/cpu/run.h"
#include "ops/scan/formulas.h"

/* Sklansky's network: in each group the upper half takes the lower half's last sum, and then the
 * groups double. There is room up to the power of two above `count`. */
SPECIALISED void double_groups(tn_dtype accumulator, bool multiplies, Value *sums, int64_t count) {
#pragma GCC unroll 10
    for (int64_t half = 1; half < RUN; half *= 2) {
        for (int64_t middle = half; middle < count; middle += 2 * half) {
            const Value lower = sums[middle - 1];
            for (int64_t i = middle; i < middle + half; i++)
                sums[i] = round_as(accumulator, scan_combine(multiplies, sums[i], lower));
        }
    }
}
