/* The kernel that cuDNN 9.19 takes for attention on sm_90. */
#pragma once

#include "ops/attention/plan.h"
#include "ops/attention/problem.h"

/* Returns whether the rule was surveyed for calls like this one. */
bool plan_cudnn_attention(AttentionPlan *plan, const Attention *attention, int processors);
