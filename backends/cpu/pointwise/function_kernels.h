/* The CPU's loops for each elementwise function. function_loops.h makes them. */
#pragma once

#include "backends/cpu/run.h"
#include "ops/pointwise/function_flags.h"
#include "runtime/plan.h"

#define kernels_of_function VARIANT(kernels_of_function)

enum { LINE = CACHE_LINE / sizeof(Value) };

/* A run of each operand. The output is an input's very elements, or apart from them. */
typedef struct FunctionRuns {
    Value *output;
    const Value *inputs[MAX_ARGUMENTS];
    /* Planned loops only, where scalars come as inputs too: LINE for an input that is a run, and 0
     * for one value that fills a line. */
    int64_t steps[MAX_ARGUMENTS];
    Value scalars[MAX_SCALARS]; /* native loops only */
    int64_t count;
    bool streams;
} FunctionRuns;

typedef uint32_t Bfloat16Pair __attribute__((aligned(2), may_alias));

/* Runs of bfloat16 as they lie, in whole cache lines. An input's value is its element's bits under
 * its mask, joined with its constant. One of those two is zero. */
typedef struct PairRuns {
    Bfloat16Pair *output;
    const Bfloat16Pair *inputs[MAX_ARGUMENTS];
    uint32_t masks[MAX_ARGUMENTS], constants[MAX_ARGUMENTS];
    Value scalars[MAX_SCALARS];
    int64_t count; /* of pairs */
} PairRuns;

/* It writes every NaN as the canonical one. */
typedef void PlannedLoop(const FunctionRuns *runs, bool fused, MathLibrary library);

typedef struct FunctionLoops {
    unsigned flags;
    void (*native)(const FunctionRuns *runs);
    PlannedLoop *planned;
    void (*native_on_pairs)(const PairRuns *runs); /* or NULL */
} FunctionLoops;

/* NULL if the function has none for this value type. */
const FunctionLoops *kernels_of_function(Function function);
