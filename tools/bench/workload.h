/* Builds a benchmark's call from its op's workload or from a case file, and runs it. */
#pragma once

#include "tools/bench/request.h"

typedef struct PreparedCall {
    tn_context *context;
    tn_call *call;
    tn_bundle *texts; /* its metadata has the arguments that were set from text, for a peer */
    Label arguments, shape, settings; /* in words */
    tn_dtype dtype;
} PreparedCall;

/* The same values whatever `device` is. False, with `refusal`, if the shape does not suit the op;
 * `prepared` is to be released even then. */
bool prepare_benchmark(PreparedCall *prepared, Label *refusal, const Benchmark *benchmark,
                       tn_device device);
void release_prepared(PreparedCall *prepared);

/* A call's results, and then the arguments that it updated. NULL where one was masked out. */
typedef struct Outputs {
    tn_tensor *tensors[TN_MAX_RESULTS];
    int count;
} Outputs;

void add_updated_arguments(Outputs *outputs, const tn_call *call);
tn_status run_for_outputs(Outputs *outputs, const tn_context *context, const tn_call *call);
void release_outputs(Outputs *outputs);
