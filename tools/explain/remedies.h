/* The lines of PyTorch that can close a gap. advice.c tries them on one op, and Python's
 * switches.py on a whole model. */
#pragma once

#include <tenon/tenon.h>

typedef enum RemedyKind {
    REMEDY_FLAG,      /* turns off a flag that trades precision for speed */
    REMEDY_LIBRARY,   /* turns off a library, and so gives up more speed than the flags do */
    REMEDY_INVARIANT, /* for two sides on one GPU, whose speed it keeps */
    REMEDY_CONTIGUOUS,
    REMEDY_WIDEN,
    REMEDY_PORTABLE,
} RemedyKind;

/* How a program sets TF32. `fp32_precision` overrules `allow_tf32`, and PyTorch refuses to read
 * flags that were set by a mixture of the two. */
typedef enum Tf32Api {
    TF32_BY_ALLOW_TF32,
    TF32_BY_FP32_PRECISION,
    TF32_BY_MATMUL_PRECISION, /* set_float32_matmul_precision, which lowers the CPU's too */
    TF32_BY_UNKNOWN_API,
    TF32_APIS
} Tf32Api;

typedef enum RemedyScope {
    SCOPE_MATMUL = 1,
    SCOPE_ATTENTION = 2,
    SCOPE_CONVOLUTION = 4,
    SCOPE_RNN = 8,
    SCOPE_BATCH_NORM = 16,
    SCOPE_ATOMICS = 32, /* no plan's field shows these, but their fidelity rules do */
} RemedyScope;

typedef struct Remedy {
    RemedyKind kind;
    /* A flag's or a library's statement, a conversion's method, or a block's context manager. The
     * first serves every API that has no entry of its own. */
    const char *code[TF32_APIS];
    tn_dtype dtype; /* that a flag acts on, or that inputs are widened to */

    /* The rest describes a flag or a library. */
    const char *setting; /* Tenon's name for it */
    unsigned scope;      /* the ops that it can change */
    const char *field;   /* of a plan: it is at work where this starts with one of `active` */
    const char *active[3];
    const char *inactive; /* the field's value without it; NULL leaves that to the planner */
} Remedy;

/* In the order in which they are tried, the cheapest to the user first. NULL after the last. */
const Remedy *remedy_at(int index);
const char *remedy_code(const Remedy *remedy, Tf32Api api);

/* Whether a remedy that shrinks a gap from `before` to `after` is worth advising. */
bool remedy_helps(double before, double after);

#define NO_REMEDY_HELPS "Nothing that was tried closes this gap."
