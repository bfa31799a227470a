#pragma once

#include "tools/explain/spread.h"

static inline bool selects_indices(const Study *study) {
    return tn_op_find(study->op)->rounding == TN_SELECTS_INDEX;
}

/* Indices are such an op's last result, which an observed outcome may lack. */
static inline bool has_indices(const Truth *truth, const Outcome *outcome) {
    return output_named(outcome, &truth->outcome.outputs[truth->outcome.count - 1].name);
}

/* Whether the op gives indices, and the outcome differs from the truth only in which of several
 * equal elements they name. No such result is a fault, whether or not a plan gives it. */
bool differs_only_in_ties(Study *study, const Truth *truth, const SoundRuns *sound,
                          const Outcome *outcome);
