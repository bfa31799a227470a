/* The rates that a device reaches at best. Each is measured once in a run, when first needed. */
#pragma once

#include "tools/support.h"

typedef struct Ceilings {
    double seconds; /* to sample each for */
    struct KnownRate *known;
} Ceilings;

void forget_ceilings(Ceilings *ceilings);

/* Bytes read and written per second by a plain copy that no cache holds. */
double copy_rate(Ceilings *ceilings, tn_device device, int threads);

/* Flops per second of multiply-adds on the CPU's registers. */
double register_rate(Ceilings *ceilings, int threads, const char *isa, tn_dtype accumulator);

/* Flops per second of cuBLAS on a large product in a dtype or TF32. A GPU's tensor cores are
 * limited by power more than by their clock, so no loop on registers would be a fair ceiling. */
double cublas_rate(Ceilings *ceilings, tn_device device, tn_dtype format);
