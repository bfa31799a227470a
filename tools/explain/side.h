#pragma once

#include "tools/explain/gap.h"

typedef struct ComparedSide {
    Outcome outcome;
    bool is_observed; /* from a file or a real GPU */
    /* A way to compute it on the host: its very bits if `fits`, and otherwise the nearest found. */
    Setup setup;
    const tn_plan *plan; /* that the setup follows, if any */
    bool fits;
    bool is_pytorchs;  /* it has the bits of a machine of PyTorch's, under the call's settings */
    double misfit;     /* the distance to that nearest */
    bool sums_in_half; /* no plan fits, but it errs as the float16 sums that the call allows do */
    bool races;        /* its kernel's results change from run to run */
} ComparedSide;

/* Looks for the setup that gives an observed side's bits, and says what it found. */
Label search_setups(Study *study, const Truth *truth, ComparedSide *side, const Outcome *simulated);

/* Runs a setup, and has the side remember it if it is the nearest so far. True if it fits. */
bool try_candidate(Study *study, const Truth *truth, ComparedSide *side, Setup setup);

void search_gemm_plans(Study *study, const Truth *truth, ComparedSide *side);
Label describe_gemm_plan(const tn_plan *plan);
void search_conv_plans(Study *study, const Truth *truth, ComparedSide *side);
/* A clause that continues describe_gemm_plan's words, or nothing. */
Label describe_conv_terms(const tn_plan *plan);

/* A field's value, or nothing. */
Label plan_value(const tn_plan *plan, const char *field);

#define NONDETERMINISM "nondeterminism"

/* Fills in the causes, and whether they are proved. */
void find_causes(Study *study, Explanation *explanation, const Truth *truth,
                 const ComparedSide sides[2]);

void find_advice(Study *study, Explanation *explanation, const Truth *truth,
                 const ComparedSide sides[2]);
