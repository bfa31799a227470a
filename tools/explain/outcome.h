/* Running the call in some way, and what comes of it. */
#pragma once

#include "tools/arguments.h"
#include "tools/explain/output.h"
#include "tools/explain/study.h"

enum { MOST_OUTPUTS = TN_MAX_RESULTS };

typedef struct Outcome {
    Output outputs[MOST_OUTPUTS];
    int count;
    tn_plan *plan;        /* the fields of all its kernels; NULL if they followed none */
    tn_dtype accumulator; /* its last kernel's */
    tn_fidelity fidelity;
    bool races; /* it imitates a kernel whose results change from run to run */
    LibraryKernels library_kernels;
    Mark begin, end;
} Outcome;

/* A way of running the call. */
typedef struct Setup {
    Label words; /* a device and its settings, as a Question has them */
    const tn_plan *plan;
    /* What is done to the inputs first. */
    tn_dtype widened;
    bool contiguous;
    double jitter; /* the largest share by which each is changed at random */
} Setup;

extern const Setup default_cpu, default_gpu, exact_setup, wide_setup;

Setup setup_of(const char *format, ...) __attribute__((format(printf, 1, 2)));
Setup with_setting(Setup setup, const char *assignment);
bool names_device(const Setup *setup);
tn_device device_of(Study *study, const Setup *setup);

typedef struct Prepared {
    tn_context *context;
    tn_call *call;
} Prepared;

Prepared prepare(Study *study, const Setup *setup);

/* False, with the library's message, if the call is refused. */
bool try_prepared(Study *study, Outcome *outcome, Prepared prepared);
bool try_setup(Study *study, Outcome *outcome, const Setup *setup);
Outcome run_setup(Study *study, const Setup *setup);

/* A file's tensors, as those of `model`'s outputs that it has. */
Outcome read_observed(Study *study, const tn_bundle *bundle, const Outcome *model,
                      const char *name);

/* NULL if it has none of that name. */
const Output *output_named(const Outcome *outcome, const Label *name);

static inline void drop_outcome(Study *study, const Outcome *outcome) {
    drop_holdings(study, outcome->begin, outcome->end);
}

static inline bool is_narrower(tn_dtype dtype, tn_dtype than) {
    return tn_dtype_describe(dtype)->size < tn_dtype_describe(than)->size;
}

/* As next_tensor, for the floating ones. */
bool next_floating_input(Argument *input, const tn_call *call);
