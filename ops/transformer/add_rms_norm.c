/* A residual connection and the norm that follows it. */
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/rowwise/norm.h"
#include "ops/samples.h"
#include "ops/transformer/plan.h"
#include "ops/transformer/problem.h"

#include <math.h>
#include <tenon/nn.h>
#include <tenon/transformer.h>

typedef struct AddNormArgs {
    const tn_tensor *input, *residual, *weight;
    double eps;
} AddNormArgs;

static const Param params[] = {
    PARAM(AddNormArgs, input, TENSOR, REQUIRED),
    PARAM(AddNormArgs, residual, TENSOR, REQUIRED),
    PARAM(AddNormArgs, weight, TENSOR, "none"),
    PARAM(AddNormArgs, eps, FLOAT, "1e-6"),
};

static bool suits_one_kernel(const Call *call, const AddNormArgs *args, const View *output,
                             const View *sum) {
    const View *const views[] = {&args->input->view, &args->residual->view, output, sum};
    bool suits = fuses_transformer_ops(call, sum->dtype) && view_numel(sum) > 0 &&
                 size_from_end(sum, 1) <= LONGEST_ADD_NORM && !isnan(args->eps);
    for (int i = 0; i < COUNT_OF(views); i++)
        suits = suits && view_is_dense_in(views[i], row_major(sum->shape.rank));
    return suits;
}

static tn_status add_and_normalise(Call *call, const AddNormArgs *args, const View *output,
                                   const View *sum) {
    AddNorm norm = {.residual = view_data(&args->residual->view), .sum = view_data(sum)};
    Shape row_shape;
    TRY(trailing_rows(&norm.rows, &row_shape, sum, TN_INTS(size_from_end(sum, 1))));
    TRY(take_affine(call, &norm.rows, &norm.rows.weight, args->weight, "weight", &row_shape));
    norm.rows.function = ROW_RMS_NORM;
    norm.rows.input = view_data(&args->input->view);
    norm.rows.output = view_data(output);
    norm.rows.eps = args->eps;
    return call_kernel(call, FAMILY_ADD_NORM, TN_FLOAT32, &norm);
}

static tn_status define_add_rms_norm(Call *call, const void *arguments) {
    const AddNormArgs *args = arguments;
    const View *input = &args->input->view;
    TRY(require_floating(input->dtype));
    TRY(check_alike(&args->residual->view, "'residual'", input, "'input'"));
    if (input->shape.rank == 0) return FAIL(TN_ERROR_SHAPE, "'input' has no dim to normalise");
    const ResultSpec spec = {&input->shape, input->dtype, row_major(input->shape.rank), TAKES_ANY};
    View output, result, sum;
    TRY(call_result(call, &output, 0, spec));
    TRY(call_result(call, &result, 1, spec));
    if (suits_one_kernel(call, args, &output, &result))
        return add_and_normalise(call, args, &output, &result);
    /* The norm may still fail, so the caller's own tensor gets the sum only afterwards. */
    sum = result;
    if (!is_new_result(call, 1))
        TRY(call_temporary(call, &sum, spec.shape, spec.order, spec.dtype));
    TRY(tn_add(call->context, &(tn_tensor *){AS_TENSOR(sum)}, args->input, args->residual, 1));
    TRY(tn_rms_norm(call->context, &(tn_tensor *){AS_TENSOR(output)}, AS_TENSOR(sum),
                    TN_INTS(size_from_end(input, 1)), args->weight, args->eps));
    return is_new_result(call, 1) ? TN_OK : call_copy(call, &result, &sum);
}

static void draw_add_rms_norm(const Sampler *s) {
    const Shape rows = sample_shape(s, 0, 2, 20 * s->scale), row = sample_shape(s, 1, 1, 150);
    put_floats(s, "input", joined_shape(rows, row));
    put_floats(s, "residual", joined_shape(rows, row));
    put_affine(s, row);
}

static const tn_workload_info workload = {&matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL),
                                                                   SIZED("residual", "*", NORMAL),
                                                                   SIZED("weight", "z", NORMAL))};

const Op op_add_rms_norm = {
    .info = {"add_rms_norm", "rms_norm of input + residual over the last dim, and that sum", 2,
             .aten = "", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &workload},
    .define = define_add_rms_norm,
    PARAMS(params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_add_rms_norm,
};

tn_status tn_add_rms_norm(const tn_context *context, tn_tensor **out, tn_tensor **sum,
                          const tn_tensor *input, const tn_tensor *residual,
                          const tn_tensor *weight, double eps) {
    return dispatch(&op_add_rms_norm, context, (tn_tensor * *[]){out, sum},
                    &(AddNormArgs){input, residual, weight, eps});
}
