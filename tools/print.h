#pragma once

#include "tools/support.h"

/* With enough digits to tell the element from its neighbours in `dtype`. */
Label element_label(Element element, tn_dtype dtype);

/* As nested lists. Of a large tensor only the edges show. */
void print_tensor(const tn_context *context, const char *name, const tn_tensor *tensor);
