/* The plan of a scaled GEMM is a GemmPlan. */
#pragma once

#include "ops/gemm/scaled_problem.h"

struct Call;

extern const struct Planner scaled_gemm_planner;

/* The front end asks these two. Where no kernel takes the whole problem, it is built from other
 * ops. */
bool has_scaled_gemm_kernel(const struct Call *call, const ScaledGemm *gemm);
/* Whether a float8 result saturates. */
bool saturates_float8(const struct Call *call);
