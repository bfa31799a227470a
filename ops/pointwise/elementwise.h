/* What the elementwise ops share: promotion, broadcasting, and the result. */
#pragma once

#include "ops/pointwise/launch.h"

typedef struct Elementwise {
    PointwiseFunction function;
    const tn_tensor *inputs[MAX_INPUTS]; /* NULL after the last */
    tn_dtype dtype;                      /* what they convert to; promoted if left out */
    bool compares;                       /* the result is bool */
    double alpha;
} Elementwise;

tn_status promote_inputs(Elementwise *work);
tn_status run_elementwise(Call *call, Elementwise *work);

static inline bool is_host_scalar(const View *view) {
    return view->shape.rank == 0 && view_device(view).type == TN_DEVICE_CPU;
}
Scalar read_scalar(const View *view);
/* As a floating dtype holds it. */
double rounded_to(tn_dtype dtype, double value);
/* Fails if `value` is a host scalar beyond the range of `dtype`. */
tn_status check_fits(const View *value, tn_dtype dtype);

typedef struct BinaryArgs {
    const tn_tensor *input, *other;
    double alpha;
} BinaryArgs;

extern const Param binary_params[2];

tn_status run_binary(Call *call, const BinaryArgs *args, PointwiseFunction function);
