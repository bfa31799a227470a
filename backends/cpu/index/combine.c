/* Any plan of a scatter, an element at a time. Vectors gain nothing, so only the baseline
 * instruction set has a build of this. */
#include "backends/cpu/index/kernels.h"
#include "ops/index/formulas.h"

void combine_group(const Scatter *scatter, const ScatterPlan *plan, KeyGroup group, int64_t outer) {
    char *output = output_row(scatter, outer, group.key);
    for (int64_t column = 0; column < scatter->inner; column++) {
        const Value x = combined_element(scatter, plan, group, outer, column);
        store_value(output + column * dtype_size(scatter->dtype), scatter->dtype,
                    plan->is_portable ? with_canonical_nan(x) : x);
    }
}
