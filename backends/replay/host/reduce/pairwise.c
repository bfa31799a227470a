/* Reductions in ORDER_PAIRWISE. */
#include "backends/replay/element_value.h"
#include "backends/replay/fold_steps.h"
#include "backends/replay/host/executor.h"
#include "runtime/parallel.h"

enum { MOST_LEVELS = 64 };

/* Reduces one output by any rule, an element at a time. */
static void reduce_output(const void *problem, int64_t output, int worker) {
    (void)worker;
    const Folding *folding = problem;
    const Manner manner = manner_of(folding, folding->fused);
    const int64_t count = element_count(&folding->input),
                  start = element_offset(&folding->starts, output);
    const Value centre = element_at(&folding->centres, output);
    Slot stack[MOST_LEVELS], slot = empty_slot(folding);
    for (int64_t i = 0; i < count; i++) {
        const int64_t offset = start + element_offset(&folding->input, i);
        slot = take_element(folding, manner, empty_slot(folding), offset, centre);
        int level = 0;
        for (; i >> level & 1; level++)
            slot = fold_blend(folding->rule.blend, manner, stack[level], slot);
        stack[level] = slot;
    }
    for (int64_t higher = count & (count - 1); higher; higher &= higher - 1)
        slot =
            fold_blend(folding->rule.blend, manner, stack[__builtin_ctzll((uint64_t)higher)], slot);
    const Value parts[MAX_PARTS] = {slot.first, slot.second, slot.count};
    for (int part = 0; part < MAX_PARTS && part < folding->rule.parts; part++)
        store_value(folding->results[part] + output * dtype_size(folding->result_dtype),
                    folding->result_dtype, parts[part] + 0);
}

tn_status reduce_pairwise(Launch *launch, const void *problem) {
    const Folding *folding = problem;
    const int64_t outputs = element_count(&folding->starts);
    parallel_for(outputs * element_count(&folding->input) > GRAIN ? launch->threads : 1, outputs,
                 reduce_output, folding);
    return TN_OK;
}
