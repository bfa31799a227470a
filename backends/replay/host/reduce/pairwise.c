/* Reductions in ORDER_PAIRWISE. */
#include "backends/replay/element_value.h"
#include "backends/replay/host/executor.h"
#include "backends/replay/reducers.h"
#include "runtime/parallel.h"

enum { MOST_LEVELS = 64 };

/* Reduces one output by any rule, an element at a time. */
static void reduce_output(const void *problem, int64_t output, int worker) {
    (void)worker;
    const PlannedReduction *planned = problem;
    const SlotMode mode = slot_mode_of(planned, planned->fused);
    const int64_t count = element_count(&planned->input),
                  start = element_offset(&planned->starts, output);
    const Value centre = element_at(&planned->centres, output);
    Slot stack[MOST_LEVELS], slot = empty_slot(planned);
    for (int64_t i = 0; i < count; i++) {
        const int64_t offset = start + element_offset(&planned->input, i);
        slot = take_element(planned, mode, empty_slot(planned), offset, centre);
        int level = 0;
        for (; i >> level & 1; level++)
            slot = combine_slots(planned->reducer.combine, mode, stack[level], slot);
        stack[level] = slot;
    }
    for (int64_t higher = count & (count - 1); higher; higher &= higher - 1)
        slot = combine_slots(planned->reducer.combine, mode,
                             stack[__builtin_ctzll((uint64_t)higher)], slot);
    const Value parts[MAX_PARTS] = {slot.first, slot.second, slot.count};
    for (int part = 0; part < MAX_PARTS && part < planned->reducer.parts; part++)
        store_value(planned->results[part] + output * dtype_size(planned->result_dtype),
                    planned->result_dtype, parts[part] + 0);
}

tn_status reduce_pairwise(Launch *launch, const void *problem) {
    const PlannedReduction *planned = problem;
    const int64_t outputs = element_count(&planned->starts);
    parallel_for(outputs * element_count(&planned->input) > GRAIN ? launch->threads : 1, outputs,
                 reduce_output, planned);
    return TN_OK;
}
