/* What the device and the profile decide about a recurrent layer. */
#pragma once

#include "dispatch/op.h"

/* The dtype of the gates and the states between steps. */
tn_dtype recurrent_dtype(const Call *call, tn_dtype dtype);

bool imitates_cudnn_rnn(const Call *call);

/* Makes a borrowed context for the layer's matmuls. */
void recurrent_context(tn_context *context, const Call *call, tn_dtype dtype);
