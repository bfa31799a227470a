/* The invariant profile (docs/invariant.md) is the portable one, except for the work that it gives
 * to tensor cores. A family with such work has a planner here, which planning.c lists. */
#pragma once

#include "runtime/machines.h"
#include "runtime/settings.h"

/* Fills in a plan that holds for every number of rows. Returns false for a problem that keeps the
 * portable profile's arithmetic. */
typedef bool InvariantPlanner(void *plan, const Machine *gpu, const Settings *settings,
                              const void *problem);

InvariantPlanner plan_invariant_gemm, plan_invariant_scaled_gemm, plan_invariant_attention;
InvariantPlanner plan_invariant_attention_backward;

/* The description of the device's tensor cores. For a CPU it is an H100, so that a planner
 * can tell which calls to refuse there. */
const Machine *tensor_cores_of(tn_device device);
