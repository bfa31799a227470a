/* The two ops of PyTorch's GradScaler. */
#include "ops/optim/step.h"

typedef struct ScalerArgs {
    const tn_tensor *input, *found_inf, *inv_scale, *scale, *growth_tracker;
    double growth_factor, backoff_factor;
    int64_t growth_interval;
} ScalerArgs;

static const Param unscale_params[] = {
    PARAM(ScalerArgs, input, TENSOR, REQUIRED),
    PARAM(ScalerArgs, found_inf, TENSOR, REQUIRED),
    PARAM(ScalerArgs, inv_scale, TENSOR, REQUIRED),
};

static const Param update_params[] = {
    PARAM(ScalerArgs, scale, TENSOR, REQUIRED),
    PARAM(ScalerArgs, growth_tracker, TENSOR, REQUIRED),
    PARAM(ScalerArgs, found_inf, TENSOR, REQUIRED),
    PARAM(ScalerArgs, growth_factor, FLOAT, "2"),
    PARAM(ScalerArgs, backoff_factor, FLOAT, "0.5"),
    PARAM(ScalerArgs, growth_interval, INT, "2000"),
};

static tn_status check_one_float(const tn_tensor *tensor, const char *name) {
    const View *view = &tensor->view;
    if (view->dtype == TN_FLOAT32 && view_numel(view) == 1) return TN_OK;
    return FAIL(view->dtype == TN_FLOAT32 ? TN_ERROR_SHAPE : TN_ERROR_DTYPE,
                "'%s' is %s, not one element of float32", name, view_text(view).chars);
}

static tn_status define_unscale(Call *call, const void *arguments) {
    const ScalerArgs *args = arguments;
    const View *found_inf = &args->found_inf->view;
    TRY(require_floating(args->input->view.dtype));
    TRY(check_one_float(args->found_inf, "found_inf"));
    TRY(check_one_float(args->inv_scale, "inv_scale"));
    Step step = {.kind = STEP_UNSCALE};
    View flag;
    TRY(bind_number(&step.inv_scale, args->inv_scale, "inv_scale"));
    TRY(bind_tensors(call, &step, (StepArgument[STEP_TENSORS]){{args->input, "input", 0}}));
    TRY(call_result(call, &flag, 1,
                    (ResultSpec){&found_inf->shape, TN_FLOAT32, row_major(found_inf->shape.rank),
                                 NEEDS_DENSE}));
    step.met_non_finite = (float *)view_data(&flag);
    step.met_before = (const float *)view_data(found_inf);
    return step.count == 0 ? call_copy(call, &flag, found_inf) : launch_step(call, &step);
}

static tn_status define_update_scale(Call *call, const void *arguments) {
    const ScalerArgs *args = arguments;
    const View *tracker = &args->growth_tracker->view;
    TRY(check_one_float(args->scale, "scale"));
    TRY(check_one_float(args->found_inf, "found_inf"));
    const bool counts = tracker->dtype == TN_INT32 || tracker->dtype == TN_INT64;
    if (!counts || view_numel(tracker) != 1)
        return FAIL(counts ? TN_ERROR_SHAPE : TN_ERROR_DTYPE,
                    "'growth_tracker' is %s, not one element of int32 or int64",
                    view_text(tracker).chars);
    Step step = {STEP_UPDATE_SCALE, .growth_factor = args->growth_factor,
                 .backoff_factor = args->backoff_factor, .growth_interval = args->growth_interval};
    const StepArgument tensors[STEP_TENSORS] = {
        [STEP_PARAM] = {args->scale, "scale", 0},
        [STEP_GRAD] = {args->found_inf, "found_inf", NO_RESULT},
        [STEP_FIRST] = {args->growth_tracker, "growth_tracker", 1}};
    TRY(bind_tensors(call, &step, tensors));
    return launch_step(call, &step);
}

static const tn_workload_info unscale_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("found_inf", "", ACCUMULATOR),
                             SIZED("inv_scale", "", ACCUMULATOR))};

static const tn_workload_info update_workload = {
    &matrix_shape, ARGUMENTS(SIZED("scale", "", ACCUMULATOR), SIZED("growth_tracker", "", INDICES),
                             SIZED("found_inf", "", ACCUMULATOR))};

static void draw_unscale(const Sampler *s) {
    put_input(s, 0, s->dtype);
    put_between(s, "found_inf", (Shape){0}, TN_FLOAT32, 0, 0);
    put_between(s, "inv_scale", (Shape){0}, TN_FLOAT32, 0.25, 2);
}

static void draw_update_scale(const Sampler *s) {
    put_between(s, "scale", (Shape){0}, TN_FLOAT32, 1, 64);
    put_between(s, "growth_tracker", (Shape){0}, TN_INT32, 0, 2);
    put_between(s, "found_inf", (Shape){0}, TN_FLOAT32, 0, 0.25);
    put_text(s, "growth_interval", "3");
}

const Op op_amp_non_finite_check_and_unscale = {
    .info = {"amp_non_finite_check_and_unscale",
             "input * inv_scale, and found_inf, which becomes 1 if any input is not finite", 2,
             .aten = "", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS_ONCE,
             .workload = &unscale_workload},
    .define = define_unscale,
    PARAMS(unscale_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_unscale,
    .keeps_dtypes = true,
};

const Op op_amp_update_scale = {
    .info = {"amp_update_scale", "a gradient scaler's next scale and growth_tracker", 2, .aten = "",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &update_workload},
    .define = define_update_scale,
    PARAMS(update_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_update_scale,
    .keeps_dtypes = true,
};

tn_status tn_amp_non_finite_check_and_unscale(const tn_context *context, tn_tensor **out,
                                              tn_tensor **found_inf_out, const tn_tensor *input,
                                              const tn_tensor *found_inf,
                                              const tn_tensor *inv_scale) {
    return dispatch(&op_amp_non_finite_check_and_unscale, context,
                    (tn_tensor * *[]){out, found_inf_out},
                    &(ScalerArgs){input, found_inf, .inv_scale = inv_scale});
}

tn_status tn_amp_update_scale(const tn_context *context, tn_tensor **scale_out,
                              tn_tensor **growth_tracker_out, const tn_tensor *scale,
                              const tn_tensor *growth_tracker, const tn_tensor *found_inf,
                              double growth_factor, double backoff_factor,
                              int64_t growth_interval) {
    const ScalerArgs args = {.found_inf = found_inf,
                             .scale = scale,
                             .growth_tracker = growth_tracker,
                             .growth_factor = growth_factor,
                             .backoff_factor = backoff_factor,
                             .growth_interval = growth_interval};
    return dispatch(&op_amp_update_scale, context, (tn_tensor * *[]){scale_out, growth_tracker_out},
                    &args);
}
