/* What a call must do at the least, however it is computed. */
#pragma once

#include "tools/bench/trial.h"

typedef struct Work {
    double bytes;    /* read and written */
    double elements; /* of the largest tensor */
    double flops;    /* of products and convolutions; 0 for other ops */
} Work;

Work count_work(const tn_call *call, const Outputs *outputs);
