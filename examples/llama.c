/* Continues token ids with a Llama, Qwen2 or SmolLM2 model, from its Hugging Face folder.
 *
 * In the comments on shapes, B counts the sequences, T their new tokens and P the positions of the
 * KV cache. C is the model's width, H its query heads, K its key heads (and its value heads), and D
 * a head's width. */
#include "llama.h"

#include <stdlib.h>

/* Sequences of one length. What changes from token to token lies on the device, so that a graph can
 * replay a decoding step as it is. */
typedef struct Generation {
    Model model;
    Llama llama;
    double temperature, top_p;
    int64_t top_k, batch, prompt_length, new_tokens;
    tn_tensor *prompt;   /* [B prompt_length] */
    tn_tensor *cache;    /* [layers, B, 2 K, P, D]: the keys' heads, and then the values' */
    tn_tensor *noise;    /* [P, B]: the random number with which each position is sampled */
    tn_tensor *token;    /* [B]: the latest, which is not in the cache yet */
    tn_tensor *position; /* [1]: that token's */
    int64_t cached;      /* the host's copy of the position */
    tn_graph *graph;     /* or NULL */
} Generation;

/* What the layers share while they process some tokens. */
typedef struct Step {
    const tn_tensor *positions; /* [T] */
    int64_t visible;            /* the positions of the cache that attention reads */
    const tn_tensor *mask;      /* which of those count, or NULL for all up to a token's own */
    tn_tensor *cos, *sin;       /* [T, 1, D / 2] */
} Step;

static tn_tensor *project(const Model *m, const tn_tensor *x, Linear linear) {
    tn_tensor **y = temporary(m);
    check(tn_mixed_linear(m->context, y, x, linear.weight, linear.scales, linear.bias));
    return *y;
}

/* [B T, C] to [B T, C] */
static tn_tensor *attend(const Generation *g, const Step *step, int64_t index, const tn_tensor *x) {
    const Model *m = &g->model;
    const Layer *layer = &g->llama.layers[index];
    const int64_t B = g->batch, T = tn_tensor_numel(step->positions), H = g->llama.heads,
                  K = g->llama.kv_heads;
    const tn_tensor *qkv = reshaped(m, project(m, x, layer->query_key_value),
                                    TN_INTS(B, T, H + 2 * K, g->llama.head_width));
    tn_tensor *qk = slice_of(m, qkv, 2, 0, H + K);
    check(tn_rotary_embedding(m->context, &qk, qk, step->cos, step->sin, false));

    const tn_tensor *heads = transposed(m, qkv, 1, 2); /* [B, H + 2 K, T, D] */
    tn_tensor *cache = select_from(m, g->cache, index), **attended = temporary(m);
    const tn_tensor *kv = slice_of(m, heads, 1, H, H + 2 * K),
                    *past = slice_of(m, cache, 2, 0, step->visible);
    check(step->mask ? tn_index_copy(m->context, &cache, cache, 2, step->positions, kv)
                     : tn_copy(m->context, slice_of(m, past, 2, -T, step->visible), kv));
    check(tn_scaled_dot_product_attention(
        m->context, attended, slice_of(m, heads, 1, 0, H), slice_of(m, past, 1, 0, K),
        slice_of(m, past, 1, K, 2 * K), step->mask, T > 1, TN_DEFAULT, true));
    return project(m, reshaped(m, transposed(m, *attended, 1, 2), TN_INTS(B * T, -1)),
                   layer->attention_output);
}

/* [B T, C] to [B T, C] */
static tn_tensor *feed_forward(const Model *m, const Layer *layer, const tn_tensor *x) {
    const tn_tensor *both = project(m, x, layer->gate_up);
    const int64_t half = tn_tensor_shape(both).values[1] / 2;
    tn_tensor **hidden = temporary(m);
    check(tn_swiglu(m->context, hidden, slice_of(m, both, 1, 0, half),
                    slice_of(m, both, 1, half, 2 * half)));
    return project(m, *hidden, layer->down);
}

/* Adds the tokens to the KV cache, and returns the logits of the next ones: [B, vocabulary]. */
static tn_tensor *forward(const Generation *g, const tn_tensor *tokens, Step step) {
    const Model *m = &g->model;
    const Llama *llama = &g->llama;
    const int64_t T = tn_tensor_numel(step.positions);
    tn_tensor **angles = temporary(m), **embedded = temporary(m), *x = NULL, *normed = NULL;
    check(tn_mul(m->context, angles, reshaped(m, step.positions, TN_INTS(T, 1, 1)),
                 llama->frequencies));
    check(tn_cos(m->context, &step.cos, *angles));
    check(tn_sin(m->context, &step.sin, *angles));
    check(tn_embedding(m->context, embedded, tokens, llama->embedding));
    check(tn_to(m->context, &x, *embedded, llama->dtype));
    check(tn_rms_norm(m->context, &normed, x, TN_INTS(tn_tensor_shape(x).values[1]),
                      llama->layers[0].attention_norm, llama->eps));

    /* Each half of a layer adds to the residual stream x, which is normalised for the next. */
    for (int64_t i = 0; i < llama->layer_count; i++) {
        const Layer *layer = &llama->layers[i];
        const tn_tensor *next_norm =
            i + 1 < llama->layer_count ? layer[1].attention_norm : llama->final_norm;
        check(tn_add_rms_norm(m->context, &normed, &x, attend(g, &step, i, normed), x,
                              layer->mlp_norm, llama->eps));
        check(tn_add_rms_norm(m->context, &normed, &x, feed_forward(m, layer, normed), x, next_norm,
                              llama->eps));
        tn_scope_clear(m->temporaries);
    }
    const tn_tensor *by_position =
        transposed(m, reshaped(m, normed, TN_INTS(g->batch, T, -1)), 0, 1);
    tn_tensor *logits = project(m, select_from(m, by_position, T - 1), llama->head);
    tn_tensor_release(x);
    tn_tensor_release(normed);
    tn_tensor_release(step.cos);
    tn_tensor_release(step.sin);
    return logits;
}

static void choose_token(Generation *g, const tn_tensor *logits) {
    const Model *m = &g->model;
    tn_tensor **uniform = temporary(m);
    check(tn_index_select(m->context, uniform, g->noise, 0, g->position));
    check(tn_sample_logits(m->context, &g->token, logits, select_from(m, *uniform, 0),
                           g->temperature, g->top_k, g->top_p));
}

static void move_to(Generation *g, int64_t position) {
    g->cached = position;
    check(tn_full(g->model.context, &g->position, TN_INTS(1), (double)position, TN_INT64,
                  g->model.device));
}

/* Processes the whole prompt at once, and returns the logits that the first token came from. */
static const tn_tensor *prefill(Generation *g) {
    const Model *m = &g->model;
    const int64_t T = g->prompt_length;
    tn_tensor *positions = NULL;
    check(tn_arange(m->context, &positions, 0, (double)T, 1, TN_INT64, m->device));
    const tn_tensor *logits = forward(g, g->prompt, (Step){positions, .visible = T});
    tn_tensor_release(positions);
    move_to(g, T);
    choose_token(g, logits);
    return logits;
}

/* Replaces the token by the next. A graph's shapes are fixed, so a GPU attends to the whole cache
 * and masks what lies ahead. A simulated one does the same. */
static void advance(Generation *g) {
    const Model *m = &g->model;
    Step step = {g->position, .visible = g->cached + 1};
    tn_tensor **all = temporary(m), *mask = NULL;
    if (m->device.type == TN_DEVICE_CUDA || m->device.type == TN_DEVICE_SIM) {
        step.visible = g->prompt_length + g->new_tokens;
        check(tn_arange(m->context, all, 0, (double)step.visible, 1, TN_INT64, m->device));
        check(tn_le(m->context, &mask, reshaped(m, *all, TN_INTS(1, -1)), g->position));
        step.mask = mask;
    }
    const tn_tensor *logits = forward(g, g->token, step);
    tn_tensor_release(mask);
    tn_tensor **one = temporary(m);
    check(tn_number_int(one, 1));
    check(tn_add(m->context, &g->position, g->position, *one, 1));
    choose_token(g, logits);
}

/* A step's kernels are bound by launch overhead, so a GPU records them once and replays them. */
static void decode(Generation *g) {
    const Model *m = &g->model;
    if (!g->graph && m->device.type == TN_DEVICE_CUDA && has_setting(m, "profile", "native")) {
        check(tn_graph_begin(m->context, m->device));
        advance(g);
        check(tn_graph_end(m->context, &g->graph));
    }
    if (g->graph)
        check(tn_graph_launch(m->context, g->graph));
    else
        advance(g);
    g->cached++;
}

static void prefill_again(void *g) {
    prefill(g);
}

static void decode_again(void *state) {
    Generation *g = state;
    move_to(g, g->prompt_length);
    for (int64_t i = 1; i < g->new_tokens; i++)
        decode(g);
}

int main(int count, char **arguments) {
    enum { DTYPE, TOKENS, TOP_K, TOP_P, TEMPERATURE, SEED, BATCH, OPTIONS };
    Option options[OPTIONS] = {{"--dtype", NULL}, {"--tokens", NULL},      {"--top-k", NULL},
                               {"--top-p", NULL}, {"--temperature", NULL}, {"--seed", NULL},
                               {"--batch", NULL}};
    Generation g = {.model = model_open(count, arguments, options, OPTIONS,
                                        "llama FOLDER TOKEN_ID... [--dtype T] [--tokens N] "
                                        "[--top-k K] [--top-p P] [--temperature T] [--seed S] "
                                        "[--batch B]")};
    const Model *m = &g.model;
    tn_dtype dtype = TN_NO_DTYPE;
    if (options[DTYPE].value) check(tn_dtype_parse(&dtype, options[DTYPE].value));
    g.new_tokens = whole_option(options[TOKENS], 1, 32);
    g.top_k = whole_option(options[TOP_K], 0, 0);
    g.top_p = real_option(options[TOP_P], 1);
    g.temperature = real_option(options[TEMPERATURE], g.top_k > 0 || options[TOP_P].value ? 1 : 0);
    g.batch = whole_option(options[BATCH], 1, 1);
    if (m->word_count % g.batch != 0)
        die("%d ids do not make %s prompts of one length", m->word_count, options[BATCH].value);
    g.prompt_length = m->word_count / g.batch;
    g.prompt = read_tokens(m);

    const int64_t P = g.prompt_length + g.new_tokens;
    g.llama = llama_load(m, dtype, P);
    check(
        tn_full(m->context, &g.cache,
                TN_INTS(g.llama.layer_count, g.batch, 2 * g.llama.kv_heads, P, g.llama.head_width),
                0, g.llama.dtype, m->device));
    check(tn_uniform(m->context, &g.noise, TN_INTS(P, g.batch), 0, 1,
                     whole_option(options[SEED], 0, 0), TN_FLOAT32, m->device));

    const tn_tensor *logits = prefill(&g);
    save_logits(m, g.batch > 1 ? logits : select_from(m, logits, 0));
    for (int64_t left = g.new_tokens - 1; left >= 0; left--) {
        print_token(m, g.token, left == 0);
        if (left > 0) decode(&g);
    }
    if (m->timed_passes && g.new_tokens > 1)
        time_passes(m, decode_again, &g, (int)g.new_tokens - 1, "a token");
    if (m->timed_passes) time_passes(m, prefill_again, &g, 1, "the prompt");

    tn_graph_release(g.graph);
    tn_tensor *const owned[] = {g.prompt, g.cache, g.noise, g.token, g.position};
    for (size_t i = 0; i < sizeof owned / sizeof(tn_tensor *); i++)
        tn_tensor_release(owned[i]);
    llama_release(&g.llama);
    model_close(&g.model);
    return EXIT_SUCCESS;
}
