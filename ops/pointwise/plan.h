/* The plan of an elementwise op. Each function's file adds what is special to that function. */
#pragma once

#include "functions/names.h"
#include "ops/cast/problem.h"
#include "runtime/plan.h"
#include "runtime/view.h"

struct Call;

/* Upstream files are named from PyTorch's aten/src/ATen/native. */
typedef enum PointwiseVariant {
    POINTWISE_CPU,      /* vectorized_loop, in cpu/Loops.h */
    POINTWISE_GPU,      /* gpu_kernel_impl, in cuda/CUDALoops.cuh */
    POINTWISE_PORTABLE, /* docs/portable.md */
} PointwiseVariant;

typedef struct PointwisePlan {
    PointwiseVariant variant;
    Tails tails;
    Fusion fma;
    MathLibrary math_function;
    bool reciprocal;
    Cast cast;
} PointwisePlan;

extern const struct Planner pointwise_planner;

/* The front end asks these before it builds the problem. */

/* Whether a 0-dim tensor is used at its own precision, as a number is, on every device. */
bool reads_scalars_as_numbers(const struct Call *call);
/* Whether an input of another dtype is first converted into a dense copy. */
bool converts_into_copies(const struct Call *call);
/* Whether input `index`, a 0-dim tensor on the host, reaches the kernel as a constant. */
bool passes_as_constant(const struct Call *call, Function function, int index, const View *input);
