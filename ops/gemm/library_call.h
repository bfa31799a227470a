/* A GEMM as the call of cuBLAS that PyTorch makes for it, to be looked up in a machine file. */
#pragma once

#include "dispatch/planner.h"
#include "ops/gemm/problem.h"

LibraryCall cublas_call_of(const EmulationTarget *target, const Gemm *gemm);
