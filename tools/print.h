#pragma once

#include "tools/support.h"

/* Formats an element with enough digits to tell it from its neighbours in `dtype`. */
Label element_label(Element element, tn_dtype dtype);

/* Prints a tensor as nested lists. A large one is shortened to its first and last entries. */
void print_tensor(const tn_context *context, const char *name, const tn_tensor *tensor);
