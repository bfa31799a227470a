/* How many elements an untrusted call may have allocated, so that a small file cannot demand much
 * memory. Elements are counted, not bytes, since the referee and the tools widen them all. */
#pragma once

#include "runtime/base.h"

typedef struct Allowance {
    int64_t given; /* the elements of the call's own tensors */
    int extra;     /* the setting element_allowance, in units of 2^20 */
    int64_t spent;
} Allowance;

tn_status allowance_spend(Allowance *allowance, int64_t elements);
