/* nll_loss and its backward op. */
#include "dispatch/promotion.h"
#include "ops/loss/loss.h"
#include "ops/loss/problem.h"

#include <math.h>

static const Param nll_params[] = {
    INPUT_AND_TARGET,
    LOSS_PARAM(weight, TENSOR, "none"),
    LOSS_PARAM(ignore_index, INT, "-100"),
    REDUCTION_PARAM,
};

static const Param nll_backward_params[] = {
    LOSS_PARAM(grad_output, TENSOR, REQUIRED),  INPUT_AND_TARGET,
    LOSS_PARAM(total_weight, TENSOR, REQUIRED), LOSS_PARAM(weight, TENSOR, "none"),
    LOSS_PARAM(ignore_index, INT, "-100"),      REDUCTION_PARAM,
};

/* The input's shape without its classes. */
static Shape places_of(View input) {
    view_remove_dim(&input, input.shape.rank > 1);
    return input.shape;
}

static tn_status check_arguments(const LossArgs *args) {
    const View *input = &args->input->view, *target = &args->target->view;
    TRY(require_floating(input->dtype));
    if (target->dtype != TN_INT64 && target->dtype != TN_UINT8)
        return FAIL(TN_ERROR_DTYPE, "'target' is %s, not int64 or uint8", view_text(target).chars);
    if (input->shape.rank == 0) return FAIL(TN_ERROR_SHAPE, "'input' has no dim for the classes");
    const Shape places = places_of(*input);
    const bool is_single = places.rank == 0 && same_shape(&target->shape, &SHAPE(1));
    if (!is_single && !same_shape(&target->shape, &places))
        return FAIL(TN_ERROR_SHAPE, "'input' is %s, so 'target' must be %s, not %s",
                    view_text(input).chars, ints_text(shape_ints(&places)).chars,
                    view_text(target).chars);
    if (!args->weight) return TN_OK;
    const View by_class = {.dtype = input->dtype,
                           .shape = SHAPE(input->shape.sizes[input->shape.rank > 1])};
    return check_alike(&args->weight->view, "'weight'", &by_class, "a row of the input's classes");
}

/* Fills in what all the passes read. */
static tn_status start_problem(Call *call, Nll *nll, const LossArgs *args) {
    TRY(check_arguments(args));
    const View *input = &args->input->view;
    const int rank = input->shape.rank;
    *nll = (Nll){.reduction = args->reduction,
                 .dtype = input->dtype,
                 .samples = rank > 1 ? input->shape.sizes[0] : 1,
                 .classes = input->shape.sizes[rank > 1],
                 .positions = rank > 2 ? shape_span(&input->shape, 2, rank) : 1,
                 .ignore_index = args->ignore_index,
                 .has_logits = args->has_logits,
                 .input_rank = rank,
                 .is_loose_imitation = args->is_loose_imitation};
    View targets = args->target->view;
    TRY(ensure_dtype(call, &targets, TN_INT64));
    TRY(ensure_dense(call, &targets, row_major(targets.shape.rank)));
    nll->targets = (const int64_t *)view_data(&targets);
    return args->weight ? dense_data(call, &nll->weights, args->weight->view, row_major(1)) : TN_OK;
}

static tn_status describe_input(Call *call, Nll *nll, View input) {
    TRY(ensure_shape(call, &input, &SHAPE(nll->samples, nll->classes, nll->positions)));
    nll->input = view_data(&input);
    nll->sample_stride = input.strides[0] * dtype_size(input.dtype);
    nll->class_stride = input.strides[1] * dtype_size(input.dtype);
    nll->position_stride = input.strides[2] * dtype_size(input.dtype);
    return TN_OK;
}

static tn_status dense_result(Call *call, View *result, int index, Shape shape, tn_dtype dtype) {
    return call_result(call, result, index,
                       (ResultSpec){&shape, dtype, row_major(shape.rank), NEEDS_DENSE});
}

static tn_status define_nll_loss(Call *call, const void *arguments) {
    const LossArgs *args = arguments;
    Nll nll;
    TRY(start_problem(call, &nll, args));
    TRY(describe_input(call, &nll, args->input->view));
    nll.pass = nll.reduction == TN_LOSS_NONE && nll.input_rank > 1 ? NLL_TERMS : NLL_TOTAL;

    const Shape scalar = {0};
    View output, total_weight;
    TRY(dense_result(call, &output, 0,
                     nll.pass == NLL_TERMS ? places_of(args->input->view) : scalar, nll.dtype));
    TRY(call->op->info.result_count > 1
            ? dense_result(call, &total_weight, 1, scalar, nll.dtype)
            : call_temporary(call, &total_weight, &scalar, row_major(0), nll.dtype));
    nll.output = view_data(&output);
    nll.total_weight = view_data(&total_weight);
    nll.may_write_first =
        is_new_result(call, 0) && (call->op->info.result_count == 1 || is_new_result(call, 1));

    if (place_count(&nll) == 0) {
        TRY(launch_fill(call, &output, nll.reduction == TN_LOSS_MEAN ? (double)NAN : 0));
        return launch_fill(call, &total_weight, 0);
    }
    if (nll.pass == NLL_TOTAL)
        return call_kernel(call, FAMILY_NLL,
                           accumulator_type(nll.dtype, call->device, call->settings), &nll);
    TRY(call_kernel(call, FAMILY_NLL, value_type(nll.dtype), &nll));
    return launch_fill(call, &total_weight, 0);
}

static tn_status check_one_element(const View *view, const char *name, tn_dtype dtype) {
    if (view->dtype == dtype && view_numel(view) == 1) return TN_OK;
    return FAIL(view->dtype == dtype ? TN_ERROR_SHAPE : TN_ERROR_DTYPE,
                "'%s' is %s, not one element of %s", name, view_text(view).chars,
                tn_dtype_name(dtype));
}

static tn_status define_nll_loss_backward(Call *call, const void *arguments) {
    const LossArgs *args = arguments;
    const View *input = &args->input->view, *grad_output = &args->grad_output->view;
    Nll nll;
    TRY(start_problem(call, &nll, args));
    TRY(check_one_element(&args->total_weight->view, "total_weight", nll.dtype));
    if (nll.reduction == TN_LOSS_NONE && nll.input_rank > 1)
        TRY(check_alike(grad_output, "'grad_output'",
                        &(View){.dtype = nll.dtype, .shape = places_of(*input)}, "the loss"));
    else
        TRY(check_one_element(grad_output, "grad_output", nll.dtype));
    TRY(dense_data(call, &nll.grad_output, *grad_output, row_major(grad_output->shape.rank)));

    View output;
    TRY(dense_result(call, &output, 0, input->shape, nll.dtype));
    if (view_numel(&output) == 0) return TN_OK;
    nll.pass = NLL_BACKWARD;
    nll.may_write_first = is_new_result(call, 0);
    nll.output = view_data(&output);
    nll.total_weight = view_data(&args->total_weight->view);
    return call_kernel(call, FAMILY_NLL, value_type(nll.dtype), &nll);
}

/* The forward ops read one element of the input for each target, and the backward op reads none. */
static tn_cost nll_cost(const FinishedCall *call) {
    const LossArgs *args = call->arguments;
    const double read = args->grad_output ? 0 : elements_in(args->target);
    tn_cost cost = cost_of_one_pass(call);
    cost.bytes += read * (double)dtype_size(tn_tensor_dtype(args->input)) - bytes_in(args->input);
    return cost;
}

static const tn_workload_shape_info classes_shape = {
    "CLASSESxSAMPLES", 2, {(const int64_t[]){4096, 4096}, 2}, {(const int64_t[]){8192, 16384}, 2}};

const tn_workload_info class_workload = {
    &classes_shape, ARGUMENTS(SIZED("input", "ba", NORMAL), SIZED("target", "b", INDICES))};

static const tn_workload_info backward_workload = {
    &classes_shape,
    ARGUMENTS(SIZED("input", "ba", NORMAL), SIZED("target", "b", INDICES),
              SIZED("grad_output", "1", NORMAL), SIZED("total_weight", "1", POSITIVE))};

Shape put_classes(const Sampler *s, bool has_probabilities) {
    const int64_t classes = sample_int(s, 1, 9);
    const Shape places = sample_shape(s, 0, 3, 100 * s->scale);
    Shape shape = joined_shape(SHAPE(classes), places);
    if (places.rank > 0) {
        shape.sizes[0] = places.sizes[0];
        shape.sizes[1] = classes;
    }
    put_between(s, "input", shape, s->dtype, -2, 0);
    if (sample_one_in(s, 2)) put_positive(s, "weight", SHAPE(classes));
    if (has_probabilities) {
        put_between(s, "target", shape, s->dtype, 0, 1);
        return places;
    }
    put_between(s, "target", places, sample_one_in(s, 8) ? TN_UINT8 : TN_INT64, 0,
                (double)(classes - 1));
    /* PyTorch's devices disagree about a mean whose only place is ignored. */
    if (places.rank > 0 && sample_one_in(s, 2)) put_text(s, "ignore_index", "1");
    return places;
}

static void draw_nll_loss(const Sampler *s) {
    const Shape places = put_classes(s, false), scalar = {0};
    const bool is_reduced = put_reduction(s) != TN_LOSS_NONE;
    if (!has_param(s, "grad_output")) return;
    put_floats(s, "grad_output", is_reduced ? scalar : places);
    put_positive(s, "total_weight", scalar);
}

const Op op_nll_loss = {
    .info = {"nll_loss", "minus the input at each target's class, weighted and reduced", 1,
             .aten = "nll_loss|nll_loss2d", AUTOCAST(TO_FLOAT32, TO_FLOAT32), .rounding = TN_ROUNDS,
             .workload = &class_workload},
    .define = define_nll_loss,
    PARAMS(nll_params),
    .cost = nll_cost,
    .draw_sample = draw_nll_loss,
};

const Op op_nll_loss_forward = {
    .info = {"nll_loss_forward", "nll_loss, and the targets' total weight", 2,
             .aten = "nll_loss_forward|nll_loss2d_forward", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &class_workload},
    .define = define_nll_loss,
    PARAMS(nll_params),
    .cost = nll_cost,
    .draw_sample = draw_nll_loss,
};

const Op op_nll_loss_backward = {
    .info = {"nll_loss_backward", "the gradient of nll_loss's input", 1,
             .aten = "nll_loss_backward|nll_loss2d_backward", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &backward_workload},
    .define = define_nll_loss_backward,
    PARAMS(nll_backward_params),
    .cost = nll_cost,
    .draw_sample = draw_nll_loss,
};

tn_status tn_nll_loss(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                      const tn_tensor *target, const tn_tensor *weight, int64_t ignore_index,
                      tn_loss_reduction reduction) {
    return dispatch(&op_nll_loss, context, &out,
                    &(LossArgs){input, target, weight, reduction, .ignore_index = ignore_index});
}

tn_status tn_nll_loss_forward(const tn_context *context, tn_tensor **out, tn_tensor **total_weight,
                              const tn_tensor *input, const tn_tensor *target,
                              const tn_tensor *weight, int64_t ignore_index,
                              tn_loss_reduction reduction) {
    return dispatch(&op_nll_loss_forward, context, (tn_tensor * *[]){out, total_weight},
                    &(LossArgs){input, target, weight, reduction, .ignore_index = ignore_index});
}

tn_status tn_nll_loss_backward(const tn_context *context, tn_tensor **out,
                               const tn_tensor *grad_output, const tn_tensor *input,
                               const tn_tensor *target, const tn_tensor *total_weight,
                               const tn_tensor *weight, int64_t ignore_index,
                               tn_loss_reduction reduction) {
    return dispatch(&op_nll_loss_backward, context, &out,
                    &(LossArgs){input, target, weight, reduction, grad_output, total_weight,
                                .ignore_index = ignore_index});
}
