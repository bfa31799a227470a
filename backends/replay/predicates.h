/* What the registries of the host's and the GPU's executors both choose their kernels by. */
#pragma once

#include "backends/replay/planned_reduction.h"
#include "dispatch/kernel.h"
#include "ops/attention/backward_problem.h"
#include "ops/attention/plan.h"
#include "ops/gemm/plan.h"
#include "ops/scan/plan.h"
#include "ops/scan/problem.h"

/* Chains of FMAs, which the invariant profile keeps for what no tensor core takes. */
static inline bool is_portable_gemm(const Launch *launch, const void *problem) {
    (void)problem;
    return launch->plan && ((const GemmPlan *)launch->plan)->is_portable;
}

/* A plain, grouped or scaled GEMM on tensor cores, in the invariant profile's order. */
static inline bool is_invariant_gemm(const Launch *launch, const void *problem) {
    return launch->plan && launch->settings->profile == PROFILE_INVARIANT &&
           !is_portable_gemm(launch, problem);
}

static inline bool is_invariant_attention(const Launch *launch, const void *problem) {
    (void)problem;
    return launch->settings->profile == PROFILE_INVARIANT ||
           ((const AttentionPlan *)launch->plan)->variant == ATTENTION_INVARIANT;
}

static inline bool imitates_attention(const Launch *launch, const void *problem) {
    return !is_invariant_attention(launch, problem);
}

static inline bool has_own_gradients(const Launch *launch, const void *problem) {
    (void)launch;
    return ((const AttentionBackward *)problem)->forward.backend == BACKEND_NONE;
}

static inline bool imitates_gradients(const Launch *launch, const void *problem) {
    return !has_own_gradients(launch, problem);
}

static inline bool reduces_pairwise(const Launch *launch, const void *problem) {
    (void)launch;
    return ((const PlannedReduction *)problem)->order.kind == ORDER_PAIRWISE;
}

static inline bool reduces_otherwise(const Launch *launch, const void *problem) {
    return !reduces_pairwise(launch, problem);
}

static inline bool scans_pairwise(const Launch *launch, const void *problem) {
    return ((const ScanPlan *)launch->plan)->order.kind == ORDER_PAIRWISE &&
           !((const Scan *)problem)->multiplies;
}

static inline bool scans_otherwise(const Launch *launch, const void *problem) {
    return !scans_pairwise(launch, problem);
}
