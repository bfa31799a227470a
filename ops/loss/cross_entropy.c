/* cross_entropy and kl_div, from the ops that PyTorch makes them of in ATen's native/LossNLL.cpp
 * and native/Loss.cpp. */
#include "ops/loss/loss.h"

#include <tenon/nn.h>

typedef tn_status BinaryOp(const tn_context *, tn_tensor **, const tn_tensor *, const tn_tensor *);

/* Replaces `*x` with op(*x, other). */
static tn_status apply(Call *call, const tn_tensor **x, BinaryOp *op, const tn_tensor *other) {
    tn_tensor **result = call_slot(call);
    TRY(op(call->context, result, *x, other));
    *x = *result;
    return TN_OK;
}

static tn_status apply_number(Call *call, const tn_tensor **x, BinaryOp *op, double other) {
    const tn_tensor *number;
    TRY(call_number(call, &number, other));
    return apply(call, x, op, number);
}

static tn_status added(const tn_context *context, tn_tensor **out, const tn_tensor *a,
                       const tn_tensor *b) {
    return tn_add(context, out, a, b, 1);
}

static tn_status subtracted(const tn_context *context, tn_tensor **out, const tn_tensor *a,
                            const tn_tensor *b) {
    return tn_sub(context, out, a, b, 1);
}

static int class_dim(const tn_tensor *input) {
    return input->view.shape.rank > 1;
}

static int64_t class_count(const tn_tensor *input) {
    return input->view.shape.sizes[class_dim(input)];
}

/* Replaces `*x` with -sum(*x * weight), over the classes or over everything. */
static tn_status weigh_and_sum(Call *call, const tn_tensor **x, const tn_tensor *weight,
                               bool of_all) {
    const int64_t dim = class_dim(*x);
    if (weight) {
        View by_class = weight->view;
        for (int64_t d = dim + 1; d < (*x)->view.shape.rank; d++)
            view_insert_dim(&by_class, 1);
        TRY(apply(call, x, tn_mul, AS_TENSOR(by_class)));
    }
    tn_tensor **sum = call_slot(call);
    TRY(tn_sum(call->context, sum, *x, of_all ? TN_NO_INTS : TN_INTS(dim), false, TN_NO_DTYPE));
    TRY(tn_neg(call->context, sum, *sum));
    *x = *sum;
    return TN_OK;
}

/* In the next two functions, `args->input` holds log-probabilities. */
static tn_status against_probabilities(Call *call, const tn_tensor **loss, const LossArgs *args) {
    const int64_t classes = class_count(args->input);
    const tn_tensor *target = args->target;
    if (args->label_smoothing > 0) {
        TRY(apply_number(call, &target, tn_mul, 1 - args->label_smoothing));
        TRY(apply_number(call, &target, added, args->label_smoothing / (double)classes));
    }
    *loss = args->input;
    TRY(apply(call, loss, tn_mul, target));
    TRY(weigh_and_sum(call, loss, args->weight, args->reduction != TN_LOSS_NONE));
    if (args->reduction != TN_LOSS_MEAN) return TN_OK;
    const int64_t places = classes > 0 ? view_numel(&args->input->view) / classes : 0;
    return apply_number(call, loss, tn_div, (double)places);
}

/* The loss against a target of 1 for every class. */
static tn_status against_all_classes(Call *call, const tn_tensor **loss, const LossArgs *args,
                                     const tn_tensor *total_weight) {
    tn_tensor **ignored = call_slot(call), **counts = call_slot(call), **kept = call_slot(call);
    const tn_tensor *target = args->target, *zero;
    *loss = args->input;
    TRY(weigh_and_sum(call, loss, args->weight, false));
    TRY(convert_tensor(call, &target, TN_INT64));
    TRY(tn_number_int(ignored, args->ignore_index));
    TRY(tn_ne(call->context, counts, target, *ignored));
    TRY(call_number(call, &zero, 0));
    TRY(tn_where(call->context, kept, *counts, *loss, zero));
    *loss = *kept;
    if (args->reduction == TN_LOSS_NONE) return TN_OK;
    TRY(apply_reduction(call, loss, TN_LOSS_SUM));
    if (args->reduction == TN_LOSS_SUM) return TN_OK;
    if (args->weight) return apply(call, loss, tn_div, total_weight);
    const tn_tensor *count = *counts;
    TRY(apply_reduction(call, &count, TN_LOSS_SUM));
    return apply(call, loss, tn_div, count);
}

static tn_status against_classes(Call *call, const tn_tensor **loss, LossArgs args) {
    const double smoothing = args.label_smoothing;
    tn_tensor **likelihood = call_slot(call), **total_weight = call_slot(call);
    /* PyTorch adds the weights up a second time for such a mean. And under autocast, its GPU widens
     * the logits only after log_softmax. */
    args.is_loose_imitation =
        (smoothing > 0 && args.weight && args.reduction == TN_LOSS_MEAN) || call->given_dtype;
    TRY(dispatch(&op_nll_loss_forward, call->context, (tn_tensor * *[]){likelihood, total_weight},
                 &args));
    *loss = *likelihood;
    if (smoothing <= 0) return TN_OK;
    const tn_tensor *smooth;
    TRY(against_all_classes(call, &smooth, &args, *total_weight));
    TRY(apply_number(call, &smooth, tn_mul, smoothing / (double)class_count(args.input)));
    TRY(apply_number(call, loss, tn_mul, 1 - smoothing));
    return apply(call, loss, added, smooth);
}

static tn_status check_cross_entropy(const LossArgs *args, bool has_probabilities) {
    const View *input = &args->input->view;
    TRY(require_floating(input->dtype));
    if (input->shape.rank == 0) return FAIL(TN_ERROR_SHAPE, "'input' has no dim for the classes");
    if (!(args->label_smoothing <= 1))
        return FAIL(TN_ERROR_ARGUMENT, "'label_smoothing' is %g, not from 0 to 1",
                    args->label_smoothing);
    if (has_probabilities && !is_floating(args->target->view.dtype))
        return FAIL(TN_ERROR_DTYPE, "'target' has the input's shape, so it must be floating");
    if (has_probabilities && args->ignore_index >= 0)
        return FAIL(TN_ERROR_ARGUMENT, "'ignore_index' needs classes as targets");
    if (!args->weight) return TN_OK;
    const View by_class = {.dtype = input->dtype, .shape = SHAPE(class_count(args->input))};
    return check_alike(&args->weight->view, "'weight'", &by_class, "a row of the input's classes");
}

static bool has_dense_classes(const View *input) {
    return input->shape.rank == 2 && input->strides[1] == 1 && view_numel(input) > 0;
}

static tn_status define_cross_entropy(Call *call, const void *arguments) {
    LossArgs args = *(const LossArgs *)arguments;
    const bool has_probabilities = same_shape(&args.input->view.shape, &args.target->view.shape);
    TRY(check_cross_entropy(&args, has_probabilities));
    tn_dtype dtype = args.input->view.dtype;
    const tn_dtype working = has_probabilities || args.label_smoothing > 0
                                 ? loss_step_dtype(call, dtype)
                                 : loss_term_dtype(call, dtype);
    args.has_logits = !has_probabilities && args.label_smoothing <= 0 &&
                      has_dense_classes(&args.input->view) && fuses_losses(call, dtype);
    tn_tensor **logs = call_slot(call);
    if (!args.has_logits)
        TRY(tn_log_softmax(call->context, logs, args.input, class_dim(args.input), working));
    TRY(convert_tensor(call, &args.weight, working));
    if (has_probabilities) {
        TRY(floating_result_type(&dtype, args.input, args.target));
        TRY(convert_tensor(call, &args.target, loss_step_dtype(call, args.target->view.dtype)));
    }
    if (!args.has_logits) args.input = *logs;
    const tn_tensor *loss;
    TRY(has_probabilities ? against_probabilities(call, &loss, &args)
                          : against_classes(call, &loss, args));
    return deliver_loss(call, loss, dtype);
}

static const Param cross_entropy_params[] = {
    INPUT_AND_TARGET,
    LOSS_PARAM(weight, TENSOR, "none"),
    LOSS_PARAM(ignore_index, INT, "-100"),
    REDUCTION_PARAM,
    LOSS_PARAM(label_smoothing, FLOAT, "0"),
};

static void draw_cross_entropy(const Sampler *s) {
    put_classes(s, sample_one_in(s, 3));
    put_reduction(s);
    if (sample_one_in(s, 2)) put_text(s, "label_smoothing", "0.25");
}

const Op op_cross_entropy = {
    .info = {"cross_entropy", "the loss of logits against classes or their probabilities", 1,
             .aten = "cross_entropy_loss", AUTOCAST(TO_FLOAT32, TO_FLOAT32), .rounding = TN_ROUNDS,
             .noise = TN_NOISE_LOG_OF_SUM, .workload = &class_workload},
    .define = define_cross_entropy,
    PARAMS(cross_entropy_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_cross_entropy,
};

tn_status tn_cross_entropy(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                           const tn_tensor *target, const tn_tensor *weight, int64_t ignore_index,
                           tn_loss_reduction reduction, double label_smoothing) {
    return dispatch(&op_cross_entropy, context, &out,
                    &(LossArgs){input, target, weight, reduction, .ignore_index = ignore_index,
                                .label_smoothing = label_smoothing});
}

static tn_status divergences(Call *call, const tn_tensor **terms, const tn_tensor *input,
                             const tn_tensor *target, bool log_target) {
    const tn_tensor *other = *terms = target;
    if (!log_target) {
        TRY(apply(call, terms, tn_xlogy, target));
        TRY(apply(call, &other, tn_mul, input));
        return apply(call, terms, subtracted, other);
    }
    tn_tensor **probabilities = call_slot(call);
    TRY(tn_exp(call->context, probabilities, target));
    TRY(apply(call, &other, subtracted, input));
    *terms = *probabilities;
    return apply(call, terms, tn_mul, other);
}

static tn_status define_kl_div(Call *call, const void *arguments) {
    const LossArgs *args = arguments;
    const tn_tensor *input = args->input, *target = args->target, *loss;
    tn_dtype dtype;
    TRY(require_floating(input->view.dtype));
    TRY(require_floating(target->view.dtype));
    TRY(floating_result_type(&dtype, input, target));
    TRY(convert_tensor(call, &input, loss_step_dtype(call, input->view.dtype)));
    TRY(convert_tensor(call, &target, loss_step_dtype(call, target->view.dtype)));
    TRY(divergences(call, &loss, input, target, args->log_target));
    const bool is_by_batch = args->reduction == TN_LOSS_BATCH_MEAN;
    TRY(apply_reduction(call, &loss, is_by_batch ? TN_LOSS_SUM : args->reduction));
    if (is_by_batch && input->view.shape.rank > 0)
        TRY(apply_number(call, &loss, tn_div, (double)input->view.shape.sizes[0]));
    return deliver_loss(call, loss, dtype);
}

static const Param kl_div_params[] = {
    INPUT_AND_TARGET,
    CHOICE_PARAM(LossArgs, reduction, "none|mean|sum|batchmean", "mean"),
    LOSS_PARAM(log_target, BOOL, "false"),
};

static const tn_workload_info kl_div_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("target", "*", POSITIVE))};

static void draw_kl_div(const Sampler *s) {
    const Shape shape = sample_shape(s, 0, 4, 500 * s->scale);
    put_between(s, "input", shape, s->dtype, -4, -2);
    const double low = put_flag(s, "log_target") ? -1 : 0;
    put_between(s, "target", shape, s->dtype, low, low + 1);
    if (sample_one_in(s, 4))
        put_text(s, "reduction", "batchmean");
    else
        put_reduction(s);
}

const Op op_kl_div = {
    .info = {"kl_div", "target * (log(target) - input), reduced", 1, .aten = "kl_div",
             AUTOCAST(TO_FLOAT32, TO_FLOAT32), .rounding = TN_ROUNDS, .workload = &kl_div_workload},
    .define = define_kl_div,
    PARAMS(kl_div_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_kl_div,
};

tn_status tn_kl_div(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                    const tn_tensor *target, tn_loss_reduction reduction, bool log_target) {
    return dispatch(&op_kl_div, context, &out,
                    &(LossArgs){input, target, .reduction = reduction, .log_target = log_target});
}
