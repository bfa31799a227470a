/* What the device and the profile decide about a recurrent layer. */
#pragma once

#include "ops/recurrent/layers.h"
#include "runtime/plan_handle.h"

/* The dtype of the gates and the states between steps. */
tn_dtype recurrent_dtype(const Call *call, tn_dtype dtype);

CellStyle cell_style(const Call *call, const Recurrence *recurrence);

/* A borrowed context, and room for a plan that it may point to. */
typedef struct MatmulContext {
    tn_context context;
    tn_plan plan;
} MatmulContext;

/* The second is for the hidden state's matmuls, and the first for the layer's others. */
tn_status recurrent_context(MatmulContext *matmuls, const Call *call, const Recurrence *recurrence);
tn_status hidden_context(MatmulContext *matmuls, const Call *call, const Recurrence *recurrence);
