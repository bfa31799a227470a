/* cuBLAS and cuDNN choose their kernels by closed rules. So a planner describes the call that
 * PyTorch would make, and a machine file says which plan the library takes for it. */
#pragma once

#include "runtime/text.h"

#include <tenon/machine.h>

struct EmulationTarget;
struct PlanLayout;

typedef struct LibraryCall {
    const char *library; /* "cuBLAS" or "cuDNN" */
    const char *unit;    /* what the last dim counts, in the singular: "row" or "sample" */
    Text kind;           /* all that is categorical and takes part in the choice */
    int dim_count;       /* the same for every call of a kind */
    int64_t dims[TN_MAX_LIBRARY_DIMS]; /* tables step along the last */
} LibraryCall;

/* Looks the call up, overrules the family's plan with the choice's fields, and notes both for the
 * label and the trace. On a real GPU the library itself chooses, and the source is unknown. */
tn_status follow_library(tn_choice_source *source, void *plan, const struct PlanLayout *layout,
                         const struct EmulationTarget *target, const LibraryCall *call);
