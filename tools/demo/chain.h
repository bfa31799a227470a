/* A chain of elementwise steps, as a scalar program would take them. */
#pragma once

#include "tools/demo/stage.h"

typedef struct ChainStep {
    char operation;           /* '*', '/' or '+' */
    const tn_tensor *operand; /* NULL for the constant */
    double constant;
} ChainStep;

/* Holds x and the operands as `dtype` on `device`, and rounds the last x to float32. */
tn_tensor *run_chain(Stage *stage, const tn_tensor *x, const ChainStep *steps, int count,
                     tn_dtype dtype, tn_device device);
