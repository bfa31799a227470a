/* What an op's cost in bytes and FLOP is written with. */
#pragma once

#include "dispatch/op.h"

/* tn_call_cost cannot check that the results are the call's, so any tensor may be NULL or of any
 * shape. The functions below accept that. */
struct FinishedCall {
    const Op *op;
    const void *arguments;
    tn_tensor *const *results;
};

/* Reads each tensor argument once, and writes each result and updated argument once. */
tn_cost cost_of_one_pass(const FinishedCall *call);
/* The same, except that it reads only as much of `table` as it writes to its first result. */
tn_cost cost_of_lookup(const FinishedCall *call, const tn_tensor *table);
/* One pass, and this many multiply-adds. */
tn_cost cost_of_multiply_adds(const FinishedCall *call, double count);

double elements_in(const tn_tensor *tensor);
/* What an expanded tensor repeats is counted once. */
double bytes_in(const tn_tensor *tensor);
/* The size of the last dim for a `place` of 1, and so on. It is 0 if there is no such dim. */
double trailing_size(const tn_tensor *tensor, int place);
