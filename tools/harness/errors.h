/* How far a call's outputs are from the truth. */
#pragma once

#include "tools/harness/harness.h"
#include "tools/harness/row.h"

typedef enum Reference { AUTOMATIC, EXACT, FLOAT64, NO_REFERENCE, REFERENCE_COUNT } Reference;

extern const char *const reference_names[REFERENCE_COUNT];

/* EXACT if that takes no longer than about `patience` seconds. `dtype` is the first result's. */
Reference choose_reference(const tn_cost *cost, tn_dtype dtype, double patience);
/* For a run of many calls, and for one. */
static const double SHORT_WAIT = 0.1, LONG_WAIT = 20;

/* Takes one more output into the row's `error` and `wrong`. `epsilon` is that of the coarsest
 * format that the call read or computed in. */
bool check_output(Harness *harness, Row *row, const tn_tensor *output, const tn_tensor *truth,
                  double epsilon);

static inline double epsilon_of(tn_dtype dtype) {
    return dtype ? tn_dtype_describe(dtype)->epsilon : 0;
}
