#include "backends/cpu/interpolate/taps.h"

#include "ops/interpolate/plain.h"

tn_status make_tap_tables(Launch *launch, TapTable *tables, int64_t *longest,
                          const Interpolation *problem) {
    void *memory;
    TRY(launch->scratch(launch, &memory, place_tables(tables, problem, NULL)));
    place_tables(tables, problem, memory);
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        longest[axis] = 0;
        for (int64_t i = 0; i < target_size(problem, axis); i++) {
            list_taps(&tables[axis], problem, axis, i);
            longest[axis] = max_i64(longest[axis], tables[axis].lists[i].count);
        }
    }
    return TN_OK;
}

void interpolate_plainly(const Interpolation *problem, const TapTable *tables, int64_t begin,
                         int64_t end) {
    for (int64_t position = begin; position < end; position++)
        store_value(problem->target.data + position * dtype_size(problem->dtype), problem->dtype,
                    with_canonical_nan(interpolate_element(problem, tables, position)));
}
