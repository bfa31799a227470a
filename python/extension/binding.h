/* Python's arguments on their way into a call, and the call's results on their way back. */
#pragma once

#include "python/extension/core.h"

typedef struct Op {
    PyObject base;
    const tn_op_info *info;
    tn_call *defaults; /* which each call starts as a copy of */
} Op;

/* Whose tensors a binding has met. */
enum { MET_OWN = 1, MET_TORCH = 2, MET_TORCH_GPU = 4, MET_FOREIGN = 8 };

typedef struct Binding {
    tn_call *call;
    const tn_device *device; /* that tensors are seen as, or NULL */
    unsigned met;
    tn_device gpu;                   /* of a tensor that set MET_TORCH_GPU */
    tn_tensor *outs[TN_MAX_RESULTS]; /* for the results, or NULL */
} Binding;

/* The functions that bind return false with no exception at a foreign tensor, which is one that
 * Python must lend first. */
bool bind_defaults(Binding *binding, const tn_call *defaults);
/* With no `param`, the library says what is wrong with the name. */
bool bind(Binding *binding, const tn_param_info *param, const char *name, PyObject *value);
/* Either may be NULL. This skips the keywords `context` and `out`. */
bool bind_all(Binding *binding, PyObject *args, PyObject *keywords);
bool bind_out(Binding *binding, PyObject *out);
/* A list with a tensor, or None, for each of the first results. */
bool bind_outs(Binding *binding, PyObject *outs);
void release_binding(Binding *binding);

/* Returns NULL if the op has no such param. */
const tn_param_info *param_named(const tn_op_info *op, const char *name);

/* Runs the call without the GIL. After a failure there are no results, and no exception unless a
 * callback raised one. The binding keeps its `outs`, which are not among the results. */
tn_status run_binding(tn_tensor **results, const tn_context *context, const Binding *binding);

/* Takes a new tensor over. NULL gives None. */
typedef PyObject *Adopter(tn_tensor *result);
PyObject *tuple_of_results(tn_tensor **results, int count, Adopter *adopt);
/* Gives one tensor, or a tuple of them. */
PyObject *adopt_results(tn_tensor **results, int count, Adopter *adopt);
