#include "ops/pointwise/bitwise.h"

enum { WORD_BYTES = sizeof(int64_t) };

/* Whether `view` is like `model`, and its elements fill whole aligned words. */
static bool fills_words(const View *view, const View *model) {
    const int64_t bytes = view_numel(view) * dtype_size(view->dtype);
    return view->dtype == model->dtype && view->shape.rank > 0 &&
           same_shape(&view->shape, &model->shape) &&
           view_is_dense_in(view, row_major(view->shape.rank)) && bytes > 0 &&
           bytes % WORD_BYTES == 0 && (uintptr_t)view_data(view) % WORD_BYTES == 0;
}

static Operand as_words(const View *view) {
    return (Operand){.data = view_data(view), .dtype = TN_INT64, .strides = {WORD_BYTES}};
}

/* Kernels widen each element to 64 bits, which is slow for masks. But a bitwise function does not
 * care where elements end, so it can take them a word at a time. If `other` is NULL, each word's
 * second operand is `pattern`. */
static tn_status run_on_words(Call *call, Function function, const View *input, const View *other,
                              int64_t pattern) {
    const View *output;
    TRY(call_result_view(
        call, &output, 0,
        &(ResultSpec){&input->shape, input->dtype, row_major(input->shape.rank), NEEDS_DENSE}));
    const int64_t words = view_numel(input) * dtype_size(input->dtype) / WORD_BYTES;
    Pointwise problem;
    pointwise_init(&problem, function, 2);
    problem.constants[1].integer = pattern;
    problem.loop = (Loop){.rank = 1,
                          .operand_count = 3,
                          .count = words,
                          .sizes = {words},
                          .operands = {as_words(output), as_words(input),
                                       other ? as_words(other) : (Operand){.dtype = TN_INT64}}};
    return call_kernel(call, FAMILY_POINTWISE, TN_INT64, &problem);
}

/* A new result is aligned, whereas the caller's may not be. */
static bool suits_words(const Call *call, const View *input, const View *other) {
    const bool is_new = !call->slots[0] || !*call->slots[0];
    return is_new && fills_words(input, input) && fills_words(other, input);
}

static tn_status require_integers(tn_dtype dtype) {
    if (!is_floating(dtype)) return TN_OK;
    return FAIL(TN_ERROR_DTYPE, "expected integers, not %s", tn_dtype_name(dtype));
}

static tn_status run_bitwise(Call *call, Function function, const BinaryArgs *args) {
    Elementwise work = {function, .inputs = TENSOR_LIST(args->input, args->other)};
    TRY(promote_inputs(&work));
    TRY(require_integers(work.dtype));
    const View *input = &args->input->view, *other = &args->other->view;
    return suits_words(call, input, other) ? run_on_words(call, function, input, other, 0)
                                           : run_elementwise(call, &work);
}

tn_status define_bitwise(Call *call, const void *arguments) {
    return run_bitwise(call, call->op->function, arguments);
}

/* Runs the op's function, with 0-dim operands wrapped into the range of the promoted dtype. */
static tn_status run_promoted(Call *call, const BinaryArgs *args, tn_status check(tn_dtype)) {
    const tn_tensor *operands[] = {args->input, args->other, NULL};
    Elementwise work = {call->op->function, .inputs = operands};
    TRY(promote_inputs(&work));
    if (check) TRY(check(work.dtype));
    TRY(convert_if_scalar(call, &operands[0], work.dtype));
    TRY(convert_if_scalar(call, &operands[1], work.dtype));
    return run_elementwise(call, &work);
}

static tn_status require_shiftable(tn_dtype dtype) {
    return dtype == TN_BOOL ? FAIL(TN_ERROR_DTYPE, "bool operands cannot be shifted")
                            : require_integers(dtype);
}

tn_status define_shift(Call *call, const void *arguments) {
    return run_promoted(call, arguments, require_shiftable);
}

tn_status define_logical(Call *call, const void *arguments) {
    const BinaryArgs *args = arguments;
    if (args->input->view.dtype != TN_BOOL || args->other->view.dtype != TN_BOOL)
        return run_promoted(call, args, NULL);
    const Function logical = call->op->function;
    return run_bitwise(call,
                       logical == FUNCTION_logical_and  ? FUNCTION_bitwise_and
                       : logical == FUNCTION_logical_or ? FUNCTION_bitwise_or
                                                        : FUNCTION_bitwise_xor,
                       args);
}

static tn_status run_with_number(Call *call, Function function, const tn_tensor *input,
                                 int64_t value) {
    tn_tensor **number = call_slot(call);
    TRY(tn_number_int(number, value));
    return run_elementwise(
        call, &(Elementwise){function, TENSOR_LIST(input, *number), .dtype = input->view.dtype});
}

tn_status define_bitwise_not(Call *call, const void *arguments) {
    const tn_tensor *input = ((const UnaryArgs *)arguments)->input;
    const bool is_mask = input->view.dtype == TN_BOOL;
    TRY(require_integers(input->view.dtype));
    if (suits_words(call, &input->view, &input->view))
        return run_on_words(call, FUNCTION_bitwise_xor, &input->view, NULL,
                            is_mask ? 0x0101010101010101 : -1);
    return run_with_number(call, FUNCTION_bitwise_xor, input, is_mask ? 1 : -1);
}

tn_status define_logical_not(Call *call, const void *arguments) {
    const tn_tensor *input = ((const UnaryArgs *)arguments)->input;
    return input->view.dtype == TN_BOOL ? define_bitwise_not(call, arguments)
                                        : run_with_number(call, FUNCTION_eq, input, 0);
}

const tn_workload_info mask_workload = {&matrix_shape, ARGUMENTS(SIZED("input", "*", MASK))};

const tn_workload_info masks_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", MASK), SIZED("other", "*", MASK))};

const tn_workload_info shift_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", INDICES), FIXED("other", "3"))};

void draw_integers(const Sampler *s) {
    static const tn_dtype dtypes[] = {TN_INT64, TN_INT32, TN_INT8, TN_UINT8, TN_BOOL};
    const tn_dtype dtype = dtypes[sample_int(s, 0, COUNT_OF(dtypes) - 1)];
    const Shape shape = sample_shape(s, 0, 6, 1500 * s->scale);
    put_between(s, "input", shape, dtype, -100, 100);
    if (!has_param(s, "other")) return;
    if (sample_one_in(s, 4))
        put_text(s, "other", "%d", (int)sample_int(s, -1, 9));
    else
        put_between(s, "other", sample_broadcastable(s, shape), dtype, -2, 34);
}
