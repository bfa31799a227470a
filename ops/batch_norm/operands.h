/* From tensors to a BatchNorm problem: the steps that the forward and backward ops share. */
#pragma once

#include "dispatch/op.h"
#include "ops/batch_norm/problem.h"

/* Checks the input and settles the geometry, and with it the order that the big tensors lie in. */
tn_status start_problem(BatchNorm *norm, DimOrder *order, const View *input, bool training,
                        double eps);
void lay_out(BatchNorm *norm, DimOrder *order, const View *input, bool channels_last);
/* PyTorch reduces an input where it lies if it is dense in no format that it knows. */
void note_scattering(BatchNorm *norm, Reduction *reduction, const View *input,
                     bool knows_channels_last);

tn_status take_per_channel(PerChannel *values, const BatchNorm *norm, const tn_tensor *tensor,
                           const char *name);
tn_status take_running(BatchNorm *norm, const tn_tensor *mean, const tn_tensor *var);
tn_status give_per_channel(Call *call, PerChannel *values, int result, const BatchNorm *norm,
                           tn_dtype dtype);
tn_status give_output(Call *call, BatchNorm *norm, const View *input, DimOrder order);

tn_status run_problem(const Call *call, Family family, const BatchNorm *norm);
