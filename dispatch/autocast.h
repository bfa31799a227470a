#pragma once

#include "dispatch/op.h"

/* What a call runs with once autocast has been applied. It must outlive the call. */
typedef struct Recast {
    Field arguments[MAX_PARAMS];
    tn_context context;
} Recast;

/* Converts the call's floating tensors as its op's policy says, and turns autocast off for any
 * ops that it is built from. */
tn_status autocast(Call *call, Recast *recast);
