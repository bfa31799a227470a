#pragma once

#include "dispatch/op.h"

/* What a call runs with once autocast has been applied. It must outlive the call. */
typedef struct Recast {
    Field arguments[MAX_PARAMS];
    tn_context context;
} Recast;

/* Whether autocast is on, or the exact device is to round to float64. */
bool needs_recast(const Call *call);

/* Converts the call's floating tensors accordingly, and turns both off for any ops that it is built
 * from. */
tn_status recast_arguments(Call *call, Recast *recast);

/* Copies what the op wrote into converted arguments back to the `original` ones. */
tn_status return_updates(const Call *call, const void *original);
