/* The orders that cuBLAS's kernels take sums in, as the text of plans. */
#pragma once

#include "tools/label.h"

/* Every order is written as its changes to this one. */
#define ONE_CHAIN                                                                                  \
    "tf32=off tensor_core=0 tensor_core_bits=25 slices=1 slice_multiple=1 slice_lengths=equal "    \
    "dealt=0 short_tile=0 slice_merge=in_turn partial_sums=wide lanes=1 lane_run=0 "               \
    "lane_merge=in_turn chain=0 chains=0 alpha=fused bias=before_rounding fma=all"

typedef struct GemmOrders {
    int64_t k;
    int element_size;
    int64_t thinnest; /* the lesser of the output's rows and columns */
    bool has_addend, has_alpha;
    /* Returns whether to go on. */
    bool (*visit)(void *user, const char *order);
    void *user;
} GemmOrders;

/* Visits the orders that could serve such a matmul, the likeliest first. */
void visit_gemm_orders(const GemmOrders *orders);
