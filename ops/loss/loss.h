/* What the losses share. */
#pragma once

#include "dispatch/op_table.h"
#include "ops/loss/plan.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <tenon/loss.h>

typedef struct LossArgs {
    const tn_tensor *input, *target, *weight;
    tn_loss_reduction reduction;
    const tn_tensor *grad_output, *total_weight, *pos_weight;
    int64_t ignore_index;
    double beta, delta, label_smoothing;
    bool log_target;
    bool is_loose_imitation, has_logits; /* no parameters: cross_entropy sets them for the Nll */
} LossArgs;

#define LOSS_PARAM(field, type, default_value) PARAM(LossArgs, field, type, default_value)
#define INPUT_AND_TARGET LOSS_PARAM(input, TENSOR, REQUIRED), LOSS_PARAM(target, TENSOR, REQUIRED)
#define REDUCTION_PARAM CHOICE_PARAM(LossArgs, reduction, "none|mean|sum", "mean")

/* A loss each of whose terms is one elementwise function. */
typedef struct Terms {
    Function function;
    const tn_tensor *inputs[4]; /* NULL stands for 1 */
    double scalars[MAX_SCALARS];
    tn_dtype dtype;          /* of the result */
    const View *laid_out_as; /* if NULL, the inputs decide the terms' layout in turn */
} Terms;

/* The dtype that the tensors promote to, which must be floating. */
tn_status floating_result_type(tn_dtype *dtype, const tn_tensor *a, const tn_tensor *b);

/* Puts the terms in the call's result. */
tn_status deliver_terms(Call *call, const Terms *terms, bool is_row_major);
/* Gives the terms, their sum or their mean, which lasts until the call ends. */
tn_status reduce_terms(Call *call, const tn_tensor **loss, const Terms *terms,
                       tn_loss_reduction reduction);
/* The whole of a definition. */
tn_status run_loss(Call *call, const Terms *terms, tn_loss_reduction reduction);

/* For losses that are made of other ops. What these give lasts until the call ends. */
tn_status apply_reduction(Call *call, const tn_tensor **loss, tn_loss_reduction reduction);
tn_status convert_tensor(Call *call, const tn_tensor **tensor, tn_dtype dtype);
tn_status call_number(Call *call, const tn_tensor **number, double value);
/* Converts the loss into the call's result. */
tn_status deliver_loss(Call *call, const tn_tensor *loss, tn_dtype dtype);

/* Returns the reduction that it drew. */
tn_loss_reduction put_reduction(const Sampler *s);
/* `input`, `target`, `reduction` and, if the op has it, `grad_output`. Returns their shape. */
Shape put_loss_operands(const Sampler *s, double low, double high);
/* `input`, `target` and at times `weight` and `ignore_index`. Returns the shape of `target`. */
Shape put_classes(const Sampler *s, bool has_probabilities);
extern const tn_workload_info class_workload;
