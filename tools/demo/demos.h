/* The demos. Each prints a table that it computes, and draws its conclusions from that. */
#pragma once

#include "tools/demo/env.h"

typedef void Demo(DemoEnv *env);

Demo demo_intermediate, demo_literal, demo_batchnorm, demo_tf32, demo_reduced_reduction, demo_fp8,
    demo_half, demo_fp64, demo_x87, demo_autocast, demo_model;
