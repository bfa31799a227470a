/* The call that a command's words name: a case file or an op, and then arguments. */
#pragma once

#include "tools/options.h"

/* The case's flags, and over them the options' settings, are set on `context`. */
tn_call *load_subject(const Options *options, tn_context *context, tn_device device);

bool names_an_op(const char *word);
/* NULL if the op has none of that name. A list's entries go by the list's. */
const tn_param_info *find_param(const tn_call *call, const char *name);
/* From text, or a tensor from a file or a list of numbers. */
void set_argument(tn_call *call, Assignment argument, tn_device device);
