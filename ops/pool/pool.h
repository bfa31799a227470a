/* What the pooling ops share. Each op's `spatial_rank` tells these how many dims it pools. */
#pragma once

#include "ops/pool/problem.h"
#include "ops/samples.h"

typedef struct PoolArgs {
    const tn_tensor *input;
    tn_ints kernel_size, stride, padding;
    bool ceil_mode;
    tn_ints dilation, output_size;
    bool count_include_pad;
    int64_t divisor_override;
    const tn_tensor *grad_output, *indices; /* of a backward op */
} PoolArgs;

/* Both run the backward op if there is a `grad_output`. A second result takes the indices. */
tn_status pool_sliding(Call *call, const PoolArgs *args, PoolFunction function);
tn_status pool_adaptively(Call *call, const PoolArgs *args, PoolFunction function);

/* A backward op reads none of the input's elements. */
tn_cost cost_of_gradient(const FinishedCall *call);

/* For 1, 2 and 3 spatial dims. */
extern const tn_workload_info sliding_workloads[SPATIAL_AXES];
extern const tn_workload_shape_info sequences_shape, volumes_shape, pooled_images_shape,
    pooled_volumes_shape;

void draw_sliding_pool(const Sampler *s);
void draw_adaptive_pool(const Sampler *s);
