/* An update of several tensors at once, element by element, as kernels see it. */
#pragma once

#include "runtime/dtype.h"

typedef enum StepKind {
    STEP_SGD,
    STEP_ADAM,
    STEP_ADAMW,
    STEP_UNSCALE,      /* of STEP_PARAM alone */
    STEP_UPDATE_SCALE, /* the scale is STEP_PARAM, found_inf STEP_GRAD and the tracker STEP_FIRST */
} StepKind;

/* The moments are SGD's momentum buffer, or Adam's averages. The peak is AMSGrad's. */
enum { STEP_PARAM, STEP_GRAD, STEP_FIRST, STEP_SECOND, STEP_PEAK, STEP_TENSORS };

/* Dense, and laid out like the others. An output may be any input's very elements. */
typedef struct StepTensor {
    const char *input; /* NULL if the step has no such tensor */
    char *output;      /* NULL if it is only read */
    tn_dtype dtype;
} StepTensor;

/* One element in the device's memory, which only the kernel can read without waiting. */
typedef struct DeviceNumber {
    const char *data; /* NULL if it is absent */
    tn_dtype dtype;
} DeviceNumber;

/* A moment becomes decay * moment + (1 - damping) * term. */
typedef struct MomentRates {
    double decay, damping;
    double gain;               /* 1 - damping, which would lose digits in float32 */
    DeviceNumber decay_so_far; /* decay to the power of the step's number */
} MomentRates;

typedef struct Step {
    StepKind kind;
    int64_t count;
    StepTensor tensors[STEP_TENSORS];

    double lr, weight_decay, eps;
    MomentRates first, second;
    bool maximize, nesterov, is_first_step;
    DeviceNumber number, grad_scale, found_inf;

    DeviceNumber inv_scale;
    const float *met_before;
    float *met_non_finite; /* STEP_UNSCALE writes 1 if it does, and otherwise *met_before */
    double growth_factor, backoff_factor;
    int64_t growth_interval;

    bool as_gpu; /* it takes the roundings of PyTorch's GPU kernels */
} Step;
