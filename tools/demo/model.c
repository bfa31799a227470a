/* A whole model: a small transformer, run alone and in a batch, on a GPU and on the CPU. */
#include "tools/demo/demos.h"

#include <stdio.h>

/* The widths are SmolLM2-135M's. */
enum { LAYERS = 2, WIDTH = 576, HIDDEN = 1536, HEADS = 9, HEAD = WIDTH / HEADS, VOCABULARY = 1536 };
enum { TOKENS = 4, BATCH = 8 };

typedef struct Layer {
    const tn_tensor *query, *key, *value, *out, *gate, *up, *down;
} Layer;

typedef struct Model {
    Layer layers[LAYERS];
    const tn_tensor *head;
} Model;

/* One forward pass. Its scope owns every tensor that it makes. */
typedef struct Pass {
    const tn_context *context;
    tn_device device;
    tn_scope *scope;
} Pass;

static const tn_tensor *weight(DemoEnv *env, int64_t outputs, int64_t inputs) {
    return env_uniform(env, TN_INTS(outputs, inputs), -0.06, 0.06, TN_FLOAT32);
}

static Model generate_model(DemoEnv *env) {
    Model model = {.head = weight(env, VOCABULARY, WIDTH)};
    for (Layer *layer = model.layers; layer < model.layers + LAYERS; layer++) {
        layer->query = weight(env, WIDTH, WIDTH);
        layer->key = weight(env, WIDTH, WIDTH);
        layer->value = weight(env, WIDTH, WIDTH);
        layer->out = weight(env, WIDTH, WIDTH);
        layer->gate = weight(env, HIDDEN, WIDTH);
        layer->up = weight(env, HIDDEN, WIDTH);
        layer->down = weight(env, WIDTH, HIDDEN);
    }
    return model;
}

static tn_tensor *on_device(const Pass *pass, const tn_tensor *x) {
    tn_tensor **y = tn_scope_slot(pass->scope);
    check(tn_to_device(NULL, y, x, pass->device));
    return *y;
}

static tn_tensor *linear(const Pass *pass, const tn_tensor *x, const tn_tensor *weights) {
    tn_tensor **y = tn_scope_slot(pass->scope);
    check(tn_linear(pass->context, y, x, on_device(pass, weights), NULL));
    return *y;
}

static tn_tensor *add(const Pass *pass, const tn_tensor *a, const tn_tensor *b) {
    tn_tensor **y = tn_scope_slot(pass->scope);
    check(tn_add(pass->context, y, a, b, 1));
    return *y;
}

static tn_tensor *norm(const Pass *pass, const tn_tensor *x) {
    tn_tensor **y = tn_scope_slot(pass->scope);
    check(tn_rms_norm(pass->context, y, x, TN_INTS(WIDTH), NULL, 1e-5));
    return *y;
}

/* From [batch, tokens, width] to [batch, heads, tokens, head]. */
static tn_tensor *split_heads(const Pass *pass, const tn_tensor *x) {
    tn_tensor **split = tn_scope_slot(pass->scope), **y = tn_scope_slot(pass->scope);
    check(tn_view(split, x, TN_INTS(-1, TOKENS, HEADS, HEAD)));
    check(tn_transpose(y, *split, 1, 2));
    return *y;
}

static tn_tensor *attend(const Pass *pass, const Layer *layer, const tn_tensor *x) {
    const tn_tensor *query = split_heads(pass, linear(pass, x, layer->query));
    const tn_tensor *key = split_heads(pass, linear(pass, x, layer->key));
    const tn_tensor *value = split_heads(pass, linear(pass, x, layer->value));
    tn_tensor **heads = tn_scope_slot(pass->scope), **by_token = tn_scope_slot(pass->scope),
              **joined = tn_scope_slot(pass->scope);
    check(tn_scaled_dot_product_attention(pass->context, heads, query, key, value, NULL, true,
                                          0.125, false));
    check(tn_transpose(by_token, *heads, 1, 2));
    check(tn_reshape(pass->context, joined, *by_token, TN_INTS(-1, TOKENS, WIDTH)));
    return linear(pass, *joined, layer->out);
}

static tn_tensor *feed_forward(const Pass *pass, const Layer *layer, const tn_tensor *x) {
    tn_tensor **gate = tn_scope_slot(pass->scope), **gated = tn_scope_slot(pass->scope);
    check(tn_silu(pass->context, gate, linear(pass, x, layer->gate)));
    check(tn_mul(pass->context, gated, *gate, linear(pass, x, layer->up)));
    return linear(pass, *gated, layer->down);
}

/* Runs the first `batch` of the prompts, and returns the first one's logits. */
static tn_tensor *logits(DemoEnv *env, const Model *model, const tn_tensor *prompts, int batch,
                         tn_device device, const char *settings) {
    Pass pass = {env_context(env, settings), device, NULL};
    check(tn_scope_create(&pass.scope));
    tn_tensor **rows = tn_scope_slot(pass.scope), **first = env_slot(env);
    check(tn_slice(rows, prompts, 0, 0, batch, 1));
    const tn_tensor *x = on_device(&pass, *rows);
    for (const Layer *layer = model->layers; layer < model->layers + LAYERS; layer++) {
        x = add(&pass, x, attend(&pass, layer, norm(&pass, x)));
        x = add(&pass, x, feed_forward(&pass, layer, norm(&pass, x)));
    }
    check(tn_select(first, linear(&pass, norm(&pass, x), model->head), 0, 0));
    tn_scope_release(pass.scope);
    return *first;
}

/* Returns the percentage of the logits that differ. */
static double print_gap(DemoEnv *env, const char *what, const tn_tensor *a, const tn_tensor *b) {
    const double unequal = percent_unequal(a, b);
    printf("  %-44s %8.1f%% %14.2e   %s\n", what, unequal, error_norm(a, b), env_label(env));
    return unequal;
}

void demo_model(DemoEnv *env) {
    const Model model = generate_model(env);
    const tn_tensor *prompts = env_uniform(env, TN_INTS(BATCH, TOKENS, WIDTH), -1, 1, TN_FLOAT32);
    print_paragraph("A transformer of %d layers, %d wide, in float32 with generated weights. Each "
                    "row compares the logits of one prompt in two runs.",
                    LAYERS, WIDTH);
    printf("\n  %-44s %9s %14s   %s\n", "", "differ", "relative gap", "PyTorch's bits");

    const tn_tensor *alone = logits(env, &model, prompts, 1, env->gpu, "profile=torch");
    const double by_batch =
        print_gap(env, "the GPU, alone and in a batch of 8", alone,
                  logits(env, &model, prompts, BATCH, env->gpu, "profile=torch"));
    print_gap(env, "the GPU and the CPU", alone,
              logits(env, &model, prompts, 1, tn_cpu(), "profile=torch"));
    const double portably =
        print_gap(env, "portable: the CPU alone, the GPU in a batch",
                  logits(env, &model, prompts, 1, tn_cpu(), "profile=portable"),
                  logits(env, &model, prompts, BATCH, env->gpu, "profile=portable"));

    if (by_batch > 0)
        print_paragraph(
            "A prompt's logits depend on its batch, since cuBLAS chooses its kernel, and "
            "with it the order of the additions, by the number of rows.");
    if (portably == 0)
        print_paragraph(
            "Under the portable profile they depend on neither the batch nor the device.");
    print_paragraph(
        "In Python, tenon.explain and tenon.compare find such causes in your own model.");
}
