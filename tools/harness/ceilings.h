/* The rates that a device reaches at best. Each is measured once in a run, when first needed. */
#pragma once

#include "tools/harness/harness.h"

/* Bytes read and written per second by a plain copy that no cache holds. */
bool copy_rate(Harness *harness, double *rate, Hardware hardware);

/* How a call's matmuls compute. */
typedef struct Arithmetic {
    tn_dtype format; /* what it multiplies: a dtype, or TF32 */
    tn_dtype accumulator;
    const char *isa; /* on a CPU; NULL for the best that it has */
} Arithmetic;

/* FLOP per second: on a CPU, of multiply-adds on registers; on a GPU, of cuBLAS on a large matmul.
 * Tensor cores are limited by power more than by their clock, so no loop on registers would be a
 * fair ceiling for them. */
bool peak_rate(Harness *harness, double *rate, Hardware hardware, Arithmetic arithmetic);

void forget_ceilings(Harness *harness);
