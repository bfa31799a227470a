/* What the planners of single functions are made of. */
#pragma once

#include "functions/traits.h"

static inline tn_dtype result_dtype(const Pointwise *problem) {
    return problem->loop.operands[0].dtype;
}

static inline bool is_constant_input(const Pointwise *problem, int input) {
    return !problem->loop.operands[1 + input].data;
}

static inline const FidelityRule *function_rules(const Pointwise *problem) {
    return function_table[problem->function].traits->rules;
}

/* The elements that PyTorch's CPU leaves to scalar code, if its vectors are so many bytes wide. */
Tails cpu_tails(const Pointwise *problem, const EmulationTarget *target, int64_t vector_bytes);

/* For a function that PyTorch's CPU takes from SLEEF, and from the C library in the tails. */
FunctionPlanner plan_sleef_on_cpu;

/* For one that it takes from the C library alone. */
FunctionPlanner plan_libm_on_cpu;

/* For one that it takes from MKL or oneDNN. Those are closed, and mostly round correctly. */
FunctionPlanner plan_closed_on_cpu;
