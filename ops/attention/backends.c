/* The choice follows select_sdp_backend, in ATen's native/transformers/cuda/sdp_utils.cpp. */
#include "ops/attention/backends.h"

#include "dispatch/profile.h"
#include "ops/attention/backward_problem.h"
#include "ops/attention/scores.h"

#include <string.h>

/* A packed list has a digit for each backend, with the first one's lowest. */
enum { DIGIT_BITS = 3, DIGIT = 7, BACKENDS = 4, IS_ORDERED = 1 << BACKENDS * DIGIT_BITS };

static AttentionBackend listed_at(int packed, int place) {
    return (AttentionBackend)(packed >> place * DIGIT_BITS & DIGIT);
}

static bool lists(int packed, AttentionBackend backend) {
    for (int place = 0; place < BACKENDS; place++)
        if (listed_at(packed, place) == backend) return true;
    return false;
}

tn_status parse_backends(int *packed, const char *text) {
    const bool is_ordered = strchr(text, '>');
    *packed = is_ordered ? IS_ORDERED : 0;
    for (int place = 0;; place++) {
        const size_t length = strcspn(text, is_ordered ? ">" : "+");
        Text word = {""};
        int backend;
        text_append(&word, "%.*s", (int)min_i64((int64_t)length, sizeof word), text);
        TRY(parse_choice(&backend, ATTENTION_SETTING_VALUES, word.chars));
        if (backend == BACKEND_NONE ? place > 0 || text[length]
                                    : lists(*packed, (AttentionBackend)backend))
            return FAIL(TN_ERROR_ARGUMENT, "expected auto, or a list with each backend once");
        *packed |= backend << place * DIGIT_BITS;
        if (!text[length]) return TN_OK;
        text += length + 1;
    }
}

Text describe_backends(int packed) {
    Text text = choice_at(ATTENTION_SETTING_VALUES, (int)listed_at(packed, 0));
    for (int place = 1; place < BACKENDS && listed_at(packed, place); place++)
        text_append(&text, "%s%s", packed & IS_ORDERED ? ">" : "+",
                    choice_at(ATTENTION_SETTING_VALUES, (int)listed_at(packed, place)).chars);
    return text;
}

/* A call, and the GPU that it is made on. */
typedef struct Candidate {
    const View *query, *key, *value, *mask;
    bool is_causal, enable_gqa, differentiates_mask;
    int capability;
} Candidate;

static int64_t heads_of(const View *view) {
    return view->shape.sizes[1];
}

static bool has_dense_rows(const View *view) {
    return view->strides[view->shape.rank - 1] == 1;
}

static bool suits_fused_kernels(const Candidate *c, bool takes_one_column) {
    const View *const inputs[] = {c->query, c->key, c->value};
    for (int i = 0; i < COUNT_OF(inputs); i++) {
        const View *input = inputs[i];
        if (input->shape.rank != 4 || view_numel(input) == 0) return false;
        const bool shares_heads = c->enable_gqa && heads_of(c->query) % heads_of(input) == 0;
        if (input->shape.sizes[0] != c->query->shape.sizes[0] ||
            (heads_of(input) != heads_of(c->query) && !shares_heads))
            return false;
        if (!has_dense_rows(input) && !(takes_one_column && size_from_end(input, 1) == 1))
            return false;
    }
    Shape scores = c->query->shape;
    scores.sizes[3] = size_from_end(c->key, 2);
    return !c->mask || (c->mask->shape.rank > 0 && has_dense_rows(c->mask) &&
                        view_broadcast(&(View){0}, c->mask, &scores));
}

static bool suits_cudnn(const Candidate *c) {
    const int64_t head_size = size_from_end(c->query, 1), value_size = size_from_end(c->value, 1);
    const int mask_rank = c->mask ? c->mask->shape.rank : 4;
    const bool is_large = c->capability / 10 == 10 && head_size == 192 && value_size == 128;
    const int64_t largest = c->capability == 90 || is_large ? 256 : 128;
    return c->capability >= 80 && is_16_bit_float(c->query->dtype) && !c->differentiates_mask &&
           suits_fused_kernels(c, false) && (mask_rank == 2 || mask_rank == 4) &&
           max_i64(head_size, value_size) <= largest && head_size % 8 == 0 && value_size % 8 == 0 &&
           size_from_end(c->key, 2) > 1;
}

static bool suits_flash(const Candidate *c) {
    const int64_t head_size = size_from_end(c->query, 1);
    return c->capability >= 80 && is_16_bit_float(c->query->dtype) && !c->mask &&
           suits_fused_kernels(c, true) && heads_of(c->key) == heads_of(c->value) &&
           head_size <= 256 && size_from_end(c->value, 1) == head_size &&
           (!c->is_causal || size_from_end(c->query, 2) == size_from_end(c->key, 2));
}

static bool suits_efficient(const Candidate *c) {
    const tn_dtype dtype = c->query->dtype;
    const int64_t multiple = dtype != TN_FLOAT32 ? 8 : c->capability >= 80 ? 4 : 1;
    return dtype != TN_FLOAT64 && (dtype != TN_BFLOAT16 || c->capability >= 80) &&
           suits_fused_kernels(c, false) && heads_of(c->key) == heads_of(c->query) &&
           heads_of(c->value) == heads_of(c->query) && size_from_end(c->query, 1) % multiple == 0 &&
           size_from_end(c->value, 1) % multiple == 0;
}

static bool suits(AttentionBackend backend, const Candidate *candidate) {
    switch (backend) {
    case BACKEND_NONE:
    case BACKEND_CPU_FLASH: break;
    case BACKEND_CUDNN: return suits_cudnn(candidate);
    case BACKEND_FLASH: return suits_flash(candidate);
    case BACKEND_EFFICIENT: return suits_efficient(candidate);
    case BACKEND_MATH: return true;
    }
    return false;
}

static AttentionBackend usual_at(int capability, int place) {
    static const AttentionBackend orders[][BACKENDS] = {
        {BACKEND_FLASH, BACKEND_EFFICIENT, BACKEND_MATH, BACKEND_CUDNN},
        {BACKEND_CUDNN, BACKEND_FLASH, BACKEND_EFFICIENT, BACKEND_MATH}};
    return orders[capability / 10 == 9 || capability / 10 == 10][place];
}

/* PyTorch's deterministic mode avoids cuDNN. */
static bool permits(const Settings *settings, AttentionBackend backend) {
    return settings->attention ? lists(settings->attention, backend)
                               : backend != BACKEND_CUDNN || settings->atomics;
}

/* use_flash_attention_cpp, in sdp_utils_cpp.cpp. It takes float64 too, which has no plan here. */
static AttentionBackend choose_on_cpu(const Settings *settings, Candidate c) {
    const int mask_rank = c.mask ? c.mask->shape.rank : 4;
    c.mask = NULL; /* whose rows need not be dense */
    const bool is_flash = permits(settings, BACKEND_FLASH) && suits_fused_kernels(&c, false) &&
                          size_from_end(c.query, 1) == size_from_end(c.value, 1) &&
                          (mask_rank == 2 || mask_rank == 4);
    if (!is_flash) return BACKEND_MATH;
    return c.query->dtype == TN_FLOAT64 ? BACKEND_NONE : BACKEND_CPU_FLASH;
}

tn_status choose_backend(AttentionBackend *backend, const Call *call, const AttentionArgs *args) {
    const Settings *settings = call->settings;
    Candidate candidate = {
        .query = &args->query->view,
        .key = &args->key->view,
        .value = &args->value->view,
        .mask = args->attn_mask ? &args->attn_mask->view : NULL,
        .is_causal = args->is_causal,
        .enable_gqa = args->enable_gqa,
        .differentiates_mask = args->grad_out && args->output_mask.values[OF_MASK],
    };
    *backend = imitates_cpu(call) ? choose_on_cpu(settings, candidate) : BACKEND_NONE;
    if (!imitates_gpu(call)) return TN_OK;
    const tn_device_info *gpu;
    TRY(tn_device_describe(&gpu, call->device));
    candidate.capability = gpu->compute_capability;
    for (int place = 0; place < BACKENDS; place++) {
        *backend = settings->attention & IS_ORDERED ? listed_at(settings->attention, place)
                                                    : usual_at(candidate.capability, place);
        if (permits(settings, *backend) && suits(*backend, &candidate)) return TN_OK;
    }
    return FAIL(
        TN_ERROR_UNSUPPORTED, "with attention=%s, PyTorch has no kernel on %s for %s, %s and %s%s",
        describe_backends(settings->attention).chars, gpu->model, view_text(candidate.query).chars,
        view_text(candidate.key).chars, view_text(candidate.value).chars,
        candidate.mask        ? " with this mask"
        : candidate.is_causal ? " that is causal"
                              : "");
}
