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
    int64_t first_query; /* where `query` starts among the call's, if it is a block of them */
} AttentionArgs;

tn_status check_attention(const AttentionArgs *args);

typedef struct AttentionShapes {
    Shape scores, result;
} AttentionShapes;

/* Checks that the leading dims and the mask broadcast, in arguments that check_attention passed. */
tn_status find_attention_shapes(AttentionShapes *shapes, const AttentionArgs *args);

double attention_scale(const AttentionArgs *args);
/* Repeats each head (dim -3) in place, until there are as many as the query has. */
tn_status repeat_heads(Call *call, View *view, const View *query);
tn_status broadcast_mask(View *broadcast, const View *mask, const Shape *scores);
/* Replaces a boolean mask with a temporary that is 0 where it holds, and otherwise `hidden`. */
tn_status additive_mask(Call *call, const tn_tensor **mask, tn_dtype dtype, double hidden);

/* Gives them the dtype of the scores, and as many heads as the query has. */
tn_status prepare_keys_and_values(Call *call, View *key, View *value, const AttentionArgs *args);

/* A matmul among attention's parts. */
tn_status attention_matmul(const Call *call, tn_tensor **out, const tn_tensor *a,
                           const tn_tensor *b);

/* These have the dtype of the scores, and last until the call ends. */
typedef struct Scored {
    View scaled_query;
    View key, value; /* with as many heads as the query has */
    View scores;     /* dense, and free to be overwritten */
    const tn_tensor *scale;
} Scored;

tn_status score_keys(Call *call, Scored *scored, const AttentionArgs *args);

/* For the samples of both ops. */
extern const tn_workload_shape_info heads_shape;
void draw_attention(const Sampler *s);
