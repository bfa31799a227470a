#include "ops/attention/plan.h"

#include "dispatch/labels.h"
#include "dispatch/library_note.h"
#include "dispatch/profile.h"
#include "dispatch/promotion.h"
#include "ops/attention/cudnn_plan.h"
#include "runtime/plan_layout.h"

#include <math.h>

static const PlanMember members[] = {
    PLAN_VARIANT(AttentionPlan, variant),
    PLAN_NUMBER(AttentionPlan, tensor_core.block, FIELD_TENSOR_CORE),
    PLAN_NUMBER(AttentionPlan, tensor_core.fraction_bits, FIELD_TENSOR_CORE_BITS),
    PLAN_NUMBER(AttentionPlan, chain, FIELD_CHAIN),
    PLAN_NUMBER(AttentionPlan, key_block, FIELD_KEY_BLOCK),
    PLAN_NUMBER(AttentionPlan, falls, FIELD_KEY_ORDER),
    PLAN_NUMBER(AttentionPlan, rounds_weights, FIELD_WEIGHTS),
    PLAN_NUMBER(AttentionPlan, math_function, FIELD_MATH_FUNCTION),
    PLAN_NUMBER(AttentionPlan, reciprocal, FIELD_RECIPROCAL),
    PLAN_NUMBER(AttentionPlan, splits, FIELD_SLICES),
    PLAN_NUMBER(AttentionPlan, interleave, FIELD_DEALT),
};

static const char *const variants[] = {
    [ATTENTION_CUDNN] = "cudnn",
    [ATTENTION_CUDNN_DECODING] = "cudnn_decoding",
    [ATTENTION_CUDNN_SLICED] = "cudnn_sliced",
    [ATTENTION_FLASH] = "flash",
    [ATTENTION_EFFICIENT] = "efficient",
    [ATTENTION_CPU] = "cpu",
    [ATTENTION_INVARIANT] = "invariant",
};

static const PlanLayout layout = {PLAN_MEMBERS(members), PLAN_VARIANTS(variants)};

enum {
    RULE_CUDNN,
    RULE_CUDNN_DECODING,
    RULE_CUDNN_RACING,
    RULE_FLASH,
    RULE_EFFICIENT,
    RULE_UNUSUAL,
    RULE_OTHER_GPU,
    RULE_UNCONFIRMED,
    RULE_UNFIT,
    RULE_CPU,
    RULE_CPU_GUESS
};

static const FidelityRule rules[] = {
    [RULE_CUDNN] = {"cuDNN's attention", TN_IMITATES_NOTHING, TN_VERIFIED, TN_VERIFIED,
                    TN_RESTS_ON_CUDNN},
    [RULE_CUDNN_DECODING] =
        {"cuDNN's attention for one query and up to 256 keys, or 128 in over 132 heads",
         TN_IMITATES_NOTHING, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_CUDNN},
    /* The race moves the float32 sum by a unit or so, which few 16-bit results show. */
    [RULE_CUDNN_RACING] = {"the same for more keys, where warps race to add up the weights",
                           TN_IMITATES_NOTHING, TN_ASSUMED, TN_ASSUMED, TN_RESTS_ON_CUDNN},
    [RULE_FLASH] = {"FlashAttention", TN_IMITATES_NOTHING, TN_VERIFIED, TN_IMITATES_NOTHING,
                    TN_RESTS_ON_PYTORCH},
    [RULE_EFFICIENT] = {"memory-efficient attention", TN_IMITATES_NOTHING, TN_VERIFIED,
                        TN_IMITATES_NOTHING, TN_RESTS_ON_PYTORCH},
    [RULE_UNUSUAL] = {"fused attention of inputs that are unaligned or broadcast, with a mask of "
                      "another dtype or of one column, or with a scale that is not positive; "
                      "cuDNN's for one query that is causal",
                      TN_IMITATES_NOTHING, TN_ASSUMED, TN_ASSUMED, TN_RESTS_ON_CUDNN},
    [RULE_OTHER_GPU] = {"memory-efficient attention before sm_80, and cuDNN's beyond sm_90",
                        TN_IMITATES_NOTHING, TN_APPROXIMATE, TN_ASSUMED, TN_RESTS_ON_NOTHING},
    [RULE_UNCONFIRMED] = {"fused attention whose plan calibration could not confirm",
                          TN_IMITATES_NOTHING, TN_ASSUMED, TN_IMITATES_NOTHING,
                          TN_RESTS_ON_NOTHING},
    [RULE_UNFIT] = {"fused attention for which calibration found no plan", TN_IMITATES_NOTHING,
                    TN_APPROXIMATE, TN_IMITATES_NOTHING, TN_RESTS_ON_NOTHING},
    [RULE_CPU] = {"the CPU's flash attention in float32 and float16, for 12 to 192 keys and "
                  "elements in a head, and no block of under 4 queries",
                  TN_ASSUMED, TN_IMITATES_NOTHING, TN_IMITATES_NOTHING, TN_RESTS_ON_PYTORCH},
    [RULE_CPU_GUESS] =
        {"the CPU's flash attention, where the order of MKL's sums depends on the processor",
         TN_APPROXIMATE, TN_IMITATES_NOTHING, TN_IMITATES_NOTHING, TN_RESTS_ON_NOTHING},
};

static const FidelityRule *plan_cudnn(AttentionPlan *plan, const tn_device_info *gpu,
                                      const Attention *attention) {
    const bool is_surveyed = plan_cudnn_attention(plan, attention, gpu->processors);
    if (gpu->compute_capability != 90) return &rules[RULE_OTHER_GPU];
    if (!is_surveyed) return &rules[RULE_UNUSUAL];
    if (plan->variant == ATTENTION_CUDNN_SLICED) return &rules[RULE_CUDNN_RACING];
    return &rules[attention->queries > 1 ? RULE_CUDNN : RULE_CUDNN_DECODING];
}

/* The share of the GPU's places for thread blocks that so many keep busy. */
static float occupancy(int64_t tiles, int places) {
    const float waves = (float)tiles / (float)places;
    return waves / ceilf(waves);
}

/* num_splits_heuristic, in flash_api.cpp: the fewest splits that fill the GPU nearly as well as any
 * number does. It passes over a number that leaves the splits as long as they were. */
static int flash_splits(int64_t tiles, int places, int64_t blocks) {
    enum { MOST_SPLITS_OF_KEYS = 128 };
    if ((float)tiles >= 0.8F * (float)places) return 1;
    const int most = (int)min_i64(min_i64(MOST_SPLITS_OF_KEYS, places), blocks);
    float occupancies[MOST_SPLITS_OF_KEYS + 1] = {0}, best = 0;
    for (int n = 1; n <= most; n++) {
        if (n == 1 || ceil_div(blocks, n) != ceil_div(blocks, n - 1))
            occupancies[n] = occupancy(tiles * n, places);
        best = fmaxf(best, occupancies[n]);
    }
    int splits = 1;
    while (splits < most && (double)occupancies[splits] < 0.85 * (double)best)
        splits++;
    return splits;
}

/* The tiles are those of flash_fwd_launch_template.h. With one query, the heads that share their
 * keys are the rows of one tile. */
static const FidelityRule *plan_flash(AttentionPlan *plan, const tn_device_info *gpu,
                                      const Attention *attention) {
    enum { SPLIT_QUERIES = 64 };
    const int64_t size = attention->head_size, heads = attention->query.count,
                  group = attention->queries == 1 ? heads / attention->key.count : 1,
                  tiles = attention->batch * (heads / group) *
                          ceil_div(attention->queries * group, SPLIT_QUERIES);
    const bool has_little_memory = gpu->compute_capability > 80 && gpu->compute_capability < 90;
    plan->variant = ATTENTION_FLASH;
    plan->falls = true;
    plan->key_block = size <= 64 ? 256 : size <= 128 ? 128 : 64;
    plan->query_tile = SPLIT_QUERIES;
    plan->splits =
        flash_splits(tiles, 2 * gpu->processors, ceil_div(attention->keys, plan->key_block));
    if (plan->splits == 1) {
        plan->key_block = size <= 64 ? 128 : 64;
        plan->query_tile = size <= 192 ? 128 : 64;
        if (has_little_memory && size > 96 && size <= 128 && !attention->is_causal)
            plan->key_block = 32;
    }
    return &rules[RULE_FLASH];
}

/* The tiles are those of kernels/cutlassF.h. Its instructions take 8 products. */
static const FidelityRule *plan_efficient(AttentionPlan *plan, const tn_device_info *gpu,
                                          const Attention *attention) {
    const int64_t size = max_i64(attention->head_size, attention->value_size);
    plan->variant = ATTENTION_EFFICIENT;
    plan->tensor_core.block = (int)min_i64(plan->tensor_core.block, 8);
    plan->key_block = size <= 64 ? 64 : 128;
    plan->query_tile = size <= 128 ? 64 : 32;
    return &rules[gpu->compute_capability >= 80 ? RULE_EFFICIENT : RULE_OTHER_GPU];
}

/* MKL is closed. Its chains were measured on an AMD EPYC with AVX2 and on an Intel Xeon with
 * AVX-512. It has other kernels for few rows or columns, and for bfloat16 where there is AMX. */
static const FidelityRule *plan_cpu(AttentionPlan *plan, const EmulationTarget *target,
                                    const Attention *attention) {
    enum { SHORTEST_CHAIN = 192, FEWEST_QUERIES = 4, FEWEST_COLUMNS = 12 };
    const int64_t queries = attention->queries;
    plan->variant = ATTENTION_CPU;
    plan->tensor_core.block = 0;
    plan->has_avx512 = target->isa == ISA_AVX512;
    plan->chain = plan->has_avx512 ? 2 * SHORTEST_CHAIN : SHORTEST_CHAIN;
    plan->key_block = 512;
    plan->query_tile = queries >= 768 ? 256 : queries >= 192 ? 64 : 32;
    plan->math_function = MATH_SLEEF;
    const bool is_alike_everywhere =
        attention->query.dtype != TN_BFLOAT16 && target->isa >= ISA_AVX2 &&
        max_i64(attention->keys, attention->head_size) <= SHORTEST_CHAIN &&
        min_i64(attention->keys, attention->head_size) >= FEWEST_COLUMNS &&
        (queries - 1) % plan->query_tile + 1 >= FEWEST_QUERIES;
    return &rules[is_alike_everywhere ? RULE_CPU : RULE_CPU_GUESS];
}

TensorCore attention_tensor_core(const EmulationTarget *target, tn_dtype dtype) {
    const Machine *machine = target->machine ? target->machine : machine_at(TN_SIM_H100);
    return machine->tensor_cores[dtype == TN_FLOAT32 ? TN_TF32 : dtype];
}

/* The kernels read rows in packs of 16 bytes. */
static bool has_usual_rows(const Attention *attention, const Heads *heads, int64_t rows) {
    const int64_t sizes[] = {attention->batch, heads->count, rows},
                  strides[] = {heads->batch_stride, heads->head_stride, heads->row_stride};
    for (int d = 0; d < COUNT_OF(sizes); d++)
        if (sizes[d] > 1 && (strides[d] <= 0 || strides[d] * dtype_size(heads->dtype) % 16))
            return false;
    return (uintptr_t)heads->data % 16 == 0;
}

static bool is_usual(const Attention *attention) {
    const Heads *bias = &attention->bias;
    const bool is_padded = attention->backend == BACKEND_FLASH && attention->head_size % 8,
               has_usual_inputs =
                   has_usual_rows(attention, &attention->query, attention->queries) &&
                   has_usual_rows(attention, &attention->key, attention->keys) &&
                   has_usual_rows(attention, &attention->value, attention->keys);
    return (is_padded || has_usual_inputs) && attention->scale >= 0x1p-64 &&
           attention->scale <= 0x1p64 &&
           (!bias->data ||
            (bias->dtype == attention->query.dtype && (uintptr_t)bias->data % 16 == 0 &&
             (bias->column_stride == 1 || attention->keys == 1)));
}

static const char *backend_word(AttentionBackend backend) {
    return backend == BACKEND_CUDNN       ? "cudnn"
           : backend == BACKEND_EFFICIENT ? "efficient"
                                          : "flash";
}

static void name_kernel(const AttentionPlan *plan, const FidelityRule *rule,
                        const EmulationTarget *target, const Attention *attention) {
    static const char *const names[] = {
        [ATTENTION_CUDNN] = "its attention kernel for prompts",
        [ATTENTION_CUDNN_DECODING] = "its attention kernel for one query and few keys",
        [ATTENTION_CUDNN_SLICED] = "its attention kernel for one query",
        [ATTENTION_FLASH] = "FlashAttention-2",
        [ATTENTION_EFFICIENT] = "its memory-efficient attention kernel",
        [ATTENTION_CPU] = "the CPU's flash attention",
    };
    LibraryCall call = {
        attention->backend == BACKEND_CUDNN ? "cuDNN" : "PyTorch", "key", .dim_count = 7,
        .dims = {attention->batch, attention->query.count, attention->key.count,
                 attention->head_size, attention->value_size, attention->queries, attention->keys}};
    Text kernel = {""};
    text_append(&call.kind, "attention %s %s%s%s", backend_word(attention->backend),
                tn_dtype_name(attention->query.dtype), attention->is_causal ? " causal" : "",
                attention->bias.data ? " masked" : "");
    text_append(&kernel, "%s, in blocks of %d keys", names[plan->variant], plan->key_block);
    if (plan->splits > 1) text_append(&kernel, " that are split %d ways", plan->splits);
    const bool is_sure = plan->variant == ATTENTION_CPU ||
                         label_by_rule(rule, target, false).fidelity == TN_VERIFIED;
    note_choice(target->library, &call, &kernel,
                is_sure ? TN_CHOICE_MEASURED : TN_CHOICE_PREDICTED);
}

/* What calibration found for this very call overrules the rules above. */
static tn_status follow_machine_file(AttentionPlan *plan, const FidelityRule **rule,
                                     const EmulationTarget *target, const Attention *attention) {
    const LibraryNote by_rule = *target->library;
    tn_choice_source source;
    TRY(follow_library(&source, plan, &layout, target, &by_rule.call));
    const bool is_known_to_race = *rule == &rules[RULE_CUDNN_RACING];
    switch (source) {
    case TN_CHOICE_UNKNOWN: *target->library = by_rule; break;
    case TN_CHOICE_UNMODELLED:
    case TN_CHOICE_RACING: *rule = is_known_to_race ? *rule : &rules[RULE_UNFIT]; break;
    case TN_CHOICE_PREDICTED: *rule = &rules[RULE_UNCONFIRMED]; break;
    case TN_CHOICE_MEASURED:
        if (*rule != &rules[RULE_OTHER_GPU]) break;
        /* There, a kernel for one query may race as the H100's does, too seldom for probes. */
        *rule = &rules[attention->backend == BACKEND_CUDNN && attention->queries > 1 &&
                               is_usual(attention)
                           ? RULE_CUDNN
                           : RULE_UNCONFIRMED];
        break;
    }
    return TN_OK;
}

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    const Attention *attention = problem;
    const tn_dtype dtype = attention->query.dtype;
    AttentionPlan *plan = storage;
    *plan = (AttentionPlan){
        .tensor_core = attention_tensor_core(target, dtype),
        .rounds_weights = is_16_bit_float(dtype),
        .math_function = MATH_CUDA,
        .reciprocal = true,
        .splits = 1,
    };
    const tn_device_info *gpu = target->gpu;
    switch (attention->backend) {
    case BACKEND_CUDNN: *rule = plan_cudnn(plan, gpu, attention); break;
    case BACKEND_FLASH: *rule = plan_flash(plan, gpu, attention); break;
    case BACKEND_EFFICIENT: *rule = plan_efficient(plan, gpu, attention); break;
    case BACKEND_CPU_FLASH: *rule = plan_cpu(plan, target, attention); break;
    case BACKEND_NONE:
    case BACKEND_MATH: return FAIL(TN_ERROR_UNSUPPORTED, "this backend has no fused kernel");
    }
    if ((*rule)->on_sim == TN_VERIFIED && !is_usual(attention)) *rule = &rules[RULE_UNUSUAL];
    name_kernel(plan, *rule, target, attention);
    const bool has_file = target->machine && target->machine->file;
    return has_file ? follow_machine_file(plan, rule, target, attention) : TN_OK;
}

/* Portable attention has no choices. Only CUDA has a kernel for it, among its own. */
static bool plan_portably(void *plan, tn_dtype accumulator, const void *problem) {
    (void)plan, (void)accumulator, (void)problem;
    return false;
}

const Planner attention_planner = {&layout, imitate, plan_portably, PLANNER_RULES(rules)};

/* A caller's plan describes the composite's matmuls and softmax, and only those have the other
 * accumulators. */
bool has_native_attention(const Call *call) {
    const int accumulator = call->settings->accumulator;
    const bool is_cuda = call->device.type == TN_DEVICE_CUDA;
    if (call->context->plan) return false;
    if (is_reproducible(call)) return is_cuda;
    return (is_cuda || call->device.type == TN_DEVICE_CPU) &&
           call->settings->profile == PROFILE_NATIVE && accumulator != ACCUMULATE_FLOAT16 &&
           accumulator != ACCUMULATE_FLOAT80;
}

tn_dtype attention_dtype(const Call *call, tn_dtype dtype) {
    return call->device.type == TN_DEVICE_EXACT ? TN_FLOAT64 : value_type(dtype);
}

/* Under the invariant profile, float32 attention keeps the portable bits. */
bool attends_in_tf32(const Call *call) {
    return call->settings->matmul_tf32 && !is_reproducible(call);
}

bool skips_leading_masked_keys(const Call *call) {
    return is_reproducible(call);
}

/* Of the GPU's kernels, `cuda` has only cuDNN's. No fused kernel has an accumulator but float32. */
bool fuses_attention(const Call *call, AttentionBackend backend) {
    const int accumulator = call->settings->accumulator;
    const bool has_kernel = call->device.type == TN_DEVICE_CUDA
                                ? backend == BACKEND_CUDNN && call->settings->cudnn
                                : backend != BACKEND_NONE && backend != BACKEND_MATH;
    return has_kernel && (accumulator == ACCUMULATE_AUTO || accumulator == ACCUMULATE_FLOAT32);
}
