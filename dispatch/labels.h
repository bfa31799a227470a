/* A fidelity rule's label holds under the conditions of its recordings, and is lowered in others.
 */
#pragma once

#include "dispatch/planner.h"
#include "ops/pointwise/plan.h"
#include "ops/pointwise/problem.h"

typedef struct Labelling {
    tn_fidelity fidelity;
    const FidelityRule *rule;
    const char *caveat; /* why the fidelity is lower than the rule's, or NULL */
} Labelling;

/* A NULL rule means that the call is not modelled. `overruled` means that the caller's plan or
 * accumulator has replaced one of PyTorch's choices. */
Labelling label_by_rule(const FidelityRule *rule, const EmulationTarget *target, bool overruled);

/* For an elementwise call, which may leave some elements to the host's C library. */
void label_c_library(Labelling *labelling, const PointwisePlan *plan, const Pointwise *problem);

/* Only the kernel knows which cuBLAS or cuDNN it found, so call this after the kernel has run. */
void label_library(Labelling *labelling, int library_version);
