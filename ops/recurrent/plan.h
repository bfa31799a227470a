/* What the device and the profile decide about a recurrent layer. */
#pragma once

#include "ops/recurrent/layers.h"
#include "runtime/plan_handle.h"

/* The dtype of the gates and the states between steps. */
tn_dtype recurrent_dtype(const Call *call, tn_dtype dtype);

CellStyle cell_style(const Call *call, const Recurrence *recurrence);

/* Makes a borrowed context for the layer's matmuls. */
void recurrent_context(tn_context *context, const Call *call, const Recurrence *recurrence);
/* Makes one for those of the hidden state, which may borrow `plan` too. */
void hidden_context(tn_context *context, tn_plan *plan, const Call *call,
                    const Recurrence *recurrence);
