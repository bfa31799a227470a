/* The call that a command's words name: a case file or an op, and then arguments. */
#pragma once

#include "tools/options.h"

/* The case's flags, and over them the options' settings, are set on `context`. */
tn_call *load_subject(const Options *options, tn_context *context, tn_device device);
