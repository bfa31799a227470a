/* fused_sgd, fused_adam and fused_adamw. */
#include "ops/optim/step.h"

typedef struct OptimizerArgs {
    const tn_tensor *param, *grad, *momentum_buffer, *exp_avg, *exp_avg_sq, *max_exp_avg_sq;
    const tn_tensor *step, *grad_scale, *found_inf;
    double lr, momentum, dampening, beta1, beta2, weight_decay, eps;
    bool nesterov, maximize, is_first_step;
} OptimizerArgs;

#define OPTIMIZER_PARAM(field, type, default_value) PARAM(OptimizerArgs, field, type, default_value)

static const Param sgd_params[] = {
    OPTIMIZER_PARAM(param, TENSOR, REQUIRED),
    OPTIMIZER_PARAM(grad, TENSOR, REQUIRED),
    OPTIMIZER_PARAM(momentum_buffer, TENSOR, "none"),
    OPTIMIZER_PARAM(lr, FLOAT, "0.001"),
    OPTIMIZER_PARAM(momentum, FLOAT, "0"),
    OPTIMIZER_PARAM(dampening, FLOAT, "0"),
    OPTIMIZER_PARAM(weight_decay, FLOAT, "0"),
    OPTIMIZER_PARAM(nesterov, BOOL, "false"),
    OPTIMIZER_PARAM(maximize, BOOL, "false"),
    OPTIMIZER_PARAM(is_first_step, BOOL, "false"),
    OPTIMIZER_PARAM(grad_scale, TENSOR, "none"),
    OPTIMIZER_PARAM(found_inf, TENSOR, "none"),
};

#define ADAM_PARAMS(default_decay)                                                                 \
    OPTIMIZER_PARAM(param, TENSOR, REQUIRED), OPTIMIZER_PARAM(grad, TENSOR, REQUIRED),             \
        OPTIMIZER_PARAM(exp_avg, TENSOR, REQUIRED), OPTIMIZER_PARAM(exp_avg_sq, TENSOR, REQUIRED), \
        OPTIMIZER_PARAM(step, TENSOR, REQUIRED), OPTIMIZER_PARAM(max_exp_avg_sq, TENSOR, "none"),  \
        OPTIMIZER_PARAM(lr, FLOAT, "0.001"), OPTIMIZER_PARAM(beta1, FLOAT, "0.9"),                 \
        OPTIMIZER_PARAM(beta2, FLOAT, "0.999"),                                                    \
        OPTIMIZER_PARAM(weight_decay, FLOAT, default_decay), OPTIMIZER_PARAM(eps, FLOAT, "1e-8"),  \
        OPTIMIZER_PARAM(maximize, BOOL, "false"), OPTIMIZER_PARAM(grad_scale, TENSOR, "none"),     \
        OPTIMIZER_PARAM(found_inf, TENSOR, "none")

static const Param adam_params[] = {ADAM_PARAMS("0")}, adamw_params[] = {ADAM_PARAMS("0.01")};

/* The parameter and the gradient come first. The gradient's result is the op's last. */
static tn_status start_step(Call *call, Step *step, const OptimizerArgs *args,
                            StepArgument arguments[STEP_TENSORS]) {
    const View *param = &args->param->view;
    arguments[STEP_PARAM] = (StepArgument){args->param, "param", 0};
    arguments[STEP_GRAD] = (StepArgument){
        args->grad, "grad", args->grad_scale ? call->op->info.result_count - 1 : NO_RESULT};
    TRY(require_floating(param->dtype));
    for (int i = 0; i < STEP_TENSORS; i++)
        if (arguments[i].tensor && arguments[i].tensor->view.dtype != param->dtype)
            return FAIL(TN_ERROR_DTYPE, "'%s' is %s, but 'param' is %s", arguments[i].name,
                        view_text(&arguments[i].tensor->view).chars, view_text(param).chars);
    step->lr = args->lr;
    step->weight_decay = args->weight_decay;
    step->maximize = args->maximize;
    TRY(bind_number(&step->grad_scale, args->grad_scale, "grad_scale"));
    TRY(bind_number(&step->found_inf, args->found_inf, "found_inf"));
    return bind_tensors(call, step, arguments);
}

static MomentRates moment_rates(double decay, double damping) {
    return (MomentRates){decay, damping, .gain = 1 - damping};
}

static tn_status define_sgd(Call *call, const void *arguments) {
    const OptimizerArgs *args = arguments;
    if (args->momentum_buffer ? !(args->momentum > 0) : args->momentum != 0)
        return FAIL(TN_ERROR_ARGUMENT, "a 'momentum_buffer' goes with a positive 'momentum'");
    Step step = {STEP_SGD, .first = moment_rates(args->momentum, args->dampening),
                 .nesterov = args->nesterov, .is_first_step = args->is_first_step};
    StepArgument state[STEP_TENSORS] = {
        [STEP_FIRST] = {args->momentum_buffer, "momentum_buffer", 1}};
    TRY(start_step(call, &step, args, state));
    return launch_step(call, &step);
}

static tn_status raise_decay(Call *call, MomentRates *rates, const View *number, tn_dtype dtype) {
    View power;
    TRY(call_temporary(call, &power, &number->shape, row_major(number->shape.rank), dtype));
    rates->decay_so_far = (DeviceNumber){view_data(&power), dtype};
    Pointwise problem = {FUNCTION_pow, .constants = {scalar_of_double(rates->decay)}};
    return launch_pointwise(call, &problem, dtype, &power, (const View *[]){NULL, number}, 2);
}

static tn_status run_adam(Call *call, const OptimizerArgs *args, StepKind kind) {
    Step step = {kind, .eps = args->eps, .first = moment_rates(args->beta1, args->beta1),
                 .second = moment_rates(args->beta2, args->beta2)};
    StepArgument state[STEP_TENSORS] = {[STEP_FIRST] = {args->exp_avg, "exp_avg", 1},
                                        [STEP_SECOND] = {args->exp_avg_sq, "exp_avg_sq", 2},
                                        [STEP_PEAK] = {args->max_exp_avg_sq, "max_exp_avg_sq", 3}};
    TRY(bind_number(&step.number, args->step, "step"));
    TRY(start_step(call, &step, args, state));
    const tn_dtype dtype = bias_correction_dtype(call, args->param->view.dtype);
    TRY(raise_decay(call, &step.first, &args->step->view, dtype));
    TRY(raise_decay(call, &step.second, &args->step->view, dtype));
    return launch_step(call, &step);
}

static tn_status define_adam(Call *call, const void *arguments) {
    return run_adam(call, arguments, STEP_ADAM);
}

static tn_status define_adamw(Call *call, const void *arguments) {
    return run_adam(call, arguments, STEP_ADAMW);
}

static const tn_workload_info sgd_workload = {
    &matrix_shape, ARGUMENTS(SIZED("param", "*", NORMAL), SIZED("grad", "*", NORMAL),
                             SIZED("momentum_buffer", "*", NORMAL), FIXED("momentum", "0.9"))};

static const tn_workload_info adam_workload = {
    &matrix_shape, ARGUMENTS(SIZED("param", "*", NORMAL), SIZED("grad", "*", NORMAL),
                             SIZED("exp_avg", "*", NORMAL), SIZED("exp_avg_sq", "*", POSITIVE),
                             SIZED("step", "", STATISTICS))};

/* Returns the parameter's shape. */
static Shape put_parameter(const Sampler *s) {
    const Shape shape = sample_shape(s, 0, 4, 600 * s->scale), scalar = {0};
    put_floats(s, "param", shape);
    put_floats(s, "grad", shape);
    put_halves(s, "lr", 1, 2);
    put_halves(s, "weight_decay", 0, 1);
    put_flag(s, "maximize");
    if (sample_one_in(s, 3)) put_between(s, "grad_scale", scalar, TN_FLOAT32, 1, 4);
    if (sample_one_in(s, 4)) put_between(s, "found_inf", scalar, TN_FLOAT32, 0, 0);
    return shape;
}

static void draw_sgd(const Sampler *s) {
    const Shape shape = put_parameter(s);
    if (sample_one_in(s, 4)) return;
    put_floats(s, "momentum_buffer", shape);
    put_text(s, "momentum", "0.75");
    put_halves(s, "dampening", 0, 1);
    put_flag(s, "nesterov");
    put_flag(s, "is_first_step");
}

static void draw_adam(const Sampler *s) {
    const Shape shape = put_parameter(s);
    put_floats(s, "exp_avg", shape);
    put_positive(s, "exp_avg_sq", shape);
    if (sample_one_in(s, 3)) put_positive(s, "max_exp_avg_sq", shape);
    put_between(s, "step", (Shape){0}, TN_FLOAT32, 1, 9);
    put_text(s, "beta1", "0.5");
    put_text(s, "beta2", "0.75");
}

const Op op_fused_sgd = {
    .info = {"fused_sgd", "a step of SGD: the new param, momentum_buffer and unscaled grad", 3,
             .aten = "", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &sgd_workload},
    .define = define_sgd,
    PARAMS(sgd_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_sgd,
};

const Op op_fused_adam = {
    .info = {"fused_adam",
             "a step of Adam: the new param, exp_avg, exp_avg_sq, max_exp_avg_sq and unscaled grad",
             5, .aten = "", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &adam_workload},
    .define = define_adam,
    PARAMS(adam_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_adam,
};

const Op op_fused_adamw = {
    .info = {"fused_adamw", "fused_adam, with weight decay that shrinks the param", 5, .aten = "",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &adam_workload},
    .define = define_adamw,
    PARAMS(adamw_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_adam,
};

tn_status tn_fused_sgd(const tn_context *context, tn_sgd_tensors *out, const tn_sgd_tensors *in,
                       tn_sgd_options options, tn_grad_scaling scaling) {
    TRY(REQUIRE(out));
    TRY(REQUIRE(in));
    const OptimizerArgs args = {in->param,
                                in->grad,
                                in->momentum_buffer,
                                .grad_scale = scaling.grad_scale,
                                .found_inf = scaling.found_inf,
                                .lr = options.lr,
                                .momentum = options.momentum,
                                .dampening = options.dampening,
                                .weight_decay = options.weight_decay,
                                .nesterov = options.nesterov,
                                .maximize = options.maximize,
                                .is_first_step = options.is_first_step};
    return dispatch(&op_fused_sgd, context,
                    (tn_tensor * *[]){&out->param, &out->momentum_buffer, &out->grad}, &args);
}

static tn_status dispatch_adam(const Op *op, const tn_context *context, tn_adam_tensors *out,
                               const tn_adam_tensors *in, const tn_tensor *step,
                               tn_adam_options options, tn_grad_scaling scaling) {
    TRY(REQUIRE(out));
    TRY(REQUIRE(in));
    const OptimizerArgs args = {in->param,
                                in->grad,
                                .exp_avg = in->exp_avg,
                                .exp_avg_sq = in->exp_avg_sq,
                                .max_exp_avg_sq = in->max_exp_avg_sq,
                                .step = step,
                                .grad_scale = scaling.grad_scale,
                                .found_inf = scaling.found_inf,
                                .lr = options.lr,
                                .beta1 = options.beta1,
                                .beta2 = options.beta2,
                                .weight_decay = options.weight_decay,
                                .eps = options.eps,
                                .maximize = options.maximize};
    tn_tensor **slots[] = {&out->param, &out->exp_avg, &out->exp_avg_sq, &out->max_exp_avg_sq,
                           &out->grad};
    return dispatch(op, context, slots, &args);
}

tn_status tn_fused_adam(const tn_context *context, tn_adam_tensors *out, const tn_adam_tensors *in,
                        const tn_tensor *step, tn_adam_options options, tn_grad_scaling scaling) {
    return dispatch_adam(&op_fused_adam, context, out, in, step, options, scaling);
}

tn_status tn_fused_adamw(const tn_context *context, tn_adam_tensors *out, const tn_adam_tensors *in,
                         const tn_tensor *step, tn_adam_options options, tn_grad_scaling scaling) {
    return dispatch_adam(&op_fused_adamw, context, out, in, step, options, scaling);
}
