/* Runs a chain of elementwise steps one op at a time, as a scalar program would. */
#pragma once

#include "tools/demo/env.h"

typedef struct ChainStep {
    char operation;           /* '*', '/' or '+' */
    const tn_tensor *operand; /* NULL for the constant */
    double constant;
} ChainStep;

/* Runs the steps in `dtype` on `device`, and rounds the final result to float32. */
tn_tensor *run_chain(DemoEnv *env, const tn_tensor *x, const ChainStep *steps, int count,
                     tn_dtype dtype, tn_device device);
