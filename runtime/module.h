#pragma once

#include "runtime/driver.h"

/* Loads the CUDA backend at its first use, so that CPU programs need no NVIDIA library. */
tn_status cuda_module(const Module **module);
