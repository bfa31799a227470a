/* Reads and writes a context's settings by name, as text. */
#include "dispatch/registry.h"
#include "ops/attention/backends.h"
#include "runtime/context.h"
#include "runtime/parallel.h"
#include "runtime/text.h"

#include <string.h>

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
    SETTING(profile, "native|torch|portable|invariant",
            "the rules of arithmetic that cpu and cuda follow"),
    SETTING(accumulator, "auto|float16|float32|float64|float80",
            "what floating sums accumulate in"),
    SETTING(autocast, "off|float16|bfloat16", "mixed precision, with PyTorch's lists of ops"),
    SETTING(threads, NULL, "CPU threads; 0 means every core"),
    SETTING(isa, "auto|scalar|avx2|avx512|neon", "the CPU kernels' instruction set"),
    SETTING(gemm, "auto|cublas|wmma|wgmma",
            "what runs float16, bfloat16 and TF32 products on CUDA"),
    SETTING(batch_norm, "own|cudnn", "what runs the forward batch norm on CUDA"),
    SETTING(kernel, "auto|NAME", "a kernel to run in place of its family's usual choice"),
    PYTORCH_FLAG(matmul_tf32, "permits TF32 in float32 products on CUDA"),
    PYTORCH_FLAG(conv_tf32, "permits TF32 in float32 convolutions on CUDA"),
    PYTORCH_FLAG(cudnn, "permits cuDNN"),
    PYTORCH_FLAG(reduced_precision_reduction, "permits cuBLAS to add partial sums in 16 bits"),
    PYTORCH_FLAG(fp16_accumulation, "the imitated PyTorch accumulates float16 matmuls in float16"),
    PYTORCH_FLAG(split_k, "the imitated PyTorch permits split-K in 16-bit matmuls"),
    PYTORCH_FLAG(prefer_cublaslt, "the imitated PyTorch prefers cuBLASLt to cuBLAS"),
    {{"attention", ATTENTION_SETTING_VALUES,
      "the imitated PyTorch's backends for attention; join several with +, or in order with >",
      true},
     offsetof(Settings, attention)},
    PYTORCH_FLAG(cudnn_benchmark, "the imitated PyTorch picks convolution kernels by timing them"),
    PYTORCH_FLAG(deterministic, "the imitated PyTorch uses only deterministic cuDNN kernels"),
    PYTORCH_FLAG(atomics, "the imitated PyTorch may use kernels whose threads race, as atomics do"),
    PYTORCH_FLAG(flush_denormal, "the imitated PyTorch flushes subnormals to zero on the CPU"),
    PYTORCH_FLAG(onednn_reduced_precision,
                 "the imitated PyTorch lets oneDNN round float32 inputs to bfloat16 or TF32"),
    PYTORCH_FLAG(other_pytorch, "the imitated PyTorch is another release than " TN_PYTORCH_VERSION),
    PYTORCH_FLAG(other_cublas, "the imitated PyTorch's cuBLAS is not set up as it is by default"),
    PYTORCH_FLAG(other_cudnn, "the imitated PyTorch's cuDNN is not the default version or setup"),
    SETTING(exact_float64, flag, "has the exact device round to float64, not to the op's dtype"),
    SETTING(skip_library_calls, flag,
            "only traces what stands for cuBLAS or cuDNN, and leaves its results unwritten"),
    SETTING(aligned_matrices, flag,
            "simulates a matmul as if its operands had been moved to aligned addresses"),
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

/* Its value is a name in the registry, where the others' values are ints. */
static bool names_kernel(const Setting *setting) {
    return setting->offset == offsetof(Settings, kernel);
}

static bool lists_backends(const Setting *setting) {
    return setting->offset == offsetof(Settings, attention);
}

static tn_status request_kernel(tn_context *context, const char *name) {
    const char *registered = NULL;
    if (strcmp(name, "auto") != 0) TRY(find_kernel_name(&registered, name));
    context->settings.kernel = registered;
    return TN_OK;
}

tn_status tn_context_set(tn_context *context, const char *name, const char *value) {
    TRY(REQUIRE(context));
    TRY(REQUIRE(value));
    const Setting *setting;
    TRY(find_setting(&setting, name));
    if (names_kernel(setting)) return request_kernel(context, value);
    const char *choices = setting->info.values;
    int parsed;
    TRY(blame(lists_backends(setting) ? parse_backends(&parsed, value)
              : choices               ? parse_any_spelling(&parsed, choices, value)
                                      : parse_count(&parsed, setting, value),
              name));
    memcpy((char *)&context->settings + setting->offset, &parsed, sizeof parsed);
    return TN_OK;
}

tn_status tn_context_get(const tn_context *context, char *value, size_t capacity,
                         const char *name) {
    const Setting *setting;
    TRY(find_setting(&setting, name));
    const Settings *current = &context_or_default(context)->settings;
    Text text = {""};
    if (names_kernel(setting)) {
        text_append(&text, "%s", current->kernel ? current->kernel : "auto");
    } else {
        int stored;
        memcpy(&stored, (const char *)current + setting->offset, sizeof stored);
        text = lists_backends(setting) ? describe_backends(stored)
                                       : choice_or_number(setting->info.values, stored);
    }
    return text_deliver(value, capacity, &text, name);
}
