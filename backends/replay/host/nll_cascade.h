#pragma once

#include "ops/loss/problem.h"

/* Adds up the factors that NLL_FACTORS picked, as PyTorch's CPU does. No Order describes that,
 * since it depends on which targets are ignored. */
void nll_cascade(double *sum, double *total_weight, const Nll *nll, const char *surprisals,
                 const char *weights, tn_dtype accumulator);
