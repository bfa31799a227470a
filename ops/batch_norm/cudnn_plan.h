#pragma once

#include "dispatch/planner.h"
#include "ops/batch_norm/plan.h"

/* Whether PyTorch hands this forward pass to cuDNN. */
bool goes_to_cudnn(const BatchNorm *norm, const Settings *settings);

bool backward_goes_to_cudnn(const BatchNorm *norm, const Settings *settings);
void plan_cudnn_batch_norm(BatchNormPlan *plan, const BatchNorm *norm, const tn_device_info *gpu);
void plan_cudnn_batch_norm_backward(BatchNormBackwardPlan *plan, const BatchNorm *norm,
                                    const tn_device_info *gpu);
