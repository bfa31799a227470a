/* binary_cross_entropy, its backward op, and its form with logits. */
#include "ops/loss/loss.h"

#include <math.h>

static tn_status check_weight(const tn_tensor *weight, const char *name, const View *input) {
    View broadcast;
    if (!weight || view_broadcast(&broadcast, &weight->view, &input->shape)) return TN_OK;
    return FAIL(TN_ERROR_SHAPE, "'%s' is %s, which does not broadcast to the input's %s", name,
                view_text(&weight->view).chars, ints_text(shape_ints(&input->shape)).chars);
}

static tn_status check_operands(const LossArgs *args) {
    const View *input = &args->input->view;
    TRY(require_floating(input->dtype));
    TRY(check_alike(&args->target->view, "'target'", input, "'input'"));
    return check_weight(args->weight, "weight", input);
}

typedef tn_status Extreme(const tn_context *, tn_tensor **, const tn_tensor *, tn_ints, bool);

static tn_status read_extreme(Call *call, double *value, Extreme *extreme, const tn_tensor *of) {
    if (of->view.shape.rank > 0) {
        tn_tensor **found = call_slot(call);
        TRY(extreme(call->context, found, of, TN_NO_INTS, false));
        of = *found;
    }
    return tn_to_host(call->context, value, sizeof *value, of, TN_FLOAT64);
}

static tn_status check_probabilities(Call *call, const tn_tensor *tensor, const char *name) {
    double least, most;
    TRY(read_extreme(call, &least, tn_amin, tensor));
    TRY(read_extreme(call, &most, tn_amax, tensor));
    if (least >= 0 && most <= 1) return TN_OK;
    return FAIL(TN_ERROR_ARGUMENT, "'%s' holds %g, which is not from 0 to 1", name,
                least >= 0 ? most : least);
}

/* A term is NaN where either operand is out of range, so only a loss with a NaN needs a closer
 * look. A graph cannot wait for that, and keeps the NaN. */
static tn_status check_range(Call *call, const LossArgs *args, const tn_tensor *loss) {
    if (view_numel(&args->input->view) == 0 || call->queue.capture) return TN_OK;
    double largest;
    TRY(read_extreme(call, &largest, tn_amax, loss));
    if (!isnan(largest)) return TN_OK;
    TRY(check_probabilities(call, args->input, "input"));
    return check_probabilities(call, args->target, "target");
}

static tn_status define_forward(Call *call, const void *arguments) {
    const LossArgs *args = arguments;
    TRY(check_operands(args));
    const Terms terms = {
        FUNCTION_bce, {args->input, args->target, args->weight}, .dtype = args->input->view.dtype};
    const tn_tensor *loss;
    TRY(reduce_terms(call, &loss, &terms, args->reduction));
    TRY(check_range(call, args, loss));
    return deliver_loss(call, loss, terms.dtype);
}

static tn_status define_backward(Call *call, const void *arguments) {
    const LossArgs *args = arguments;
    const View *input = &args->input->view;
    TRY(check_operands(args));
    TRY(check_weight(args->grad_output, "grad_output", input));
    const Terms terms = {FUNCTION_bce_backward,
                         {args->input, args->target, args->weight, args->grad_output},
                         {args->reduction == TN_LOSS_MEAN ? (double)view_numel(input) : 1},
                         .dtype = input->dtype};
    return deliver_terms(call, &terms, false);
}

/* As in PyTorch, the result has the target's dtype and layout. */
static tn_status define_with_logits(Call *call, const void *arguments) {
    const LossArgs *args = arguments;
    const View *input = &args->input->view, *target = &args->target->view;
    TRY(require_floating(input->dtype));
    TRY(require_floating(target->dtype));
    if (!same_shape(&input->shape, &target->shape))
        return FAIL(TN_ERROR_SHAPE, "'input' is %s, but 'target' is %s", view_text(input).chars,
                    view_text(target).chars);
    TRY(check_weight(args->weight, "weight", input));
    TRY(check_weight(args->pos_weight, "pos_weight", input));
    const Terms terms = {FUNCTION_bce_with_logits,
                         {args->input, args->target, args->weight, args->pos_weight},
                         .dtype = target->dtype,
                         .laid_out_as = target};
    return run_loss(call, &terms, args->reduction);
}

static const Param forward_params[] = {INPUT_AND_TARGET, LOSS_PARAM(weight, TENSOR, "none"),
                                       REDUCTION_PARAM};

static const Param backward_params[] = {LOSS_PARAM(grad_output, TENSOR, REQUIRED), INPUT_AND_TARGET,
                                        LOSS_PARAM(weight, TENSOR, "none"), REDUCTION_PARAM};

static const Param logits_params[] = {INPUT_AND_TARGET, LOSS_PARAM(weight, TENSOR, "none"),
                                      LOSS_PARAM(pos_weight, TENSOR, "none"), REDUCTION_PARAM};

static const tn_workload_info forward_workload = {
    &matrix_shape,
    ARGUMENTS(SIZED("input", "*", PROBABILITIES), SIZED("target", "*", PROBABILITIES))};

static const tn_workload_info backward_workload = {&matrix_shape,
                                                   ARGUMENTS(SIZED("input", "*", PROBABILITIES),
                                                             SIZED("target", "*", PROBABILITIES),
                                                             SIZED("grad_output", "", NORMAL))};

static const tn_workload_info logits_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("target", "*", PROBABILITIES))};

static void draw_binary_cross_entropy(const Sampler *s) {
    const Shape shape = put_loss_operands(s, 0.25, 0.75);
    if (sample_one_in(s, 2)) put_positive(s, "weight", sample_broadcastable(s, shape));
    if (has_param(s, "pos_weight") && sample_one_in(s, 2))
        put_positive(s, "pos_weight", sample_broadcastable(s, shape));
}

const Op op_binary_cross_entropy = {
    .info = {"binary_cross_entropy", "the loss of probabilities against target probabilities", 1,
             .aten = "binary_cross_entropy", AUTOCAST(TO_FLOAT32, TO_FLOAT32),
             .rounding = TN_ROUNDS, .workload = &forward_workload},
    .define = define_forward,
    PARAMS(forward_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_binary_cross_entropy,
};

const Op op_binary_cross_entropy_backward = {
    .info = {"binary_cross_entropy_backward", "the gradient of binary_cross_entropy's input", 1,
             .aten = "binary_cross_entropy_backward", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &backward_workload},
    .define = define_backward,
    PARAMS(backward_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_binary_cross_entropy,
};

const Op op_binary_cross_entropy_with_logits = {
    .info = {"binary_cross_entropy_with_logits", "binary_cross_entropy of sigmoid(input)", 1,
             .aten = "binary_cross_entropy_with_logits", AUTOCAST(TO_FLOAT32, TO_FLOAT32),
             .rounding = TN_ROUNDS, .workload = &logits_workload},
    .define = define_with_logits,
    PARAMS(logits_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_binary_cross_entropy,
};

tn_status tn_binary_cross_entropy(const tn_context *context, tn_tensor **out,
                                  const tn_tensor *input, const tn_tensor *target,
                                  const tn_tensor *weight, tn_loss_reduction reduction) {
    return dispatch(&op_binary_cross_entropy, context, &out,
                    &(LossArgs){input, target, weight, .reduction = reduction});
}

tn_status tn_binary_cross_entropy_backward(const tn_context *context, tn_tensor **out,
                                           const tn_tensor *grad_output, const tn_tensor *input,
                                           const tn_tensor *target, const tn_tensor *weight,
                                           tn_loss_reduction reduction) {
    return dispatch(&op_binary_cross_entropy_backward, context, &out,
                    &(LossArgs){input, target, weight, reduction, .grad_output = grad_output});
}

tn_status tn_binary_cross_entropy_with_logits(const tn_context *context, tn_tensor **out,
                                              const tn_tensor *input, const tn_tensor *target,
                                              const tn_tensor *weight, const tn_tensor *pos_weight,
                                              tn_loss_reduction reduction) {
    return dispatch(&op_binary_cross_entropy_with_logits, context, &out,
                    &(LossArgs){input, target, weight, reduction, .pos_weight = pos_weight});
}
