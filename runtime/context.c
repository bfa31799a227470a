#include "runtime/context.h"

#include "runtime/device.h"
#include "runtime/graph.h"
#include "runtime/parallel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const tn_context default_context = {.settings = {.conv_tf32 = true,
                                                        .cudnn = true,
                                                        .reduced_precision_reduction = true,
                                                        .split_k = true,
                                                        .element_allowance = 16}};

typedef struct Setting {
    tn_setting_info info;
    size_t offset;
} Setting;

static const char flag[] = "false|true";

/* A choice is stored as its position among the values, which is its enumerator in settings.h. */
#define SETTING(field, values, summary)                                                            \
    { {#field, values, summary, false}, offsetof(Settings, field) }
#define PYTORCH_FLAG(field, summary)                                                               \
    { {#field, flag, summary, true}, offsetof(Settings, field) }

static const Setting settings[] = {
    SETTING(profile, "native|torch|portable", "the rules of arithmetic that cpu and cuda follow"),
    SETTING(accumulator, "auto|float16|float32|float64|float80",
            "what floating sums accumulate in"),
    SETTING(autocast, "off|float16|bfloat16", "mixed precision, with PyTorch's lists of ops"),
    SETTING(threads, NULL, "CPU threads; 0 means every core"),
    SETTING(isa, "auto|scalar|avx2|avx512", "the CPU kernels' instruction set"),
    SETTING(gemm, "cublas|wmma", "what runs float16, bfloat16 and TF32 products on CUDA"),
    SETTING(batch_norm, "own|cudnn", "what runs the forward batch norm on CUDA"),
    PYTORCH_FLAG(matmul_tf32, "permits TF32 in float32 products on CUDA"),
    PYTORCH_FLAG(conv_tf32, "permits TF32 in float32 convolutions on CUDA"),
    PYTORCH_FLAG(cudnn, "permits cuDNN"),
    PYTORCH_FLAG(reduced_precision_reduction, "permits cuBLAS to add partial sums in 16 bits"),
    PYTORCH_FLAG(fp16_accumulation, "the imitated PyTorch accumulates float16 matmuls in float16"),
    PYTORCH_FLAG(split_k, "the imitated PyTorch permits split-K in 16-bit matmuls"),
    PYTORCH_FLAG(prefer_cublaslt, "the imitated PyTorch prefers cuBLASLt to cuBLAS"),
    PYTORCH_FLAG(cudnn_benchmark, "the imitated PyTorch picks convolution kernels by timing them"),
    PYTORCH_FLAG(deterministic, "the imitated PyTorch uses only deterministic cuDNN kernels"),
    PYTORCH_FLAG(flush_denormal, "the imitated PyTorch flushes subnormals to zero on the CPU"),
    PYTORCH_FLAG(onednn_reduced_precision,
                 "the imitated PyTorch lets oneDNN round float32 inputs to bfloat16 or TF32"),
    PYTORCH_FLAG(other_pytorch, "the imitated PyTorch is another release than " TN_PYTORCH_VERSION),
    PYTORCH_FLAG(other_cublas, "the imitated PyTorch's cuBLAS is not set up as it is by default"),
    PYTORCH_FLAG(other_cudnn, "the imitated PyTorch's cuDNN is not the default version or setup"),
    SETTING(exact_float64, flag, "has the exact device round to float64, not to the op's dtype"),
    SETTING(
        element_allowance, NULL,
        "what an untrusted call may allocate beyond 64 times its own elements, in units of 2^20"),
};

const tn_setting_info *tn_setting_at(int index) {
    return index >= 0 && index < COUNT_OF(settings) ? &settings[index].info : NULL;
}

static tn_status find_setting(const Setting **setting, const char *name) {
    TRY(REQUIRE(name));
    for (*setting = settings; *setting < settings + COUNT_OF(settings); ++*setting)
        if (strcmp((*setting)->info.name, name) == 0) return TN_OK;
    Suggestion suggestion = {.typed = name};
    for (int i = 0; i < COUNT_OF(settings); i++)
        suggestion_offer(&suggestion, settings[i].info.name);
    return fail_unknown("setting", &suggestion);
}

static tn_status parse_count(int *count, const Setting *setting, const char *text) {
    const int most = setting->offset == offsetof(Settings, threads) ? MAX_THREADS : INT32_MAX;
    int64_t number;
    TRY(parse_int(&number, text));
    if (number < 0 || number > most)
        return FAIL(TN_ERROR_ARGUMENT, "expected 0 to %d, not %s", most, text);
    *count = (int)number;
    return TN_OK;
}

tn_status tn_context_set(tn_context *context, const char *name, const char *value) {
    TRY(REQUIRE(context));
    TRY(REQUIRE(value));
    const Setting *setting;
    TRY(find_setting(&setting, name));
    const char *choices = setting->info.values;
    int parsed;
    TRY(blame(choices ? parse_any_spelling(&parsed, choices, value)
                      : parse_count(&parsed, setting, value),
              name));
    memcpy((char *)&context->settings + setting->offset, &parsed, sizeof parsed);
    return TN_OK;
}

tn_status tn_context_get(const tn_context *context, char *value, size_t capacity,
                         const char *name) {
    const Setting *setting;
    TRY(find_setting(&setting, name));
    int stored;
    memcpy(&stored, (const char *)&context_or_default(context)->settings + setting->offset,
           sizeof stored);
    const Text text = choice_or_number(setting->info.values, stored);
    return text_deliver(value, capacity, &text, name);
}

const tn_context *context_or_default(const tn_context *context) {
    return context ? context : &default_context;
}

tn_status tn_context_clone(tn_context **context, const tn_context *original) {
    TRY(REQUIRE(context));
    original = context_or_default(original);
    tn_context *copy = malloc(sizeof *copy);
    if (!copy) return OUT_OF_MEMORY();
    *copy = (tn_context){.references = 1,
                         .settings = original->settings,
                         .plan = tn_plan_retain(original->plan),
                         .stream = tn_stream_retain(original->stream),
                         .tracer = original->tracer,
                         .tracer_user = original->tracer_user,
                         .interrupt_check = original->interrupt_check,
                         .interrupt_user = original->interrupt_user};
    *context = copy;
    return TN_OK;
}

tn_status tn_context_create(tn_context **context) {
    return tn_context_clone(context, NULL);
}

tn_context *tn_context_retain(tn_context *context) {
    if (context) ref_acquire(&context->references);
    return context;
}

void tn_context_release(tn_context *context) {
    if (!context || !ref_drop(&context->references)) return;
    if (context->capture) graph_abandon(context->capture);
    tn_plan_release(context->plan);
    tn_stream_release(context->stream);
    free(context);
}

tn_status tn_context_set_plan(tn_context *context, const tn_plan *plan) {
    TRY(REQUIRE(context));
    tn_plan *copy = NULL;
    if (plan) TRY(tn_plan_clone(&copy, plan));
    tn_plan_release(context->plan);
    context->plan = copy;
    return TN_OK;
}

tn_status tn_context_set_stream(tn_context *context, tn_stream *stream) {
    TRY(REQUIRE(context));
    tn_stream *previous = context->stream;
    context->stream = tn_stream_retain(stream);
    tn_stream_release(previous);
    return TN_OK;
}

tn_status tn_context_set_tracer(tn_context *context, tn_tracer *tracer, void *user) {
    TRY(REQUIRE(context));
    context->tracer = tracer;
    context->tracer_user = user;
    return TN_OK;
}

tn_status tn_context_set_interrupt_check(tn_context *context, tn_interrupt_check *check,
                                         void *user) {
    TRY(REQUIRE(context));
    context->interrupt_check = check;
    context->interrupt_user = user;
    return TN_OK;
}

Queue context_queue(const tn_context *context, tn_device device) {
    if (is_capturing(context, device)) return context->capture->queue;
    if (context && context->stream && same_device(context->stream->device, device))
        return context->stream->queue;
    return (Queue){.id = DEFAULT_STREAM};
}

tn_status tn_synchronize(const tn_context *context, tn_device device) {
    TRY(refuse_in_capture(context, device, "wait for the GPU"));
    DeviceScope scope;
    TRY(device_enter(&scope, device));
    if (!scope.driver->stream_wait) return device_leave(&scope, TN_OK);
    return device_leave(&scope, scope.driver->stream_wait(context_queue(context, device).native));
}

void context_borrow(tn_context *copy, const tn_context *original) {
    *copy = (tn_context){.settings = original->settings,
                         .plan = original->plan,
                         .stream = original->stream,
                         .capture = original->capture,
                         .tracer = original->tracer,
                         .tracer_user = original->tracer_user,
                         .interrupt_check = original->interrupt_check,
                         .interrupt_user = original->interrupt_user,
                         .allowance = original->allowance};
}
