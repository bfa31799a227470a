/* How far a benchmark's outputs are from the truth. */
#pragma once

#include "tools/bench/workload.h"

typedef struct Accuracy {
    Reference reference; /* the one that was used */
    double error; /* the norm of the difference over the truth's, in the worst output; or NaN */
    bool wrong;
} Accuracy;

/* `epsilon` is that of the coarsest format that the call read or computed in. */
Accuracy check_outputs(const Benchmark *benchmark, const Outputs *outputs, const tn_cost *cost,
                       double epsilon);
