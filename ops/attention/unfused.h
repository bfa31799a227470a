/* Attention as PyTorch's math backend runs it. */
#pragma once

#include "ops/attention/scores.h"

/* The result lasts until the call ends. For 16-bit inputs it is float32. */
tn_status attend_unfused(Call *call, View *result, const AttentionArgs *args);
