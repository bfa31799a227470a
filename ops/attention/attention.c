/* scaled_dot_product_attention: by the device's own kernels, as the imitated PyTorch runs it, or
 * else built from other ops. */
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/attention/composite.h"
#include "ops/attention/fused.h"
#include "ops/attention/native.h"
#include "ops/attention/plan.h"
#include "ops/attention/unfused.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <tenon/nn.h>

static const Param attention_params[] = {
    PARAM(AttentionArgs, query, TENSOR, REQUIRED), PARAM(AttentionArgs, key, TENSOR, REQUIRED),
    PARAM(AttentionArgs, value, TENSOR, REQUIRED), PARAM(AttentionArgs, attn_mask, TENSOR, "none"),
    PARAM(AttentionArgs, dropout_p, FLOAT, "0"),   PARAM(AttentionArgs, is_causal, BOOL, "false"),
    PARAM(AttentionArgs, scale, FLOAT, "none"),    PARAM(AttentionArgs, enable_gqa, BOOL, "false"),
};

static tn_status ask_for_copy(Call *call, View *result, int index, const View *source,
                              tn_dtype dtype) {
    return call_result(
        call, result, index,
        (ResultSpec){&source->shape, dtype, row_major(source->shape.rank), TAKES_ANY});
}

/* Kernels take no empty tensor, and give a log-sum-exp for each row of the result. */
static bool suits_kernels(const AttentionArgs *args, const AttentionShapes *shapes,
                          bool gives_logsumexp) {
    const Shape *scores = &shapes->scores, *result = &shapes->result;
    return view_numel(&args->key->view) > 0 && shape_numel(result) > 0 &&
           (!gives_logsumexp ||
            (scores->rank == result->rank &&
             shape_span(scores, 0, scores->rank - 1) == shape_span(result, 0, result->rank - 1)));
}

static tn_status define_attention(Call *call, const void *arguments) {
    const AttentionArgs *args = arguments;
    const tn_dtype dtype = args->query->view.dtype;
    const bool gives_logsumexp = call->op->info.result_count > 1;
    AttentionShapes shapes;
    AttentionBackend backend;
    TRY(check_attention(args));
    TRY(find_attention_shapes(&shapes, args));
    if ((has_native_attention(call) || has_invariant_attention(call, dtype)) &&
        suits_kernels(args, &shapes, gives_logsumexp))
        return attend_natively(call, args, &shapes, gives_logsumexp);
    TRY(choose_backend(&backend, call, args));
    if (fuses_attention(call, backend)) return attend_fused(call, args, backend, gives_logsumexp);

    View mixed, logsumexp, results[2];
    TRY(backend == BACKEND_MATH && !gives_logsumexp
            ? attend_unfused(call, &mixed, args)
            : attend_in_parts(call, &mixed, gives_logsumexp ? &logsumexp : NULL, args, &shapes));
    TRY(ask_for_copy(call, &results[0], 0, &mixed, dtype));
    if (gives_logsumexp) {
        TRY(ask_for_copy(call, &results[1], 1, &logsumexp, value_type(dtype)));
        TRY(launch_convert(call, &results[1], &logsumexp));
    }
    return launch_convert(call, &results[0], &mixed);
}

/* Each element of the query, and each of the result, meets every key. */
static tn_cost attention_cost(const FinishedCall *call) {
    const AttentionArgs *args = call->arguments;
    const double elements = elements_in(args->query) + elements_in(call->results[0]);
    return cost_of_multiply_adds(call, elements * trailing_size(args->key, 2));
}

const tn_workload_shape_info heads_shape = {
    "BxHxLxD", 4, {(const int64_t[]){1, 12, 512, 64}, 4}, {(const int64_t[]){8, 12, 1024, 64}, 4}};

static const tn_workload_info attention_workload = {
    &heads_shape,
    ARGUMENTS(SIZED("query", "*", NORMAL), SIZED("key", "*", NORMAL), SIZED("value", "*", NORMAL))};

void draw_attention(const Sampler *s) {
    /* A GPU's fused kernels take such shapes. */
    const bool suits_gpus = sample_one_in(s, 2);
    const Shape batch = sample_shape(s, suits_gpus, 1, 2), lengths = sample_shape(s, 2, 2, 150);
    const int64_t heads = sample_int(s, 1, 2), head_size = suits_gpus ? 8 : sample_int(s, 1, 17),
                  queries = lengths.sizes[0], keys = lengths.sizes[1];
    const int64_t query_heads = put_flag(s, "enable_gqa") ? 2 * heads : heads;
    const Shape query = joined_shape(batch, SHAPE(query_heads, queries, head_size));
    /* Where one key has nearly all the weight, the scores' gradient cancels in every kernel. */
    if (has_param(s, "grad_out"))
        put_between(s, "query", query, s->dtype, -0.25, 0.25);
    else
        put_floats(s, "query", query);
    put_floats(s, "key", joined_shape(batch, SHAPE(heads, keys, head_size)));
    const int64_t value_size = suits_gpus ? 8 * sample_int(s, 1, 2) : sample_int(s, 1, 17);
    put_floats(s, "value", joined_shape(batch, SHAPE(heads, keys, value_size)));
    if (has_param(s, "grad_out"))
        put_floats(s, "grad_out", joined_shape(batch, SHAPE(query_heads, queries, value_size)));
    if (sample_one_in(s, 3)) put_text(s, "scale", "0.25");
    if (put_flag(s, "is_causal") || sample_one_in(s, 3)) return;
    const Shape mask =
        sample_broadcastable(s, joined_shape(batch, SHAPE(query_heads, queries, keys)));
    put_typed(s, "attn_mask", mask, sample_one_in(s, 2) ? TN_BOOL : s->dtype);
}

const Op op_scaled_dot_product_attention = {
    .info =
        {"scaled_dot_product_attention", "softmax(query @ key^T * scale + mask) @ value", 1,
         .aten =
             "scaled_dot_product_attention|"
             "_scaled_dot_product_flash_attention_for_cpu|"
             "_scaled_dot_product_flash_attention(return_debug_mask=)|"
             "_scaled_dot_product_efficient_attention(attn_bias=attn_mask, compute_log_sumexp=)|"
             "_scaled_dot_product_cudnn_attention(attn_bias=attn_mask, compute_log_sumexp=, "
             "return_debug_mask=)",
         AUTOCAST(TO_16_BITS, TO_16_BITS), .rounding = TN_ROUNDS, .noise = TN_NOISE_ATTENTION,
         .workload = &attention_workload},
    .define = define_attention,
    PARAMS(attention_params),
    .cost = attention_cost,
    .draw_sample = draw_attention,
};

const Op op_attention_with_lse = {
    .info = {"scaled_dot_product_attention_with_lse",
             "attention, and the logsumexp of each query's scores", 2, .aten = "",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .noise = TN_NOISE_ATTENTION,
             .workload = &attention_workload},
    .define = define_attention,
    PARAMS(attention_params),
    .cost = attention_cost,
    .draw_sample = draw_attention,
};

tn_status tn_scaled_dot_product_attention(const tn_context *context, tn_tensor **out,
                                          const tn_tensor *query, const tn_tensor *key,
                                          const tn_tensor *value, const tn_tensor *attn_mask,
                                          bool is_causal, double scale, bool enable_gqa) {
    const AttentionArgs args = {query, key,       value, attn_mask,
                                0,     is_causal, scale, .enable_gqa = enable_gqa};
    return dispatch(&op_scaled_dot_product_attention, context, &out, &args);
}

tn_status tn_scaled_dot_product_attention_with_lse(const tn_context *context, tn_tensor **out,
                                                   tn_tensor **logsumexp, const tn_tensor *query,
                                                   const tn_tensor *key, const tn_tensor *value,
                                                   const tn_tensor *attn_mask, bool is_causal,
                                                   double scale, bool enable_gqa) {
    const AttentionArgs args = {query, key,       value, attn_mask,
                                0,     is_causal, scale, .enable_gqa = enable_gqa};
    return dispatch(&op_attention_with_lse, context, (tn_tensor * *[]){out, logsumexp}, &args);
}

tn_status tn_attention_backend(const tn_context *context, const char **name, const tn_tensor *query,
                               const tn_tensor *key, const tn_tensor *value,
                               const tn_tensor *attn_mask, bool is_causal, bool enable_gqa) {
    static const char *const names[] = {
        [BACKEND_NONE] = "none",   [BACKEND_CUDNN] = "cudnn",
        [BACKEND_FLASH] = "flash", [BACKEND_EFFICIENT] = "efficient",
        [BACKEND_MATH] = "math",   [BACKEND_CPU_FLASH] = "flash"};
    TRY(REQUIRE(name));
    TRY(REQUIRE(query));
    TRY(REQUIRE(key));
    TRY(REQUIRE(value));
    const AttentionArgs args = {
        query, key, value, attn_mask, .is_causal = is_causal, .enable_gqa = enable_gqa};
    const Call call = {.settings = &context_or_default(context)->settings,
                       .device = tn_tensor_device(query)};
    AttentionBackend backend;
    TRY(check_attention(&args));
    TRY(choose_backend(&backend, &call, &args));
    *name = names[backend];
    return TN_OK;
}
