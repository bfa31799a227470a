/* Builds the call that a command line names: a case file or an op, followed by arguments. */
#pragma once

#include "tools/options.h"

/* Also sets the case's flags on `context`, and then the options' settings, which override them. */
tn_call *load_subject(const Options *options, tn_context *context, tn_device device);

bool names_an_op(const char *word);
/* Returns NULL if the op has no parameter of that name. "tensors.0" finds the list "tensors". */
const tn_param_info *find_param(const tn_call *call, const char *name);
/* Sets an argument from text. A tensor's text is a file or a list of numbers. */
void set_argument(tn_call *call, Assignment argument, tn_device device);
