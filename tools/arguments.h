#pragma once

#include "tools/label.h"

#include <tenon/call.h>

/* Steps through a call's tensors, those in lists too:
 * for (Argument a = {0}; next_tensor(&a, call);) */
typedef struct Argument {
    Label name;
    tn_tensor *tensor;
    int param, entry;
} Argument;

bool next_tensor(Argument *argument, const tn_call *call);
