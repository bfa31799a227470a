/* The sums that PyTorch's forward and backward batch norm kernels have in common. */
#pragma once

#include "dispatch/planner.h"
#include "ops/batch_norm/problem.h"

/* Whether PyTorch's GPU runs a channels-last kernel. */
bool gpu_takes_columns(const BatchNorm *norm);
Order gpu_plane_order(const BatchNorm *norm, Merge merge);
Order gpu_channels_last_order(const BatchNorm *norm);

SumPlan cpu_channels_last_sums(const BatchNorm *norm, const EmulationTarget *target);
Order cpu_half_order(const BatchNorm *norm);
