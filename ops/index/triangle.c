/* tril and triu. */
#include "ops/index/triangle.h"

#include "dispatch/op_table.h"
#include "ops/index/problem.h"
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

typedef struct TriangleArgs {
    const tn_tensor *input;
    int64_t diagonal;
} TriangleArgs;

static const Param triangle_params[] = {
    PARAM(TriangleArgs, input, TENSOR, REQUIRED),
    PARAM(TriangleArgs, diagonal, INT, "0"),
};

static tn_status keep_triangle(Call *call, const TriangleArgs *args, bool is_upper) {
    const View *input = &args->input->view;
    if (input->shape.rank < 2)
        return FAIL(TN_ERROR_SHAPE, "expected matrices, not %s", view_text(input).chars);
    const DimOrder order = row_major(input->shape.rank);
    View output;
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&input->shape, input->dtype, order, WORKS_IN_PLACE}));
    if (view_numel(&output) == 0) return TN_OK;
    const int64_t rows = size_from_end(input, 2), columns = size_from_end(input, 1);
    Triangle triangle = {view_numel(input) / (rows * columns),
                         rows,
                         columns,
                         dtype_size(input->dtype),
                         clamp_i64(args->diagonal, -rows, columns),
                         is_upper,
                         .output = view_data(&output)};
    TRY(dense_data(call, &triangle.input, *input, order));
    return call_kernel(call, FAMILY_TRIANGLE, TN_INT64, &triangle);
}

static tn_status define_tril(Call *call, const void *arguments) {
    return keep_triangle(call, arguments, false);
}

static tn_status define_triu(Call *call, const void *arguments) {
    return keep_triangle(call, arguments, true);
}

static void draw_triangle(const Sampler *s) {
    put_input(s, 2, sample_dtype(s));
    put_text(s, "diagonal", "%d", (int)sample_int(s, -3, 3));
}

const Op op_tril = {
    .info = {"tril", "each matrix, with zeros above the diagonal", 1, .aten = "tril",
             AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES, .workload = &unary_workload},
    .define = define_tril,
    PARAMS(triangle_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_triangle,
};

const Op op_triu = {
    .info = {"triu", "each matrix, with zeros below the diagonal", 1, .aten = "triu",
             AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES, .workload = &unary_workload},
    .define = define_triu,
    PARAMS(triangle_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_triangle,
};

tn_status tn_tril(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                  int64_t diagonal) {
    return dispatch(&op_tril, context, &out, &(TriangleArgs){input, diagonal});
}

tn_status tn_triu(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                  int64_t diagonal) {
    return dispatch(&op_triu, context, &out, &(TriangleArgs){input, diagonal});
}
