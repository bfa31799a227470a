/* Decides whether a kernel follows a plan, which plan, and how far its bits can be trusted. */
#pragma once

#include "dispatch/labels.h"
#include "dispatch/library_note.h"
#include "dispatch/profile.h"
#include "ops/attention/backward_plan.h"
#include "ops/batch_norm/plan.h"
#include "ops/conv/plan.h"
#include "ops/index/plan.h"
#include "ops/interpolate/plan.h"
#include "ops/loss/plan.h"
#include "ops/pointwise/plan.h"
#include "ops/pool/plan.h"
#include "ops/reduce/plan.h"
#include "ops/rowwise/plan.h"
#include "ops/scan/plan.h"
#include "ops/sequence/plan.h"
#include "ops/sort/plan.h"
#include "runtime/plan_layout.h"

typedef union AnyPlan {
    PointwisePlan pointwise;
    ReducePlan reduce;
    BatchNormPlan batch_norm;
    BatchNormBackwardPlan batch_norm_backward;
    GemmPlan gemm;
    RowwisePlan rowwise;
    AttentionPlan attention;
    AttentionBackwardPlan attention_backward;
    InterpolationPlan interpolation;
    NllPlan nll;
    ScanPlan scan;
    ScatterPlan scatter;
    SortPlan sort;
    LinspacePlan linspace;
    ConvPlan conv;
    PoolPlan pool;
} AnyPlan;

typedef struct Planning {
    const PlanLayout *layout; /* of the plan; NULL if there is none, and the native kernel runs */
    AnyPlan plan;
    Labelling label;
    Labelling uncontended_label; /* only for a rule that rests on atomics */
    LibraryNote library;
} Planning;

/* Leaves the label as it is where nothing is imitated. */
tn_status plan_launch(Planning *planning, const Call *call, const tn_device_info *hardware,
                      Family family, tn_dtype value_dtype, const void *problem);
