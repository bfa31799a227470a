/* Every op in the table, on random shapes, strides, offsets and dtypes, against `exact`. */
#include "tests/draw.h"
#include "tests/error_scale.h"

typedef enum Destination { FRESH, SUPPLIED, OVER_AN_INPUT, DESTINATIONS } Destination;

/* PyTorch's kernels may round between their steps, to the dtype of the tensors. */
static bool imitates_pytorch(void) {
    return is_backend("sim") || is_backend("torch");
}

/* PyTorch multiplies by a float's 1/6 in these, also where the tensors are doubles. */
static double error_of_rounded_constant(const SampleCall *sample) {
    const char *op = sample->op->name;
    const bool takes_sixth = strstr(op, "hardsigmoid") || strcmp(op, "hardswish") == 0;
    return takes_sixth ? fabs(6 * (double)(1.0F / 6) - 1) : 0;
}

/* How far a result may lie from `exact`'s, relative to its error scale. */
static double allowed_error(const SampleCall *sample, tn_dtype dtype) {
    const tn_dtype_info *format = tn_dtype_describe(dtype);
    if (is_backend("exact") || format->kind != TN_KIND_FLOAT) return 0;
    /* The roundings of a sum add up as the square root of its length. */
    const double steps =
        32 * sqrt((double)sample->scale) * tn_dtype_describe(format->opmath)->epsilon;
    if (imitates_pytorch())
        return 4 * fmax(format->epsilon, tn_dtype_describe(sample->dtype)->epsilon) + steps +
               error_of_rounded_constant(sample);
    return has_one_result(sample->op) ? 0 : format->epsilon + steps;
}

/* PyTorch rounds a sum of exponentials to the tensors' dtype before it takes the logarithm. That
 * moves the result by up to half an epsilon, however near to zero it is. */
static double error_of_rounded_total(const SampleCall *sample) {
    const char *op = sample->op->name;
    const bool takes_log = strcmp(op, "log_softmax") == 0 || strcmp(op, "logsumexp") == 0;
    return takes_log && imitates_pytorch() ? tn_dtype_describe(sample->dtype)->epsilon / 2 : 0;
}

static bool has_param(const tn_op_info *op, const char *name) {
    const tn_param_info *param;
    for (int i = 0; (param = tn_op_param(op, i)); i++)
        if (strcmp(param->name, name) == 0) return true;
    return false;
}

/* PyTorch's sorts put ties in orders of their own, which the suite `recorded` checks. */
static bool may_break_ties(const SampleCall *sample, int result) {
    const tn_op_info *op = sample->op;
    const bool sorts = strstr(op->name, "sort") || has_param(op, "k");
    return imitates_pytorch() && op->rounding == TN_SELECTS_INDEX && sorts &&
           result == op->result_count - 1;
}

static void check_close(const SampleCall *sample, const char *what, const tn_tensor *found,
                        const tn_tensor *truth, const double *scales) {
    if (tn_tensor_dtype(found) != tn_tensor_dtype(truth) ||
        !same_ints(tn_tensor_shape(found), tn_tensor_shape(truth)))
        ck_abort_msg("%s: %s has another dtype or shape", describe_sample(sample), what);
    if (!truth) return;
    const int64_t count = tn_tensor_numel(truth);
    const double *values = values_of(found), *truths = values_of(truth);
    const double allowed = allowed_error(sample, tn_tensor_dtype(truth));
    for (int64_t i = 0; i < count; i++)
        if (values[i] != truths[i] && !(isnan(values[i]) && isnan(truths[i])) &&
            !(fabs(values[i] - truths[i]) <= allowed * scales[i] + error_of_rounded_total(sample)))
            ck_abort_msg("%s: element %ld of %s is %.17g, not %.17g; its error scale is %g",
                         describe_sample(sample), i, what, values[i], truths[i], scales[i]);
}

static tn_tensor *view_of(const tn_tensor *memory, int64_t offset, tn_ints shape,
                          const int64_t *strides) {
    tn_tensor **view = slot();
    char *data =
        (char *)tn_tensor_data(memory) + offset * tn_dtype_describe(tn_tensor_dtype(memory))->size;
    OK(tn_wrap(view, data, shape, (tn_ints){strides, shape.count}, tn_tensor_dtype(memory), device,
               NULL, NULL));
    return *view;
}

/* Moves the input to memory that it shares with a new tensor like `model`: element for element, or
 * anyhow. Returns that tensor. */
static tn_tensor *overlap(SampleArgument *input, const tn_tensor *model) {
    const tn_ints own = tn_tensor_shape(input->tensor), other = tn_tensor_shape(model);
    int64_t own_strides[MAX_RANK], other_strides[MAX_RANK];
    const int64_t own_span = draw_strides(own_strides, own), shift = draw_between(0, 2),
                  span = own_span + draw_strides(other_strides, other) + shift;
    const tn_tensor *memory = guarded(TN_INTS(span), tn_tensor_dtype(model), DENSE);
    tn_tensor *moved = view_of(memory, 0, own, own_strides);
    OK(tn_copy(NULL, moved, input->tensor));
    input->tensor = moved;
    return same_ints(own, other) && one_in(2) ? moved
                                              : view_of(memory, shift, other, other_strides);
}

/* NULL if it has none of that dtype which it only reads. */
static SampleArgument *draw_input(SampleCall *sample, const tn_call *call, tn_dtype dtype) {
    for (int64_t first = draw_between(0, MOST_ARGUMENTS), i = first; i < first + sample->count;
         i++) {
        SampleArgument *argument = &sample->arguments[i % sample->count];
        if (tn_tensor_dtype(argument->tensor) == dtype && !tn_call_updates(call, argument->name))
            return argument;
    }
    return NULL;
}

/* Returns the input that a result will overwrite, if any. */
static const SampleArgument *supply_results(tn_tensor **results, Destination destination,
                                            SampleCall *sample, const tn_call *call,
                                            tn_tensor *const *truths) {
    SampleArgument *overwritten = NULL;
    for (int i = 0; destination != FRESH && i < TN_MAX_RESULTS; i++) {
        if (!truths[i]) continue;
        const tn_dtype dtype = tn_tensor_dtype(truths[i]);
        SampleArgument *input = destination == OVER_AN_INPUT && !overwritten && !one_in(4)
                                    ? draw_input(sample, call, dtype)
                                    : NULL;
        results[i] = tn_tensor_retain(input ? overlap(input, truths[i])
                                            : draw_layout(tn_tensor_shape(truths[i]), dtype));
        if (input) overwritten = input;
    }
    return overwritten;
}

/* Returns whether the call was a valid one. */
static bool check_call(SampleCall *sample, Destination destination) {
    const SampleCall reference = copy_sample(sample, tn_exact());
    tn_tensor *truths[TN_MAX_RESULTS] = {NULL}, *results[TN_MAX_RESULTS] = {NULL};
    tn_call *referee = make_call(&reference, tn_exact());
    const tn_status verdict = tn_call_run(NULL, truths, referee);
    const ErrorScales scales = verdict == TN_OK ? error_scales(sample) : (ErrorScales){0};
    const SampleArgument *overwritten =
        supply_results(results, destination, sample, referee, truths);

    tn_call *call = make_call(sample, device);
    const tn_status status = tn_call_run(context, results, call);
    if (status != verdict)
        ck_abort_msg("%s: status %d, not %d: %s", describe_sample(sample), status, verdict,
                     tn_last_error());
    for (int i = 0; verdict == TN_OK && i < TN_MAX_RESULTS; i++) {
        const tn_tensor *result = *slot() = results[i], *truth = *slot() = truths[i];
        if (!may_break_ties(sample, i))
            check_close(sample, "a result", result, truth, scales.results[i]);
    }
    for (int i = 0; i < sample->count; i++) {
        const SampleArgument *argument = &sample->arguments[i];
        if (verdict == TN_OK && tn_call_updates(call, argument->name))
            check_close(sample, argument->name, argument->tensor, reference.arguments[i].tensor,
                        scales.updated[i]);
        else if (argument->tensor && argument != overwritten &&
                 !same_bits(argument->tensor, reference.arguments[i].tensor))
            ck_abort_msg("%s: %s was changed", describe_sample(sample), argument->name);
    }
    tn_call_release(call);
    tn_call_release(referee);
    return status == TN_OK;
}

START_TEST(every_op_agrees_with_exact_and_writes_only_its_results) {
    const int draws = draws_per_op(24);
    int valid = 0;
    /* cuDNN's recurrent layers round their states to TF32, and have a coarse tanh. */
    if (has_param(tn_op_at(_i), "hx")) OK(tn_context_set(context, "cudnn", "false"));
    for (int draw = 0; draw < draws; draw++) {
        SampleCall sample = draw_call(tn_op_at(_i), (uint64_t)_i << 32 | (uint64_t)draw);
        valid += check_call(&sample, (Destination)(draw % DESTINATIONS));
        release_kept();
    }
    ck_assert_msg(2 * valid >= draws, "only %d calls of %s were valid", valid, tn_op_at(_i)->name);
}
END_TEST

START_TEST(running_statistics_may_overlap_the_inputs_but_not_each_other) {
    tn_tensor *x = tensor_of(TN_INTS(2, 2), TN_FLOAT32, (double[]){1, 10, 3, 14}), **row = slot(),
              **y = slot();
    tn_tensor *weight_and_var = VECTOR(TN_FLOAT32, 4, 6);
    OK(tn_select(row, x, 0, 1));
    OK(tn_batch_norm(context, y, x, *row, weight_and_var, weight_and_var, NULL, true, 1, 0));
    HOLDS(*y, -4, -6, 4, 6);
    HOLDS(x, 1, 10, 2, 12);
    HOLDS(weight_and_var, 2, 8);
    FAILS(tn_batch_norm(context, y, x, *row, *row, NULL, NULL, true, 1, 0), TN_ERROR_ARGUMENT,
          "share memory");
    tn_tensor **left = slot(), **right = slot();
    OK(tn_select(left, x, 1, 0));
    OK(tn_select(right, x, 1, 1));
    OK(tn_batch_norm(context, y, x, *left, *right, NULL, NULL, true, 1, 0));
    HOLDS(x, 1.5, 0.5, 11, 2);
}
END_TEST

void add_properties_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_op_agrees_with_exact_and_writes_only_its_results, 0,
                        op_count());
    tcase_add_test(tests, running_statistics_may_overlap_the_inputs_but_not_each_other);
}
