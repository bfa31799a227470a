/* A model of what rounding does in any sound kernel, for Monte Carlo arithmetic.
 *
 * A call is run in float64 on randomly perturbed operands, and its results are perturbed in turn.
 * A few such samples give each element its own error scale: for a matmul, that of its own terms
 * a[i][k] * b[k][j]. The model covers any order of summation, and intermediates that are rounded to
 * the operands' dtype, as in unfused kernels, split-K partial sums and flash attention. */
#pragma once

#include "tools/explain/output.h"

enum {
    NOISE_SAMPLES = 16,
    /* Samples err this many times more than real kernels, so that they also cross the kinks and
     * thresholds that a real kernel crosses only rarely. */
    NOISE_GAIN = 4,
};

typedef struct NoiseSource {
    uint64_t state;  /* any seed */
    double roundoff; /* the coarsest that it has modelled so far */
} NoiseSource;

typedef struct NoisyCall {
    const char *op;
    int64_t terms; /* in its longest sum */
    bool allows_tf32;
} NoisyCall;

/* Row-major float64 values that stand for a tensor of `format`. */
typedef struct WideValues {
    double *values;
    int64_t count, row_length;
    const tn_dtype_info *format;
} WideValues;

/* `name` is the op's name for the operand. */
void perturb_operand(NoiseSource *source, const NoisyCall *call, const char *name,
                     WideValues operand);

/* `input` is the call's first operand if that has the result's shape, and otherwise NULL. */
void perturb_result(NoiseSource *source, const NoisyCall *call, WideValues result,
                    const double *input);
