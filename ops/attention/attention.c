/* scaled_dot_product_attention, built from other ops. */
#include "dispatch/op_table.h"
#include "ops/attention/scores.h"
#include "ops/attention/weighing.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <tenon/nn.h>

static const Param attention_params[] = {
    PARAM(AttentionArgs, query, TENSOR, REQUIRED), PARAM(AttentionArgs, key, TENSOR, REQUIRED),
    PARAM(AttentionArgs, value, TENSOR, REQUIRED), PARAM(AttentionArgs, attn_mask, TENSOR, "none"),
    PARAM(AttentionArgs, dropout_p, FLOAT, "0"),   PARAM(AttentionArgs, is_causal, BOOL, "false"),
    PARAM(AttentionArgs, scale, FLOAT, "none"),    PARAM(AttentionArgs, enable_gqa, BOOL, "false"),
};

static tn_status define_attention(Call *call, const void *arguments) {
    const AttentionArgs *args = arguments;
    const tn_dtype dtype = args->query->view.dtype;
    Scored scored;
    TRY(score_keys(call, &scored, args));
    View mixed, output;
    TRY(weigh_values(call, &mixed, &scored.scores, &scored.value, args->attn_mask));
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&mixed.shape, dtype, row_major(mixed.shape.rank), TAKES_ANY}));
    return launch_convert(call, &output, &mixed);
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
    const Shape batch = sample_shape(s, 0, 1, 2), lengths = sample_shape(s, 2, 2, 150);
    const int64_t heads = sample_int(s, 1, 2), head_size = sample_int(s, 1, 17),
                  queries = lengths.sizes[0], keys = lengths.sizes[1];
    const int64_t query_heads = put_flag(s, "enable_gqa") ? 2 * heads : heads;
    const Shape query = joined_shape(batch, SHAPE(query_heads, queries, head_size));
    /* Where one key has nearly all the weight, the scores' gradient cancels in every kernel. */
    if (has_param(s, "grad_out"))
        put_between(s, "query", query, s->dtype, -0.25, 0.25);
    else
        put_floats(s, "query", query);
    put_floats(s, "key", joined_shape(batch, SHAPE(heads, keys, head_size)));
    const int64_t value_size = sample_int(s, 1, 17);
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

tn_status tn_scaled_dot_product_attention(const tn_context *context, tn_tensor **out,
                                          const tn_tensor *query, const tn_tensor *key,
                                          const tn_tensor *value, const tn_tensor *attn_mask,
                                          bool is_causal, double scale, bool enable_gqa) {
    const AttentionArgs args = {query, key,       value, attn_mask,
                                0,     is_causal, scale, .enable_gqa = enable_gqa};
    return dispatch(&op_scaled_dot_product_attention, context, &out, &args);
}
