#pragma once

#include "python/extension/core.h"

/* A new bundle with a dict's tensors. */
tn_bundle *bundle_of(PyObject *tensors);
