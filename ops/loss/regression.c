/* l1_loss, mse_loss, smooth_l1_loss and huber_loss, and their backward ops. */
#include "ops/loss/loss.h"

#include <math.h>

/* Each of these losses is a parabola while |input - target| is under `limit`, and then a line. */
typedef struct Curve {
    double limit;
    bool has_unit_slope; /* the line does, as in smooth_l1_loss; otherwise its slope is `limit` */
} Curve;

static tn_status run_forward(Call *call, const LossArgs *args, Function function, Curve curve) {
    Terms terms = {
        function, {args->input, args->target}, .scalars = {curve.limit, curve.has_unit_slope}};
    TRY(floating_result_type(&terms.dtype, args->input, args->target));
    return run_loss(call, &terms, args->reduction);
}

static tn_status run_backward(Call *call, const LossArgs *args, double scale, Curve curve) {
    if (args->reduction == TN_LOSS_MEAN) scale /= (double)view_numel(&args->input->view);
    Terms terms = {FUNCTION_huber_backward,
                   {args->input, args->target, args->grad_output},
                   .scalars = {curve.limit, curve.has_unit_slope, scale}};
    TRY(floating_result_type(&terms.dtype, args->input, args->target));
    return deliver_terms(call, &terms, true);
}

static tn_status define_l1_loss(Call *call, const void *arguments) {
    return run_forward(call, arguments, FUNCTION_huber, (Curve){0, true});
}

static tn_status define_mse_loss(Call *call, const void *arguments) {
    const LossArgs *args = arguments;
    const Curve parabola = {(double)INFINITY, false};
    return args->grad_output ? run_backward(call, args, 2, parabola)
                             : run_forward(call, args, FUNCTION_squared_error, parabola);
}

static tn_status run_either(Call *call, const LossArgs *args, Curve curve) {
    return args->grad_output ? run_backward(call, args, 1, curve)
                             : run_forward(call, args, FUNCTION_huber, curve);
}

static tn_status define_smooth_l1_loss(Call *call, const void *arguments) {
    const LossArgs *args = arguments;
    if (!(args->beta >= 0))
        return FAIL(TN_ERROR_ARGUMENT, "'beta' is %g, not 0 or more", args->beta);
    return run_either(call, args, (Curve){args->beta, true});
}

static tn_status define_huber_loss(Call *call, const void *arguments) {
    const LossArgs *args = arguments;
    if (!(args->delta > 0))
        return FAIL(TN_ERROR_ARGUMENT, "'delta' is %g, not positive", args->delta);
    return run_either(call, args, (Curve){args->delta, false});
}

#define GRAD_OUTPUT LOSS_PARAM(grad_output, TENSOR, REQUIRED)

static const Param plain_params[] = {INPUT_AND_TARGET, REDUCTION_PARAM};
static const Param plain_backward_params[] = {GRAD_OUTPUT, INPUT_AND_TARGET, REDUCTION_PARAM};
static const Param smooth_params[] = {INPUT_AND_TARGET, REDUCTION_PARAM,
                                      LOSS_PARAM(beta, FLOAT, "1")};
static const Param smooth_backward_params[] = {GRAD_OUTPUT, INPUT_AND_TARGET, REDUCTION_PARAM,
                                               LOSS_PARAM(beta, FLOAT, "1")};
static const Param huber_params[] = {INPUT_AND_TARGET, REDUCTION_PARAM,
                                     LOSS_PARAM(delta, FLOAT, "1")};
static const Param huber_backward_params[] = {GRAD_OUTPUT, INPUT_AND_TARGET, REDUCTION_PARAM,
                                              LOSS_PARAM(delta, FLOAT, "1")};

static const tn_workload_info forward_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("target", "*", NORMAL))};

static const tn_workload_info backward_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("target", "*", NORMAL),
                             SIZED("grad_output", "", NORMAL))};

static void draw_regression(const Sampler *s) {
    put_loss_operands(s, -2, 2);
    if (has_param(s, "beta")) put_halves(s, "beta", 1, 4);
    if (has_param(s, "delta")) put_halves(s, "delta", 1, 4);
}

const Op op_l1_loss = {
    .info = {"l1_loss", "|input - target|, reduced", 1, .aten = "l1_loss",
             AUTOCAST(TO_FLOAT32, TO_FLOAT32), .rounding = TN_ROUNDS,
             .workload = &forward_workload},
    .define = define_l1_loss,
    PARAMS(plain_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_regression,
};

tn_status tn_l1_loss(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                     const tn_tensor *target, tn_loss_reduction reduction) {
    return dispatch(&op_l1_loss, context, &out, &(LossArgs){input, target, .reduction = reduction});
}

const Op op_mse_loss = {
    .info = {"mse_loss", "the square of input - target, reduced", 1, .aten = "mse_loss",
             AUTOCAST(TO_FLOAT32, TO_FLOAT32), .rounding = TN_ROUNDS,
             .workload = &forward_workload},
    .define = define_mse_loss,
    PARAMS(plain_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_regression,
};

tn_status tn_mse_loss(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                      const tn_tensor *target, tn_loss_reduction reduction) {
    return dispatch(&op_mse_loss, context, &out,
                    &(LossArgs){input, target, .reduction = reduction});
}

const Op op_mse_loss_backward = {
    .info = {"mse_loss_backward", "the gradient of mse_loss's input", 1,
             .aten = "mse_loss_backward", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &backward_workload},
    .define = define_mse_loss,
    PARAMS(plain_backward_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_regression,
};

tn_status tn_mse_loss_backward(const tn_context *context, tn_tensor **out,
                               const tn_tensor *grad_output, const tn_tensor *input,
                               const tn_tensor *target, tn_loss_reduction reduction) {
    return dispatch(&op_mse_loss_backward, context, &out,
                    &(LossArgs){input, target, .reduction = reduction, .grad_output = grad_output});
}

const Op op_smooth_l1_loss = {
    .info = {"smooth_l1_loss", "l1_loss, with a parabola within beta of the target", 1,
             .aten = "smooth_l1_loss", AUTOCAST(TO_FLOAT32, TO_FLOAT32), .rounding = TN_ROUNDS,
             .workload = &forward_workload},
    .define = define_smooth_l1_loss,
    PARAMS(smooth_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_regression,
};

tn_status tn_smooth_l1_loss(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                            const tn_tensor *target, tn_loss_reduction reduction, double beta) {
    return dispatch(&op_smooth_l1_loss, context, &out,
                    &(LossArgs){input, target, .reduction = reduction, .beta = beta});
}

const Op op_smooth_l1_loss_backward = {
    .info = {"smooth_l1_loss_backward", "the gradient of smooth_l1_loss's input", 1,
             .aten = "smooth_l1_loss_backward", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &backward_workload},
    .define = define_smooth_l1_loss,
    PARAMS(smooth_backward_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_regression,
};

tn_status tn_smooth_l1_loss_backward(const tn_context *context, tn_tensor **out,
                                     const tn_tensor *grad_output, const tn_tensor *input,
                                     const tn_tensor *target, tn_loss_reduction reduction,
                                     double beta) {
    return dispatch(&op_smooth_l1_loss_backward, context, &out,
                    &(LossArgs){input, target, .reduction = reduction, .grad_output = grad_output,
                                .beta = beta});
}

const Op op_huber_loss = {
    .info = {"huber_loss", "half of mse_loss within delta of the target, and a line beyond", 1,
             .aten = "huber_loss", AUTOCAST(TO_FLOAT32, TO_FLOAT32), .rounding = TN_ROUNDS,
             .workload = &forward_workload},
    .define = define_huber_loss,
    PARAMS(huber_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_regression,
};

tn_status tn_huber_loss(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                        const tn_tensor *target, tn_loss_reduction reduction, double delta) {
    return dispatch(&op_huber_loss, context, &out,
                    &(LossArgs){input, target, .reduction = reduction, .delta = delta});
}

const Op op_huber_loss_backward = {
    .info = {"huber_loss_backward", "the gradient of huber_loss's input", 1,
             .aten = "huber_loss_backward", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &backward_workload},
    .define = define_huber_loss,
    PARAMS(huber_backward_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_regression,
};

tn_status tn_huber_loss_backward(const tn_context *context, tn_tensor **out,
                                 const tn_tensor *grad_output, const tn_tensor *input,
                                 const tn_tensor *target, tn_loss_reduction reduction,
                                 double delta) {
    return dispatch(&op_huber_loss_backward, context, &out,
                    &(LossArgs){input, target, .reduction = reduction, .grad_output = grad_output,
                                .delta = delta});
}
