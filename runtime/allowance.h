/* Limits how many elements an untrusted call may allocate, so that a small file cannot demand much
 * memory. The limit counts elements and not bytes, since the `exact` device and the tools convert
 * tensors to wider dtypes. */
#pragma once

#include "runtime/base.h"

typedef struct Allowance {
    int64_t given; /* the elements of the call's own tensors */
    int extra;     /* the setting element_allowance, in units of 2^20 */
    int64_t spent;
} Allowance;

tn_status allowance_spend(Allowance *allowance, int64_t elements);
