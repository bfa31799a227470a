/* A claim's label holds under the conditions that it was recorded in, and is lowered in others. */
#pragma once

#include "dispatch/planner.h"

typedef struct Labelling {
    tn_fidelity fidelity;
    const tn_claim *claim;
    const char *caveat; /* why the fidelity is lower than the claim's, or NULL */
} Labelling;

/* `overruled`: the caller's plan or accumulator has replaced one of PyTorch's choices. */
Labelling label_claim(Claim claim, const Original *original, bool overruled);

/* Only the kernel knows which cuBLAS or cuDNN it found, so this follows its run. */
void label_library(Labelling *labelling, int library_version);
