/* Continues token ids greedily with GPT-2 of any size, from Hugging Face's weights as safetensors.
 */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>

enum { HEAD_WIDTH = 64, NEW_TOKENS = 32 };
enum { QUERY, KEY, VALUE, PARTS };

typedef struct Gpt {
    Model model;
    const char *prefix; /* some checkpoints put "transformer." before every name */
    int layers;
    int64_t width, heads;
    tn_tensor *cache; /* [layer, key or value, head, position, HEAD_WIDTH] */
    int64_t cached;   /* the number of positions in the cache */
    tn_tensor *token; /* the latest, which is not in the cache yet */
} Gpt;

static tn_tensor *normalise(const Gpt *g, const tn_tensor *x, const char *block, const char *name) {
    const Model *m = &g->model;
    tn_tensor **y = temporary(m);
    check(tn_layer_norm(m->context, y, x, TN_INTS(g->width), weight(m, "%s%s.weight", block, name),
                        weight(m, "%s%s.bias", block, name), 1e-5));
    return *y;
}

static tn_tensor *project(const Model *m, const tn_tensor *x, const char *block, const char *name) {
    tn_tensor **y = temporary(m);
    check(tn_addmm(m->context, y, weight(m, "%s%s.bias", block, name), x,
                   weight(m, "%s%s.weight", block, name), 1, 1));
    return *y;
}

/* Appends the new positions' keys or values to the layer's KV cache, and returns the cache so
 * far. */
static tn_tensor *remember(const Gpt *g, int layer, const tn_tensor *parts, int part) {
    const Model *m = &g->model;
    const int64_t end = g->cached + tn_tensor_shape(parts).values[2];
    const tn_tensor *cache = select_from(m, select_from(m, g->cache, layer), part - KEY);
    check(tn_copy(m->context, slice_of(m, cache, 1, g->cached, end), select_from(m, parts, part)));
    return slice_of(m, cache, 1, 0, end);
}

static tn_tensor *attend(const Gpt *g, int layer, const tn_tensor *projected) {
    const Model *m = &g->model;
    tn_tensor **parts = temporary(m), **by_head = temporary(m);
    check(tn_permute(parts, reshaped(m, projected, TN_INTS(-1, PARTS, g->heads, HEAD_WIDTH)),
                     TN_INTS(1, 2, 0, 3)));
    /* The prompt is processed at once, and needs the causal mask. Each later step has one query,
     * which attends to every cached position. */
    check(tn_scaled_dot_product_attention(
        m->context, by_head, select_from(m, *parts, QUERY), remember(g, layer, *parts, KEY),
        remember(g, layer, *parts, VALUE), NULL, g->cached == 0, TN_DEFAULT, false));
    return reshaped(m, transposed(m, *by_head, 0, 1), TN_INTS(-1, g->width));
}

static void apply_block(const Gpt *g, tn_tensor *x, int layer) {
    const Model *m = &g->model;
    char block[48];
    snprintf(block, sizeof block, "%sh.%d.", g->prefix, layer);
    const tn_tensor *attended =
        attend(g, layer, project(m, normalise(g, x, block, "ln_1"), block, "attn.c_attn"));
    check(tn_add(m->context, &x, x, project(m, attended, block, "attn.c_proj"), 1));
    tn_tensor *hidden = project(m, normalise(g, x, block, "ln_2"), block, "mlp.c_fc");
    check(tn_gelu(m->context, &hidden, hidden, TN_GELU_TANH));
    check(tn_add(m->context, &x, x, project(m, hidden, block, "mlp.c_proj"), 1));
    tn_scope_clear(m->temporaries);
}

/* Runs the tokens that are not yet in the KV cache, and returns the logits for the next token. */
static tn_tensor *predict(Gpt *g, const tn_tensor *tokens) {
    const Model *m = &g->model;
    const tn_tensor *vocabulary = weight(m, "%swte.weight", g->prefix);
    const int64_t count = tn_tensor_numel(tokens);
    tn_tensor *x = NULL;
    check(tn_embedding(m->context, &x, tokens, vocabulary));
    check(tn_add(m->context, &x, x,
                 slice_of(m, weight(m, "%swpe.weight", g->prefix), 0, g->cached, g->cached + count),
                 1));
    for (int layer = 0; layer < g->layers; layer++)
        apply_block(g, x, layer);
    g->cached += count;
    tn_tensor **logits = temporary(m);
    check(tn_linear(m->context, logits, normalise(g, select_from(m, x, -1), g->prefix, "ln_f"),
                    vocabulary, NULL));
    tn_tensor_release(x);
    return *logits;
}

static void choose_token(Gpt *g, const tn_tensor *logits) {
    check(tn_argmax(g->model.context, &g->token, logits, TN_NO_INTS, true));
}

/* Runs one decoding step, and then removes its position from the cache. */
static void run_pass(void *state) {
    Gpt *g = state;
    choose_token(g, predict(g, g->token));
    g->cached--;
}

static bool has_layer(const Gpt *g, int layer) {
    char name[48];
    snprintf(name, sizeof name, "%sh.%d.ln_1.weight", g->prefix, layer);
    return tn_bundle_tensor(g->model.weights, name) != NULL;
}

static void set_up(Gpt *g, int64_t positions) {
    g->prefix = tn_bundle_tensor(g->model.weights, "wte.weight") ? "" : "transformer.";
    const tn_tensor *places = weight(&g->model, "%swpe.weight", g->prefix);
    const tn_ints shape = tn_tensor_shape(places);
    if (shape.count != 2 || positions > shape.values[0])
        die("the prompt is too long for this model");
    while (has_layer(g, g->layers))
        g->layers++;
    g->width = shape.values[1];
    g->heads = g->width / HEAD_WIDTH;
    check(tn_empty(g->model.context, &g->cache,
                   TN_INTS(g->layers, 2, g->heads, positions, HEAD_WIDTH), tn_tensor_dtype(places),
                   g->model.device));
}

int main(int count, char **arguments) {
    Gpt g = {.model =
                 model_open(count, arguments, NULL, 0, "gpt2 WEIGHTS.safetensors TOKEN_ID...")};
    set_up(&g, g.model.word_count + NEW_TOKENS);
    tn_tensor *prompt = read_tokens(&g.model);
    for (int i = 0; i < NEW_TOKENS; i++) {
        const tn_tensor *logits = predict(&g, i == 0 ? prompt : g.token);
        if (i == 0) save_logits(&g.model, logits);
        choose_token(&g, logits);
        print_token(&g.model, g.token, i + 1 == NEW_TOKENS);
    }
    if (g.model.timed_passes) time_passes(&g.model, run_pass, &g, 1, "a token");
    tn_tensor_release(prompt);
    tn_tensor_release(g.token);
    tn_tensor_release(g.cache);
    model_close(&g.model);
    return EXIT_SUCCESS;
}
