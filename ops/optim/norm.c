/* foreach_norm. */
#include "dispatch/iterator.h"
#include "dispatch/promotion.h"
#include "ops/optim/step.h"
#include "ops/reduce/problem.h"

typedef struct NormArgs {
    const tn_tensor *input;
    double ord;
    tn_dtype dtype;
} NormArgs;

static const Param norm_params[] = {
    PARAM(NormArgs, input, TENSOR, REQUIRED),
    PARAM(NormArgs, ord, FLOAT, "2"),
    PARAM(NormArgs, dtype, DTYPE, "none"),
};

static tn_status reduce_in_chunks(Call *call, const View *input, double ord, tn_dtype dtype) {
    const Shape scalar = {0};
    View output, start = *input;
    start.shape = scalar;
    TRY(call_result(call, &output, 0, (ResultSpec){&scalar, dtype, row_major(0), NEEDS_DENSE}));
    Reduction problem = {.formula = {REDUCE_SUM, ord == 1 ? TERM_MAGNITUDE : TERM_SQUARE,
                                     .divisor = 1, .root = ord, .is_foreach = true}};
    loop_build(&problem.kept, &scalar, row_major(0), (const View *[]){&output, &start}, 2);
    loop_build(&problem.reduced, &input->shape, stride_order_of(input), &input, 1);
    return call_kernel(call, FAMILY_REDUCE, accumulator_type(dtype, call->device, call->settings),
                       &problem);
}

static tn_status define_foreach_norm(Call *call, const void *arguments) {
    const NormArgs *args = arguments;
    const View *input = &args->input->view;
    const tn_dtype dtype = args->dtype ? args->dtype : input->dtype;
    TRY(require_floating(input->dtype));
    TRY(require_floating(dtype));
    if (dtype != input->dtype && dtype_size(dtype) <= dtype_size(input->dtype))
        return FAIL(TN_ERROR_DTYPE, "%s does not hold every %s", tn_dtype_name(dtype),
                    tn_dtype_name(input->dtype));
    /* PyTorch's foreach kernel leaves the other cases to vector_norm too. */
    if (takes_norms_in_chunks(call) && (args->ord == 1 || args->ord == 2) &&
        view_numel(input) > 0 && view_is_dense_in(input, stride_order_of(input)))
        return reduce_in_chunks(call, input, args->ord, dtype);
    return tn_vector_norm(call->context, call->slots[0], args->input, args->ord, TN_NO_INTS, false,
                          args->dtype);
}

static void draw_foreach_norm(const Sampler *s) {
    put_input(s, 0, s->dtype);
    put_text(s, "ord", "%d", (int)sample_int(s, 1, 3));
    if (sample_one_in(s, 5)) put_text(s, "dtype", "float64");
}

const Op op_foreach_norm = {
    .info = {"foreach_norm", "the ord-norm of a whole tensor, as gradient clipping takes it", 1,
             .aten = "", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &unary_workload},
    .define = define_foreach_norm,
    PARAMS(norm_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_foreach_norm,
};

tn_status tn_foreach_norm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                          double ord, tn_dtype dtype) {
    return dispatch(&op_foreach_norm, context, &out, &(NormArgs){input, ord, dtype});
}
