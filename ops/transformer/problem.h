/* The steps of a language model that a GPU takes in one kernel each. Elsewhere they are built from
 * other kernels, with the same formulas. */
#pragma once

#include "dispatch/loop.h"
#include "ops/rowwise/problem.h"

enum { ROTATION_OUTPUT, ROTATION_INPUT, ROTATION_COS, ROTATION_SIN, ROTATION_OPERANDS };

/* Turns each pair (a, b) into (a cos - b sin, b cos + a sin). The output may be the input. */
typedef struct Rotation {
    Loop loop;                                   /* over the pairs' first members */
    int64_t to_output_partner, to_input_partner; /* the bytes from those to the second ones */
} Rotation;

enum { LONGEST_ADD_NORM = 8192 };

/* The RMS norm of input + residual, which is rounded and kept in `sum`. All four are laid out
 * alike, and either result may be an operand. */
typedef struct AddNorm {
    Rowwise rows; /* of up to LONGEST_ADD_NORM elements */
    const char *residual;
    char *sum;
} AddNorm;
