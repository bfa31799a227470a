/* The first half of attention, which its backward op repeats: (query * scale) @ key^T + mask. */
#pragma once

#include "dispatch/op.h"

typedef struct AttentionArgs {
    const tn_tensor *query, *key, *value, *attn_mask;
    double dropout_p;
    bool is_causal;
    double scale;
    bool enable_gqa;
    const tn_tensor *grad_out; /* these two are the backward op's */
    tn_ints output_mask;
} AttentionArgs;

/* These have the dtype of the scores, and last until the call ends. */
typedef struct Scored {
    View scaled_query;
    View key, value; /* with as many heads as the query has */
    View scores;     /* dense, and free to be overwritten */
    const tn_tensor *scale;
} Scored;

/* Checks the arguments first. */
tn_status score_keys(Call *call, Scored *scored, const AttentionArgs *args);

/* For the samples of both ops. */
extern const tn_workload_shape_info heads_shape;
void draw_attention(const Sampler *s);
