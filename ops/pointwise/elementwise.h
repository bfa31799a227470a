/* What the elementwise ops share: promotion, broadcasting, and the result. */
#pragma once

#include "ops/pointwise/launch.h"

typedef struct Elementwise {
    Function function;
    const tn_tensor *const *inputs; /* up to MAX_INPUTS, and then NULL */
    tn_dtype dtype;                 /* what they convert to; promoted if left out */
    double scalars[MAX_SCALARS];
} Elementwise;

/* The list lasts until the end of the enclosing block. */
#define TENSOR_LIST(...) ((const tn_tensor *const[]){__VA_ARGS__, NULL})

tn_status promote_inputs(Elementwise *work);
tn_status run_elementwise(Call *call, Elementwise *work);
/* Two of run_elementwise's ways, for work whose dtype is settled. */
tn_status run_broadcasting(Call *call, Elementwise work);
tn_status run_on_storage_only(Call *call, Elementwise work);

static inline bool is_host_scalar(const View *view) {
    return view->shape.rank == 0 && view_device(view).type == TN_DEVICE_CPU;
}
Scalar read_scalar(const View *view);
/* As a floating dtype holds it. */
double rounded_to(tn_dtype dtype, double value);
/* Fails if `value` is a host scalar beyond the range of `dtype`. */
tn_status check_fits(const View *value, tn_dtype dtype);

/* Fails for bool. */
tn_status require_signed(const tn_tensor *tensor);

typedef struct UnaryArgs {
    const tn_tensor *input;
} UnaryArgs;

typedef struct BinaryArgs {
    const tn_tensor *input, *other;
    double alpha;
} BinaryArgs;

extern const Param unary_params[1], binary_params[2];

/* Definitions for an op that is its `function` and no more. For integers, define_real_unary gives
 * float32 and define_activation fails. */
Definition define_unary, define_real_unary, define_activation, define_binary;
