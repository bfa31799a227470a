/* A planner says what PyTorch would do with a problem, from its shapes and a machine's description.
 */
#pragma once

#include "dispatch/claims.h"
#include "dispatch/kernel.h"

typedef enum Side { SIDE_NONE, SIDE_CPU, SIDE_GPU } Side;

/* The PyTorch that is imitated. */
typedef struct Original {
    Side side;
    const Settings *settings;
    int threads; /* these two on the CPU's side */
    Isa isa;
    const tn_device_info *gpu;
    const Machine *machine; /* NULL unless the GPU is simulated */
} Original;

/* Amends a plain plan. With SIDE_NONE only what the op itself demands goes in, and the claim just
 * tells whether the problem has anything to choose. */
typedef tn_status Planner(Plan *plan, Claim *claim, const Original *original, const void *problem);

Planner plan_pointwise, plan_reduction, plan_batch_norm, plan_batch_norm_backward, plan_gemm,
    plan_rowwise, plan_scan, plan_conv, plan_pool, plan_sequence;

/* The portable profile's plan. False where the native kernel's bits already are the same
 * everywhere. */
bool plan_portably(Plan *plan, Family family, tn_dtype value_dtype, const void *problem);

enum {
    WARP = 32,
    CPU_GRAIN = 32768, /* PyTorch's CPU starts no thread for fewer elements */
};

/* The length of each thread's piece of `count` items, or 0 if one takes all. */
static inline int64_t thread_piece(const Original *original, int64_t count, int64_t grain) {
    const int64_t threads = min_i64(original->threads, ceil_div(count, grain));
    return threads > 1 ? ceil_div(count, threads) : 0;
}

/* Most of PyTorch's CPU kernels keep to 32-byte vectors, also where there is AVX-512. */
static inline int cpu_lanes(tn_dtype dtype) {
    return dtype == TN_FLOAT64 ? 4 : 8;
}

/* A sum in a CPU's vector: float lanes are merged by halves, and double ones in turn. */
static inline Order lane_order(int lanes, tn_dtype dtype, int64_t count) {
    Order order = dealt_order(count < lanes ? 1 : lanes);
    add_stage(&order, dtype == TN_FLOAT64 ? MERGE_IN_TURN : MERGE_HALVES, order.tree.slots, 1);
    return order;
}

/* A GPU's block merges each warp's threads, and then the warps, in a warp that is padded. */
static inline Order block_order(int64_t width, int height, Merge merge) {
    Order order = dealt_order(width);
    order.tree.hands.count = height;
    add_stage(&order, merge, WARP, 1);
    if (width * height > WARP) add_stage(&order, merge, WARP, 1);
    return order;
}
