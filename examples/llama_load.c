/* Reads a folder that transformers saved: config.json, and the weights in one file or several. */
#include "llama.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRED ((double)NAN)

enum { MOST_PARTS = 3, MOST_COUNTED = 1 << 16 };

static json_t *read_config(const char *folder) {
    char path[4096];
    snprintf(path, sizeof path, "%s/config.json", folder);
    json_error_t error;
    json_t *config = json_load_file(path, 0, &error);
    if (!config) die("cannot read %s: %s", path, error.text);
    return config;
}

/* A null counts as absent, as it does in transformers. */
static const json_t *field(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static double number(const json_t *object, const char *key, double usual) {
    const json_t *value = field(object, key);
    const double found = value ? json_number_value(value) : usual;
    if (!(found > 0)) die("config.json needs a positive number as '%s'", key);
    return found;
}

static int64_t count(const json_t *object, const char *key, double usual) {
    const double found = number(object, key, usual);
    if (found > MOST_COUNTED || found != floor(found))
        die("config.json has %g as '%s'", found, key);
    return (int64_t)found;
}

static const char *text(const json_t *object, const char *key, const char *usual) {
    const char *found = json_string_value(field(object, key));
    return found ? found : usual;
}

static bool says(const json_t *object, const char *key, const char *expected) {
    return strcmp(text(object, key, ""), expected) == 0;
}

static void refuse_unsupported(const json_t *config, int64_t positions) {
    if (!says(config, "model_type", "llama") && !says(config, "model_type", "qwen2"))
        die("the model_type '%s' is not supported; llama and qwen2 are",
            text(config, "model_type", ""));
    if (field(config, "hidden_act") && !says(config, "hidden_act", "silu"))
        die("the hidden_act '%s' is not supported; silu is", text(config, "hidden_act", ""));
    if (field(config, "quantization_config"))
        die("quantised checkpoints are not supported; use the original with --dtype int8");
    if (json_is_true(field(config, "use_sliding_window")) &&
        (double)positions > number(config, "sliding_window", (double)INFINITY))
        die("sequences longer than the model's sliding_window are not supported");
}

/* Llama 3 slows the low frequencies by `factor`, keeps the high ones, and blends those between. */
static double llama3_frequency(const json_t *rope, double frequency, double usual_context) {
    const double context = number(rope, "original_max_position_embeddings", usual_context),
                 low = number(rope, "low_freq_factor", REQUIRED),
                 high = number(rope, "high_freq_factor", REQUIRED);
    const double turns = context * frequency / (2 * M_PI),
                 kept = fmin(fmax((turns - low) / (high - low), 0), 1);
    return frequency * (kept + (1 - kept) / number(rope, "factor", REQUIRED));
}

/* transformers 5 writes rope_parameters. Earlier versions write rope_theta and rope_scaling. */
static const tn_tensor *load_frequencies(const Llama *llama, const Model *m, const json_t *config) {
    const json_t *rope = field(config, "rope_scaling");
    if (!rope) rope = field(config, "rope_parameters");
    const char *type = text(rope, "rope_type", text(rope, "type", "default"));
    const double theta = number(rope, "rope_theta", number(config, "rope_theta", 10000));
    if (number(rope, "partial_rotary_factor", number(config, "partial_rotary_factor", 1)) != 1)
        die("a partial_rotary_factor is not supported");
    const int64_t pairs = llama->head_width / 2;
    tn_tensor **on_host = temporary(m), **moved = temporary(m),
              **frequencies = tn_scope_slot(llama->scope);
    check(tn_empty(NULL, on_host, TN_INTS(pairs), TN_FLOAT64, tn_cpu()));
    for (int64_t i = 0; i < pairs; i++) {
        double frequency = pow(theta, -(double)i / (double)pairs);
        if (strcmp(type, "llama3") == 0)
            frequency =
                llama3_frequency(rope, frequency, number(config, "max_position_embeddings", 2048));
        else if (strcmp(type, "linear") == 0)
            frequency /= number(rope, "factor", REQUIRED);
        else if (strcmp(type, "default") != 0)
            die("the rope_type '%s' is not supported; default, linear and llama3 are", type);
        ((double *)tn_tensor_data(*on_host))[i] = frequency;
    }
    check(tn_to_device(m->context, moved, *on_host, m->device));
    check(tn_to(m->context, frequencies, *moved, tn_dtype_describe(llama->dtype)->opmath));
    return *frequencies;
}

typedef struct Loader {
    const Model *model;
    const Llama *llama;
    bool quantises;
    char prefix[48];  /* of the names */
    tn_tensor *block; /* the latest that small matrices share, or NULL */
    int64_t used;     /* its elements that are taken */
} Loader;

/* Stacks the tensors that are named PREFIX + part + "." + kind, on the model's device. */
static const tn_tensor *stack(const Loader *loader, const char *const *parts, const char *kind) {
    const Model *m = loader->model;
    const tn_tensor *tensors[MOST_PARTS];
    int found = 0;
    for (; parts[found]; found++) {
        char name[128];
        snprintf(name, sizeof name, "%s%s.%s", loader->prefix, parts[found], kind);
        tn_tensor **stored = temporary(m), **moved = temporary(m);
        check(tn_bundle_get(stored, m->weights, name));
        check(tn_to_device(m->context, moved, *stored, m->device));
        tensors[found] = *moved;
    }
    if (found == 1) return tensors[0];
    tn_tensor **stacked = temporary(m);
    check(tn_cat(m->context, stacked, (tn_tensors){tensors, found}, 0));
    return *stacked;
}

#define PARTS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const tn_tensor *keep_as(const Loader *loader, const tn_tensor *tensor, tn_dtype dtype) {
    tn_tensor **kept = tn_scope_slot(loader->llama->scope);
    check(tn_tensor_dtype(tensor) == dtype ? tn_view(kept, tensor, tn_tensor_shape(tensor))
                                           : tn_to(loader->model->context, kept, tensor, dtype));
    return *kept;
}

/* Copies a matrix, and puts small ones side by side. A large allocation gets huge pages, unlike a
 * mapped file, and a CPU reads those a tenth faster. */
static const tn_tensor *keep_copy(Loader *loader, const tn_tensor *matrix, tn_dtype dtype) {
    enum { BLOCK = 1 << 25, SMALL = BLOCK / 8, ALIGNMENT = 256 }; /* in elements */
    const Model *m = loader->model;
    const int64_t size = tn_tensor_numel(matrix);
    tn_tensor **kept = tn_scope_slot(loader->llama->scope);
    if (size > SMALL) {
        check(tn_to(m->context, kept, matrix, dtype));
        return *kept;
    }
    if (!loader->block || tn_tensor_dtype(loader->block) != dtype || loader->used + size > BLOCK) {
        tn_tensor **block = tn_scope_slot(loader->llama->scope);
        check(tn_empty(m->context, block, TN_INTS(BLOCK), dtype, m->device));
        loader->block = *block;
        loader->used = 0;
    }
    check(tn_view(kept, slice_of(m, loader->block, 0, loader->used, loader->used + size),
                  tn_tensor_shape(matrix)));
    check(tn_copy(m->context, *kept, matrix));
    loader->used += (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return *kept;
}

/* The CPU's own kernels widen a weight as they read it, so it stays in as few bytes as it came. */
static const tn_tensor *keep_matrix(Loader *loader, const tn_tensor *matrix) {
    const tn_dtype stored = tn_tensor_dtype(matrix), wanted = loader->llama->dtype;
    const bool stays = loader->model->device.type == TN_DEVICE_CPU &&
                       has_setting(loader->model, "profile", "native") &&
                       tn_dtype_describe(stored)->size < tn_dtype_describe(wanted)->size;
    return keep_copy(loader, matrix, stays ? stored : wanted);
}

/* Scales each row so that its largest magnitude is 127, and rounds it. */
static Linear quantise(Loader *loader, const tn_tensor *matrix) {
    const Model *m = loader->model;
    tn_tensor **wide = temporary(m), **scales = temporary(m), **limit = temporary(m),
              **least = temporary(m), **by_column = temporary(m);
    check(tn_to(m->context, wide, matrix, TN_FLOAT32));
    check(tn_vector_norm(m->context, scales, *wide, (double)INFINITY, TN_INTS(1), false,
                         TN_NO_DTYPE));
    check(tn_number_int(limit, INT8_MAX));
    check(tn_number_float(least, 1e-30)); /* for a row of zeros */
    check(tn_div(m->context, scales, *scales, *limit));
    check(tn_clamp(m->context, scales, *scales, *least, NULL));
    check(tn_transpose(by_column, *wide, 0, 1));
    check(tn_div(m->context, by_column, *by_column, *scales));
    check(tn_round(m->context, wide, *wide, 0));
    return (Linear){keep_copy(loader, *wide, TN_INT8), keep_as(loader, *scales, TN_FLOAT32), NULL};
}

static Linear load_linear(Loader *loader, const char *const *parts, bool has_bias) {
    const tn_tensor *matrix = stack(loader, parts, "weight");
    Linear linear = loader->quantises ? quantise(loader, matrix)
                                      : (Linear){.weight = keep_matrix(loader, matrix)};
    if (has_bias) linear.bias = keep_as(loader, stack(loader, parts, "bias"), loader->llama->dtype);
    tn_scope_clear(loader->model->temporaries);
    return linear;
}

static const tn_tensor *load_norm(const Loader *loader, const char *name) {
    return keep_as(loader, stack(loader, PARTS(name), "weight"), loader->llama->dtype);
}

static Layer load_layer(Loader *loader, const json_t *config, int64_t index) {
    const bool is_qwen2 = says(config, "model_type", "qwen2"),
               attention_bias = !is_qwen2 && json_is_true(field(config, "attention_bias")),
               mlp_bias = !is_qwen2 && json_is_true(field(config, "mlp_bias"));
    snprintf(loader->prefix, sizeof loader->prefix, "model.layers.%" PRId64 ".", index);
    Layer layer = {.attention_norm = load_norm(loader, "input_layernorm")};
    layer.query_key_value =
        load_linear(loader, PARTS("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
                    attention_bias || is_qwen2);
    layer.attention_output = load_linear(loader, PARTS("self_attn.o_proj"), attention_bias);
    layer.mlp_norm = load_norm(loader, "post_attention_layernorm");
    layer.gate_up = load_linear(loader, PARTS("mlp.gate_proj", "mlp.up_proj"), mlp_bias);
    layer.down = load_linear(loader, PARTS("mlp.down_proj"), mlp_bias);
    loader->prefix[0] = '\0';
    return layer;
}

Llama llama_load(const Model *m, tn_dtype dtype, int64_t positions) {
    const tn_dtype_info *info = tn_dtype_describe(dtype);
    if (dtype && dtype != TN_INT8 && (info->kind != TN_KIND_FLOAT || info->size < 2))
        die("--dtype takes int8 or a float of 16 bits or more, not %s", tn_dtype_name(dtype));
    if (!has_setting(m, "autocast", "off")) die("autocast is not supported; use --dtype");
    json_t *config = read_config(m->path);
    refuse_unsupported(config, positions);
    Llama llama = {.layer_count = count(config, "num_hidden_layers", REQUIRED),
                   .heads = count(config, "num_attention_heads", REQUIRED),
                   .eps = number(config, "rms_norm_eps", 1e-6)};
    llama.kv_heads = count(config, "num_key_value_heads", (double)llama.heads);
    llama.head_width = count(config, "head_dim",
                             floor(number(config, "hidden_size", REQUIRED) / (double)llama.heads));
    llama.layers = calloc((size_t)llama.layer_count, sizeof *llama.layers);
    if (!llama.layers) die("out of memory");
    check(tn_scope_create(&llama.scope));

    Loader loader = {m, &llama, .quantises = dtype == TN_INT8};
    const tn_tensor *embedding = stack(&loader, PARTS("model.embed_tokens"), "weight");
    const bool is_tied = json_is_true(field(config, "tie_word_embeddings")) &&
                         !tn_bundle_tensor(m->weights, "lm_head.weight"),
               is_head = is_tied && !loader.quantises;
    llama.dtype = dtype && !loader.quantises ? dtype : tn_tensor_dtype(embedding);
    llama.frequencies = load_frequencies(&llama, m, config);
    llama.embedding = is_head ? keep_matrix(&loader, embedding)
                              : keep_as(&loader, embedding, tn_tensor_dtype(embedding));
    for (int64_t i = 0; i < llama.layer_count; i++)
        llama.layers[i] = load_layer(&loader, config, i);
    llama.final_norm = load_norm(&loader, "model.norm");
    llama.head = is_head   ? (Linear){.weight = llama.embedding}
                 : is_tied ? quantise(&loader, llama.embedding)
                           : load_linear(&loader, PARTS("lm_head"), false);
    tn_scope_clear(m->temporaries);
    check(tn_memory_release_cache(m->device));
    json_decref(config);
    return llama;
}

void llama_release(Llama *llama) {
    tn_scope_release(llama->scope);
    free(llama->layers);
}
