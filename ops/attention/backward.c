/* scaled_dot_product_attention's backward op: by Tenon's own kernels, as the imitated GPU runs it,
 * or else built from other ops. */
#include "dispatch/op_table.h"
#include "ops/attention/backward_fused.h"
#include "ops/attention/backward_plan.h"
#include "ops/attention/backward_tiled.h"
#include "ops/attention/composite_backward.h"
#include "ops/attention/fused.h"
#include "ops/attention/plan.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <tenon/nn.h>

static const Param backward_params[] = {
    PARAM(AttentionArgs, grad_out, TENSOR, REQUIRED),
    PARAM(AttentionArgs, query, TENSOR, REQUIRED),
    PARAM(AttentionArgs, key, TENSOR, REQUIRED),
    PARAM(AttentionArgs, value, TENSOR, REQUIRED),
    PARAM(AttentionArgs, attn_mask, TENSOR, "none"),
    PARAM(AttentionArgs, dropout_p, FLOAT, "0"),
    PARAM(AttentionArgs, is_causal, BOOL, "false"),
    PARAM(AttentionArgs, scale, FLOAT, "none"),
    PARAM(AttentionArgs, enable_gqa, BOOL, "false"),
    PARAM(AttentionArgs, output_mask, INTS, "[true, true, true, false]"),
};

static tn_status check_output_choice(const AttentionArgs *args) {
    if (args->output_mask.count != GRADIENTS)
        return FAIL(TN_ERROR_ARGUMENT, "'output_mask' needs %d entries, not %d", GRADIENTS,
                    args->output_mask.count);
    if (args->output_mask.values[OF_MASK] && !is_floating(tn_tensor_dtype(args->attn_mask)))
        return FAIL(TN_ERROR_ARGUMENT, "only a floating 'attn_mask' has a gradient");
    return TN_OK;
}

static tn_status check_gradient(const AttentionArgs *args, const Shape *shape) {
    const View result = {.dtype = args->query->view.dtype, .shape = *shape};
    return check_alike(&args->grad_out->view, "grad_out", &result, "the attention's result");
}

/* Kernels take no empty tensor, and count rows in an int. */
static bool suits_tiles(const Call *call, const AttentionArgs *args) {
    const View *query = &args->query->view, *key = &args->key->view, *dy = &args->grad_out->view;
    return view_numel(key) > 0 && view_numel(dy) > 0 &&
           max_i64(size_from_end(query, 2), size_from_end(key, 2)) <= 1 << 30 &&
           differentiates_in_tiles(call, query->dtype,
                                   max_i64(size_from_end(query, 1), size_from_end(dy, 1)));
}

static tn_status define_backward(Call *call, const void *arguments) {
    const AttentionArgs *args = arguments;
    const tn_tensor *const models[GRADIENTS] = {args->query, args->key, args->value,
                                                args->attn_mask};
    AttentionShapes shapes;
    AttentionBackend backend;
    View found[GRADIENTS], results[GRADIENTS];
    TRY(check_output_choice(args));
    TRY(check_attention(args));
    TRY(find_attention_shapes(&shapes, args));
    TRY(check_gradient(args, &shapes.result));
    if (suits_tiles(call, args)) return differentiate_in_tiles(call, args, &shapes);
    TRY(choose_backend(&backend, call, args));
    const bool is_fused = fuses_attention(call, backend) && backend != BACKEND_CPU_FLASH;
    TRY(is_fused ? differentiate_fused(call, found, args, backend)
                 : differentiate_in_parts(call, found, args, &shapes));
    if (args->output_mask.values[OF_MASK])
        TRY(sum_broadcast(call, &found[OF_MASK], &args->attn_mask->view.shape));
    for (int i = 0; i < GRADIENTS; i++) {
        if (!args->output_mask.values[i]) continue;
        const View *model = &models[i]->view;
        const DimOrder order =
            is_fused && i != OF_MASK ? fused_order(backend, model) : row_major(model->shape.rank);
        TRY(call_result(call, &results[i], i,
                        (ResultSpec){&model->shape, model->dtype, order, TAKES_ANY}));
    }
    for (int i = 0; i < GRADIENTS; i++)
        if (args->output_mask.values[i]) TRY(launch_convert(call, &results[i], &found[i]));
    return TN_OK;
}

/* Three matmuls run over the query's elements, and two over the result's. */
static tn_cost backward_cost(const FinishedCall *call) {
    const AttentionArgs *args = call->arguments;
    const double elements = 3 * elements_in(args->query) + 2 * elements_in(args->grad_out);
    return cost_of_multiply_adds(call, elements * trailing_size(args->key, 2));
}

static const tn_workload_info backward_workload = {
    &heads_shape, ARGUMENTS(SIZED("query", "*", NORMAL), SIZED("key", "*", NORMAL),
                            SIZED("value", "*", NORMAL), SIZED("grad_out", "*", NORMAL))};

/* The fused kernels' own backward ops take what their forward ops saved. */
#define SAVED "out=, logsumexp=, philox_seed=, philox_offset="
#define PACKED "cum_seq_q=, cum_seq_k=, max_q=, max_k="

const Op op_attention_backward = {
    .info = {"scaled_dot_product_attention_backward",
             "the gradients of query, key, value and a floating mask", GRADIENTS,
             .aten = "_scaled_dot_product_flash_attention_for_cpu_backward(out=, logsumexp=)|"
                     "_scaled_dot_product_flash_attention_backward(" SAVED ", " PACKED ")|"
                     "_scaled_dot_product_efficient_attention_backward(grad_out_=grad_out, "
                     "attn_bias=attn_mask, grad_input_mask=output_mask, " SAVED ")|"
                     "_scaled_dot_product_cudnn_attention_backward(attn_bias=attn_mask, " SAVED
                     ", " PACKED ")",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .noise = TN_NOISE_ATTENTION,
             .workload = &backward_workload},
    .define = define_backward,
    PARAMS(backward_params),
    .cost = backward_cost,
    .draw_sample = draw_attention,
};

tn_status tn_scaled_dot_product_attention_backward(
    const tn_context *context, tn_tensor **grad_query, tn_tensor **grad_key, tn_tensor **grad_value,
    tn_tensor **grad_attn_mask, const tn_tensor *grad_out, const tn_tensor *query,
    const tn_tensor *key, const tn_tensor *value, const tn_tensor *attn_mask, bool is_causal,
    double scale, bool enable_gqa) {
    const tn_ints mask =
        TN_INTS(grad_query != NULL, grad_key != NULL, grad_value != NULL, grad_attn_mask != NULL);
    const AttentionArgs args = {query,     key,   value,      attn_mask, 0,
                                is_causal, scale, enable_gqa, grad_out,  .output_mask = mask};
    return dispatch(&op_attention_backward, context,
                    (tn_tensor * *[]){grad_query, grad_key, grad_value, grad_attn_mask}, &args);
}
