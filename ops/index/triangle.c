/* tril. */
#include "ops/index/triangle.h"

#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <tenon/ops.h>

tn_status lower_triangle(Call *call, tn_tensor **mask, int64_t rows, int64_t columns,
                         int64_t diagonal) {
    tn_tensor **last_columns = call_slot(call), **column_numbers = call_slot(call),
              **below = call_slot(call);
    diagonal = clamp_i64(diagonal, -rows, columns);
    TRY(tn_arange(call->context, last_columns, (double)diagonal, (double)(diagonal + rows), 1,
                  TN_INT64, call->device));
    TRY(tn_arange(call->context, column_numbers, 0, (double)columns, 1, TN_INT64, call->device));
    View down = (*last_columns)->view;
    view_insert_dim(&down, 1);
    TRY(tn_le(call->context, below, *column_numbers, AS_TENSOR(down)));
    *mask = *below;
    return TN_OK;
}

typedef struct TrilArgs {
    const tn_tensor *input;
    int64_t diagonal;
} TrilArgs;

static const Param tril_params[] = {
    PARAM(TrilArgs, input, TENSOR, REQUIRED),
    PARAM(TrilArgs, diagonal, INT, "0"),
};

static tn_status define_tril(Call *call, const void *arguments) {
    const TrilArgs *args = arguments;
    const View *input = &args->input->view;
    if (input->shape.rank < 2)
        return FAIL(TN_ERROR_SHAPE, "expected matrices, not %s", view_text(input).chars);
    View output;
    tn_tensor *mask;
    TRY(call_result(
        call, &output, 0,
        (ResultSpec){&input->shape, input->dtype, row_major(input->shape.rank), TAKES_ANY}));
    if (view_numel(&output) == 0) return TN_OK;
    TRY(lower_triangle(call, &mask, size_from_end(input, 2), size_from_end(input, 1),
                       args->diagonal));
    Pointwise or_zero = {.function = FUNCTION_where};
    return launch_pointwise(call, &or_zero, value_type(input->dtype), &output,
                            (const View *[]){&mask->view, input, NULL}, 3);
}

static void draw_tril(const Sampler *s) {
    put_input(s, 2, sample_dtype(s));
    put_text(s, "diagonal", "%d", (int)sample_int(s, -3, 3));
}

const Op op_tril = {
    .info = {"tril", "each matrix, with zeros above the diagonal", 1, .aten = "tril",
             AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES, .workload = &unary_workload},
    .define = define_tril,
    PARAMS(tril_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_tril,
};

tn_status tn_tril(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                  int64_t diagonal) {
    return dispatch(&op_tril, context, &out, &(TrilArgs){input, diagonal});
}
