/* One element's evaluation: what a formula is given, and how it calls a math library. */
#pragma once

#include "ops/pointwise/function_flags.h"
#include "ops/value.h"
#include "runtime/plan.h"

enum { MAX_MATH_CALLS = 4 };

/* Arguments for a math function, and room for its results, which may be where `x` is. */
typedef struct MathBatch {
    Value *results;
    const Value *x, *y; /* `y` is for functions of two */
    int64_t count;
    bool is_native; /* no plan is followed, so the routine may take any accurate library */
    bool streams;   /* only for whole_routine: see backends/cpu/streaming.h */
} MathBatch;

/* A math function on the CPU, as one of the libraries computes it. */
typedef void MathRoutine(MathLibrary library, MathBatch batch);

typedef struct Evaluation {
    Value x[MAX_ARGUMENTS]; /* the inputs, and then the scalar parameters */
    bool is_native;         /* no plan is followed, so the formula may take any accurate way */
    bool fused;
    MathLibrary library; /* on CUDA only: the CPU leaves the choice to the routine */

    /* A CPU computes math functions a batch at a time, to keep its vectors full. So its kernel
     * runs the formula once for each call. The first `answered` calls return their results, the
     * next leaves its routine and arguments here, and the compiler drops whatever follows. */
    int answered, calls;
    Value answers[MAX_MATH_CALLS];
    MathRoutine *routine;
    Value arguments[2];
    bool is_binary;
    bool is_whole; /* the routine is all that the formula does: see whole_routine */
    bool can_fuse; /* the formula has asked for maybe_fused */
} Evaluation;

/* A formula makes the same math calls in the same order, whatever its arguments' values. */
typedef Value FunctionFormula(Evaluation *e);

/* a * b + c, rounded once or twice as the plan says. */
FORMULA Value maybe_fused(Evaluation *e, Value a, Value b, Value c) {
    e->can_fuse = true;
    return multiply_add(e->fused, a, b, c);
}

FORMULA Value call_routine(Evaluation *e, MathRoutine *routine, Value x) {
    const int call = e->calls++;
    if (call < e->answered) return e->answers[call];
    if (call == e->answered) {
        e->routine = routine;
        e->arguments[0] = x;
    }
    return x;
}

/* For a formula that only returns this. The routine then gets whole runs as they lie, and
 * prefetches and streams for itself. */
FORMULA Value whole_routine(Evaluation *e, MathRoutine *routine) {
    e->is_whole = true;
    return call_routine(e, routine, e->x[0]);
}

FORMULA Value call_binary_routine(Evaluation *e, MathRoutine *routine, Value x, Value y) {
    if (e->calls == e->answered) {
        e->is_binary = true;
        e->arguments[1] = y;
    }
    return call_routine(e, routine, x);
}

/* MATH_FUNCTION(exp) lets formulas call math_exp(e, x). On a GPU that is CUDA's exp or the file's
 * portable_exp. On a CPU it is the file's MATH_ROUTINE(exp), of which each build has its own. */
#ifdef __CUDACC__
#define MATH_FUNCTION(name)                                                                        \
    template <typename... Values>                                                                  \
    FORMULA Value math_##name(Evaluation *e, Values... x) {                                        \
        return e->library == MATH_PORTABLE ? portable_##name(x...) : name(x...);                   \
    }
#define BINARY_MATH_FUNCTION MATH_FUNCTION
#else
#define MATH_ROUTINE(name) JOIN(JOIN(name##_routine, ISA_NAME), VALUE_NAME)
#define MATH_FUNCTION(name)                                                                        \
    MathRoutine MATH_ROUTINE(name);                                                                \
    FORMULA Value math_##name(Evaluation *e, Value x) {                                            \
        return call_routine(e, MATH_ROUTINE(name), x);                                             \
    }
#define BINARY_MATH_FUNCTION(name)                                                                 \
    MathRoutine MATH_ROUTINE(name);                                                                \
    FORMULA Value math_##name(Evaluation *e, Value x, Value y) {                                   \
        return call_binary_routine(e, MATH_ROUTINE(name), x, y);                                   \
    }
#endif
