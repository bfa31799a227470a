/* How far legitimate arithmetic strays from the truth, and so what is a fault. */
#pragma once

#include "tools/explain/gap.h"

typedef struct Noise {
    double best, worst; /* the largest error of the better and of the worse of PyTorch's devices */
    double careless;    /* of a serial sum */
    double sensitivity; /* what one rounding of each input does */
    double relative;    /* the largest error of all but the careless, over its own value */
    double *errors;     /* each element's largest, likewise; infinite where some result is */
} Noise;

typedef struct Spread {
    const Truth *truth;
    Noise noise[MOST_OUTPUTS];
    double condition;
} Spread;

/* `cpu` and `gpu` are the default sides' outcomes. */
Spread find_spread(Study *study, const Truth *truth, const Outcome *cpu, const Outcome *gpu);

/* Counts an outcome among the legitimate ones. */
void widen_spread(Spread *spread, const Outcome *outcome);

double allowed_error(const Spread *spread, int output, int64_t i);
bool is_beyond(const Spread *spread, int output, int64_t i, double value);

/* Empty if all is within the spread. Otherwise where the errors lie, and what they look like. */
Label describe_fault(const Spread *spread, const Outcome *outcome);

void find_tolerance(const Spread *spread, double *rtol, double *atol);
