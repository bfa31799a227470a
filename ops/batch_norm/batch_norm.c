/* batch_norm, batch_norm_with_statistics and native_batch_norm. */
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/batch_norm/operands.h"
#include "ops/batch_norm/plan.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <tenon/nn.h>

typedef struct ForwardArgs {
    const tn_tensor *input, *weight, *bias, *running_mean, *running_var;
    bool training;
    double momentum, eps;
} ForwardArgs;

static const Param forward_params[] = {
    PARAM(ForwardArgs, input, TENSOR, REQUIRED),
    PARAM(ForwardArgs, running_mean, UPDATED_TENSOR, "none"),
    PARAM(ForwardArgs, running_var, UPDATED_TENSOR, "none"),
    PARAM(ForwardArgs, weight, TENSOR, "none"),
    PARAM(ForwardArgs, bias, TENSOR, "none"),
    PARAM(ForwardArgs, training, BOOL, "false"),
    PARAM(ForwardArgs, momentum, FLOAT, "0.1"),
    PARAM(ForwardArgs, eps, FLOAT, "1e-5"),
};

static const Param native_params[] = {
    PARAM(ForwardArgs, input, TENSOR, REQUIRED),
    PARAM(ForwardArgs, weight, TENSOR, "none"),
    PARAM(ForwardArgs, bias, TENSOR, "none"),
    PARAM(ForwardArgs, running_mean, UPDATED_TENSOR, "none"),
    PARAM(ForwardArgs, running_var, UPDATED_TENSOR, "none"),
    PARAM(ForwardArgs, training, BOOL, "false"),
    PARAM(ForwardArgs, momentum, FLOAT, "0.1"),
    PARAM(ForwardArgs, eps, FLOAT, "1e-5"),
};

/* Two columns of one matrix span the same addresses, yet share no element. */
static bool are_interleaved(const View *a, const View *b) {
    const int64_t row_bytes = a->strides[0] * dtype_size(a->dtype);
    return a->shape.rank == 1 && b->shape.rank == 1 && a->dtype == b->dtype &&
           a->strides[0] == b->strides[0] && row_bytes > 0 &&
           (view_data(a) - view_data(b)) % row_bytes != 0;
}

/* Kernels update the running statistics midway, so an input that overlaps them is copied first. */
static tn_status separate_from_running(Call *call, ForwardArgs *args) {
    const View *mean = &args->running_mean->view, *var = &args->running_var->view;
    if (views_overlap(mean, var) && !are_interleaved(mean, var))
        return FAIL(TN_ERROR_ARGUMENT, "'running_mean' and 'running_var' share memory");
    const tn_tensor **inputs[] = {&args->input, &args->weight, &args->bias};
    for (int i = 0; i < COUNT_OF(inputs); i++) {
        const tn_tensor *input = *inputs[i];
        if (!input || !(views_overlap(&input->view, mean) || views_overlap(&input->view, var)))
            continue;
        tn_tensor **copy = call_slot(call);
        TRY(tn_to(call->context, copy, input, input->view.dtype));
        *inputs[i] = *copy;
    }
    return TN_OK;
}

static tn_status run_forward(Call *call, ForwardArgs args, bool is_native_op) {
    if (args.training && args.running_mean && args.running_var)
        TRY(separate_from_running(call, &args));
    const View *input = &args.input->view;
    BatchNorm norm;
    DimOrder order;
    TRY(start_problem(&norm, &order, input, args.training, args.eps));
    if (norm.training && norm.outer * norm.inner == 1)
        return FAIL(TN_ERROR_SHAPE, "training needs more than one value per channel, not %s",
                    view_text(input).chars);
    if (!args.running_mean != !args.running_var)
        return FAIL(TN_ERROR_ARGUMENT, "give both 'running_mean' and 'running_var', or neither");
    norm.momentum = args.momentum;
    norm.is_native_op = is_native_op;
    TRY(take_running(&norm, args.running_mean, args.running_var));
    TRY(take_per_channel(&norm.weight, &norm, args.weight, "weight"));
    TRY(take_per_channel(&norm.bias, &norm, args.bias, "bias"));
    if (needs_channels_first(call, &norm)) lay_out(&norm, &order, input, false);
    TRY(give_output(call, &norm, input, order));
    if (call->op->info.result_count > 1) {
        TRY(give_per_channel(call, &norm.save_mean, 1, &norm, value_type(norm.dtype)));
        TRY(give_per_channel(call, &norm.save_invstd, 2, &norm, value_type(norm.dtype)));
    }
    Reduction scattered;
    note_scattering(&norm, &scattered, input, has_channels_last_kernel(call, norm.rank));
    TRY(dense_data(call, &norm.input, *input, order));
    return run_problem(call, FAMILY_BATCH_NORM, &norm);
}

static bool is_training(const void *arguments) {
    return ((const ForwardArgs *)arguments)->training;
}

static tn_status define_forward(Call *call, const void *arguments) {
    return run_forward(call, *(const ForwardArgs *)arguments, false);
}
static tn_status define_native(Call *call, const void *arguments) {
    return run_forward(call, *(const ForwardArgs *)arguments, true);
}

/* A batch's statistics must be known before any result is, so they take a pass of their own. */
static tn_cost forward_cost(const FinishedCall *call) {
    const ForwardArgs *args = call->arguments;
    tn_cost cost = cost_of_one_pass(call);
    if (args->training) cost.bytes += bytes_in(args->input);
    return cost;
}

static const tn_workload_info forward_workload = {
    &images_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("weight", "b", STATISTICS),
                             SIZED("bias", "b", STATISTICS), SIZED("running_mean", "b", STATISTICS),
                             SIZED("running_var", "b", STATISTICS), FIXED("training", "true"))};

static void draw_forward(const Sampler *s) {
    const Shape channels = SHAPE(put_input(s, 2, s->dtype).sizes[1]);
    put_affine(s, channels);
    if (put_flag(s, "training") && sample_one_in(s, 3)) return;
    put_positive(s, "running_mean", channels);
    put_positive(s, "running_var", channels);
}

const Op op_batch_norm = {
    .info = {"batch_norm", "normalises each channel", 1,
             .aten = "batch_norm|"
                     "_native_batch_norm_legit|"
                     "_native_batch_norm_legit_no_training|"
                     "cudnn_batch_norm(exponential_average_factor=momentum, epsilon=eps)",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &forward_workload},
    .define = define_forward,
    PARAMS(forward_params),
    .updates = is_training,
    .cost = forward_cost,
    .draw_sample = draw_forward,
};

const Op op_batch_norm_with_statistics = {
    .info = {"batch_norm_with_statistics", "batch_norm, with its mean and inverse deviation", 3,
             .aten = "", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &forward_workload},
    .define = define_forward,
    PARAMS(forward_params),
    .updates = is_training,
    .cost = forward_cost,
    .draw_sample = draw_forward,
};

const Op op_native_batch_norm = {
    .info = {"native_batch_norm", "batch_norm_with_statistics, never as cuDNN computes it", 3,
             .aten = "native_batch_norm", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &forward_workload},
    .define = define_native,
    PARAMS(native_params),
    .updates = is_training,
    .cost = forward_cost,
    .draw_sample = draw_forward,
};

tn_status tn_batch_norm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                        tn_tensor *running_mean, tn_tensor *running_var, const tn_tensor *weight,
                        const tn_tensor *bias, bool training, double momentum, double eps) {
    const ForwardArgs args = {input,       weight,   bias,     running_mean,
                              running_var, training, momentum, eps};
    return dispatch(&op_batch_norm, context, &out, &args);
}

tn_status tn_batch_norm_with_statistics(const tn_context *context, tn_tensor **out,
                                        tn_tensor **save_mean, tn_tensor **save_invstd,
                                        const tn_tensor *input, tn_tensor *running_mean,
                                        tn_tensor *running_var, const tn_tensor *weight,
                                        const tn_tensor *bias, bool training, double momentum,
                                        double eps) {
    const ForwardArgs args = {input,       weight,   bias,     running_mean,
                              running_var, training, momentum, eps};
    return dispatch(&op_batch_norm_with_statistics, context,
                    (tn_tensor * *[]){out, save_mean, save_invstd}, &args);
}

tn_status tn_native_batch_norm(const tn_context *context, tn_tensor **out, tn_tensor **save_mean,
                               tn_tensor **save_invstd, const tn_tensor *input,
                               const tn_tensor *weight, const tn_tensor *bias,
                               tn_tensor *running_mean, tn_tensor *running_var, bool training,
                               double momentum, double eps) {
    const ForwardArgs args = {input,       weight,   bias,     running_mean,
                              running_var, training, momentum, eps};
    return dispatch(&op_native_batch_norm, context, (tn_tensor * *[]){out, save_mean, save_invstd},
                    &args);
}
