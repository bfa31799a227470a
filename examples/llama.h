/* A Llama's shape and weights, as llama_load reads them from a Hugging Face folder. */
#pragma once

#include "model.h"

/* An int8 weight has a scale for each output. `scales` and `bias` may be NULL. */
typedef struct Linear {
    const tn_tensor *weight, *scales, *bias;
} Linear;

/* Projections of the same input are joined, so that one matmul does them all. */
typedef struct Layer {
    const tn_tensor *attention_norm, *mlp_norm;
    Linear query_key_value, attention_output, gate_up, down;
} Layer;

typedef struct Llama {
    int64_t layer_count, heads, kv_heads, head_width;
    double eps;
    tn_dtype dtype; /* of the activations */
    const tn_tensor *embedding, *final_norm;
    const tn_tensor *frequencies; /* [head_width / 2], in radians for each position */
    Layer *layers;
    Linear head;
    tn_scope *scope; /* owns the tensors */
} Llama;

/* Loads the model for sequences of up to `positions` tokens. A floating `dtype` is that of the
 * activations, and int8 quantises the weights. By default, activations have the weights' dtype. */
Llama llama_load(const Model *model, tn_dtype dtype, int64_t positions);
void llama_release(Llama *llama);
