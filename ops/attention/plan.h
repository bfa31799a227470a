/* Attention is built from other ops, which have the plans. These are its own choices. */
#pragma once

#include "dispatch/op.h"

/* The dtype of the scores and the weights, for inputs of `dtype`. */
tn_dtype attention_dtype(const Call *call, tn_dtype dtype);

/* Whether a row's sums start at its first unmasked key, so that left padding changes no bit. */
bool skips_leading_masked_keys(const Call *call);
