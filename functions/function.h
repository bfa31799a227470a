/* What a function's file is written with.
 *
 * The file has up to three parts. The formulas come first, and C and CUDA compile them for each
 * value type. A function of a math library then gives the CPU a routine for each library, under
 * `#if BUILDING(HOST_KERNELS)`. The op and the traits come last, under `#if BUILDING(DEFINITIONS)`.
 * CONTRIBUTING.md walks through sin.h. */
#pragma once

#define HOST_KERNELS 1
#define CUDA_KERNELS 2
#define DEFINITIONS 3

/* The build sets FUNCTION_PART, and includes the file directly. A file that is included in turn,
 * as exp.h is by sigmoid.h, contributes its formulas alone. */
#ifndef FUNCTION_PART
#define FUNCTION_PART 0
#endif
#define BUILDING(part) (FUNCTION_PART == (part) && __INCLUDE_LEVEL__ == 1)

#if FUNCTION_PART == DEFINITIONS
#define VALUE_FLOAT64
#include "backends/replay/pointwise.h"
#include "dispatch/op_table.h"
#include "functions/traits.h"
#include "ops/pointwise/elementwise.h"
#include "ops/pointwise/function_ops.h"
#include "ops/pointwise/function_planners.h"
#include "ops/samples.h"

#include <tenon/activations.h>
#include <tenon/elementwise.h>
#include <tenon/ops.h>
#include <tenon/transcendental.h>

/* The members of an Op that is one function of one tensor, and gives float32 for integers. */
#define REAL_UNARY(name) .define = define_real_unary, PARAMS(unary_params), APPLIES(name)
#endif

#include "functions/support/evaluation.h"
