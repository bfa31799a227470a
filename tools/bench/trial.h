/* A trial's call, and what comes of running it. */
#pragma once

#include "tools/bench/request.h"

typedef struct Prepared {
    tn_context *context;
    tn_call *call;
    Label arguments, shape, settings; /* in words */
    tn_dtype dtype;
} Prepared;

/* The same values whatever `device` is. False, with `refusal`, if the shape does not suit the op;
 * `prepared` is to be released even then. */
bool prepare_trial(Prepared *prepared, Label *refusal, const Trial *trial, tn_device device);
void release_prepared(Prepared *prepared);

enum { MOST_OUTPUTS = 8 };

/* A call's results, and then the arguments that it updated. NULL where one was masked out. */
typedef struct Outputs {
    tn_tensor *tensors[MOST_OUTPUTS];
    int count;
} Outputs;

tn_status run_for_outputs(Outputs *outputs, const tn_context *context, const tn_call *call);
void release_outputs(Outputs *outputs);

/* Work for the stopwatch: runs a Prepared, and lets its results go. */
void run_prepared(const void *prepared);
