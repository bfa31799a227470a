#pragma once

#include <tenon/dtype.h>

/* Sequences have no plan. Their native kernels always run, and the planner only labels them. */
extern const struct Planner sequence_planner;

typedef struct LinspacePlan {
    tn_dtype accumulator; /* what the step and the elements are computed in */
} LinspacePlan;

extern const struct Planner linspace_planner;
