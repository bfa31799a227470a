/* The plan of a sort or a selection. */
#pragma once

/* Which of several equal elements comes first. */
typedef enum Ties {
    TIES_STABLE, /* the one with the lowest index */
    TIES_CPU,    /* whichever PyTorch's CPU kernel leaves there */
    TIES_GPU,
} Ties;

typedef struct SortPlan {
    Ties ties;
} SortPlan;

extern const struct Planner sort_planner;
