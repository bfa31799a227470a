/* All that the library knows of an elementwise function, apart from its kernels. */
#pragma once

#include "backends/exact/real.h"
#include "dispatch/planner.h"
#include "functions/names.h"
#include "ops/pointwise/plan.h"
#include "ops/pointwise/problem.h"

struct Elements;
struct Replay;

/* The 0-dim operands that PyTorch's CPU kernel keeps in the type that it computes in. It converts
 * the others to the result's dtype first, as it does any tensor. */
typedef enum CpuScalars {
    CPU_SCALARS_ALL,
    CPU_SCALARS_SECOND,
    CPU_SCALARS_SECOND_NUMBER, /* the second, if it was given as a number */
    CPU_SCALARS_NUMBERS,       /* any that was */
    CPU_SCALARS_NONE,
} CpuScalars;

enum { MAX_FUNCTION_RULES = 2 };

/* Amends the plan where PyTorch's kernel does more than the formula, and returns the rule. */
typedef const FidelityRule *FunctionPlanner(PointwisePlan *plan, const EmulationTarget *target,
                                            const Pointwise *problem);

/* A function's file defines NAME_traits. What it leaves out is not modelled: the exact device
 * refuses a function with no `exact`, and one with no rule is labelled approximate. */
typedef struct FunctionTraits {
    /* The true result, from the arguments. */
    Real (*exact)(const Real *x);
    /* Its result is an argument or a truth value, so every device gives the same. */
    bool never_rounds;
    /* The portable profile computes it in float64, whatever the dtype. */
    bool is_portable_in_double;

    /* How far its imitation of PyTorch can be trusted. The first applies unless `plan` says so. */
    FidelityRule rules[MAX_FUNCTION_RULES];
    CpuScalars cpu_scalars;
    FunctionPlanner *plan;
    /* Carries its plan out, where one map of the formula does not. */
    void (*replay)(struct Replay r, struct Elements y, const struct Elements *x);
    /* Whether the native kernel already gives the plan's bits, as it does sooner. */
    bool (*is_native_enough)(const PointwisePlan *plan, tn_dtype dtype);
} FunctionTraits;

typedef struct FunctionInfo {
    const char *name;
    int inputs, scalars;
    unsigned flags;
    const FunctionTraits *traits; /* empty for a function that is REPLAY_ONLY */
} FunctionInfo;

extern const FunctionInfo function_table[FUNCTION_COUNT];
