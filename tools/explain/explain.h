/* The explainer: why two results of one call differ. It uses only the public API, and neither
 * prints nor exits. docs/explain.md describes its method. */
#pragma once

#include "tools/label.h"

#include <stdio.h>

/* Makes the call afresh with its tensors on `device`, and may change the context's settings. */
typedef tn_status CallSource(const void *user, tn_context *context, tn_call **call,
                             tn_device device);

typedef struct Question {
    CallSource *source;
    const void *user;
    /* Each is a device with settings and plan fields, "sim:h100,matmul_tf32=true,plan.slices=4"; or
     * only a name for `observed` results; or both, if those results confirm that device's. NULL
     * means the default. */
    const char *sides[2];
    const tn_bundle *observed[2];
    void (*progress)(const char *activity); /* or NULL */
} Question;

typedef enum Verdict {
    VERDICT_UNKNOWN,
    VERDICT_IDENTICAL,
    VERDICT_ROUNDING,
    VERDICT_RANGE,
    VERDICT_FAULT
} Verdict;
typedef enum Closer { CLOSER_A, CLOSER_B, CLOSER_TIE } Closer;

enum { ULP_BINS = 12, MAP_SIDE = 48, MOST_CAUSES = 12 };

/* How far some values lie from others. */
typedef struct OutcomeGap {
    int64_t count, differing;
    int64_t non_finite; /* of those that differ: where either is not finite */
    double largest_ulps, mean_ulps;
    double relative; /* the largest difference over the largest value, in the worst output */
    double distance; /* the root mean square, likewise scaled */
    int64_t histogram[ULP_BINS]; /* up to 1/2 ULP, up to 1, 2, 4 ... and beyond */
} OutcomeGap;

/* The kernels that cuBLAS or cuDNN takes for a call, as far as a machine file knows them. A
 * convolution's backward op has two, and attention's math backend has two besides itself. */
enum { MOST_LIBRARY_KERNELS = 3 };

typedef struct LibraryKernels {
    struct LibraryKernel {
        Label library, kernel, summary;
        tn_choice_source source;
    } items[MOST_LIBRARY_KERNELS];
    int count;
} LibraryKernels;

typedef struct SideReport {
    Label name;
    Label origin; /* its label, or the plan that gives an observed result's bits */
    tn_fidelity fidelity;
    LibraryKernels library_kernels;
    char plan[TN_PLAN_TEXT_CAPACITY]; /* that gives its bits, or else the nearest; or empty */
    bool confirmed;                   /* it was computed, and real results have the same bits */
    bool reproduced, faulty;
    /* Why an observed result is not what the call's settings allow; empty if it is. A plan with
     * TF32 or a narrow accumulator may still explain it, and then it is not faulty. */
    Label excess;
    int64_t nans, infinities;
    OutcomeGap error; /* from the exact result */
} SideReport;

typedef struct Cause {
    const char *name;
    Label change;
    double share;
    int step;         /* its place in the walk, from 1; 0 if it is no step */
    double remaining; /* of the gap, after it */
} Cause;

/* The first output as a matrix, shrunk: the largest difference in each cell, over the largest of
 * all. */
typedef struct ErrorMap {
    int rows, columns;
    float cells[MAP_SIDE][MAP_SIDE];
} ErrorMap;

/* A result of the call, or an argument that it updates. */
typedef struct ResultKind {
    Label name;
    tn_dtype dtype;
} ResultKind;

typedef struct Tolerance {
    double rtol, atol;
    bool equal_nan;
    bool holds; /* for the two sides: not for a fault, or where only one is finite */
} Tolerance;

typedef struct Explanation {
    Label call;
    ResultKind results[TN_MAX_RESULTS];
    int result_count;
    Verdict verdict;
    Label reason;
    OutcomeGap gap;
    SideReport sides[2];
    Closer closer;
    double condition;          /* NaN where it has no meaning */
    Cause causes[MOST_CAUSES]; /* the largest first */
    int cause_count;
    bool proved;                 /* the walk led from one side's very bits to the other's */
    Label advice, advice_effect; /* the first is a line of PyTorch, or empty */
    Label converted;             /* the inputs that this line converts, such as "x, weight" */
    Tolerance tolerance;
    ErrorMap map;
} Explanation;

/* On failure, `error` says why. */
bool explain(Explanation *explanation, Label *error, const Question *question);

const char *verdict_name(Verdict verdict);
const char *closer_name(Closer closer);
static inline bool is_reproduced(const Explanation *explanation) {
    return explanation->sides[0].reproduced && explanation->sides[1].reproduced;
}

/* What a report advises. A caller that knows the program around the call can give its own. */
typedef struct Advice {
    const char *line, *effect;
} Advice;

static inline Advice advice_of(const Explanation *explanation) {
    return (Advice){explanation->advice.chars, explanation->advice_effect.chars};
}

void write_text(FILE *file, const Explanation *explanation, Advice advice);
bool write_json(FILE *file, const Explanation *explanation, Advice advice);
void write_html(FILE *file, const Explanation *explanation, Advice advice);
