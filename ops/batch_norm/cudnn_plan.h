#pragma once

#include "dispatch/planner.h"
#include "ops/batch_norm/problem.h"

/* Whether PyTorch hands this forward pass to cuDNN. */
bool goes_to_cudnn(const BatchNorm *norm, const Settings *settings);

Claim plan_cudnn_batch_norm(Plan *plan, const BatchNorm *norm, const tn_device_info *gpu);
