#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"
#include "ops/scan/problem.h"

#include <tenon/ops.h>

typedef struct CumsumArgs {
    const tn_tensor *input;
    int64_t dim;
    tn_dtype dtype;
} CumsumArgs;

static const Param cumsum_params[] = {
    PARAM(CumsumArgs, input, TENSOR, REQUIRED),
    PARAM(CumsumArgs, dim, INT, REQUIRED),
    PARAM(CumsumArgs, dtype, DTYPE, "none"),
};

static tn_status define_cumsum(Call *call, const void *arguments) {
    const CumsumArgs *args = arguments;
    View input = args->input->view, output;
    const Shape shape = input.shape;
    const tn_dtype dtype = args->dtype                ? args->dtype
                           : is_floating(input.dtype) ? input.dtype
                                                      : TN_INT64;
    int dim;
    TRY(wrap_dim(&dim, args->dim, &shape));
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&shape, dtype, row_major(shape.rank), WORKS_IN_PLACE}));
    if (view_numel(&output) == 0) return TN_OK;

    TRY(ensure_readable_as(call, &input, dtype));
    Scan scan = {shape_span(&shape, 0, dim),
                 shape.rank ? shape.sizes[dim] : 1,
                 shape_span(&shape, dim + 1, shape.rank),
                 input.dtype,
                 dtype,
                 .output = view_data(&output),
                 .is_last_dim = dim >= shape.rank - 1};
    TRY(dense_data(call, &scan.input, input, row_major(shape.rank)));
    return call_kernel(call, FAMILY_SCAN, accumulator_type(dtype, call->device, call->settings),
                       &scan);
}

const Op op_cumsum = {
    .info = {"cumsum", "running sums along dim; integers give int64", 1, .aten = "cumsum",
             AUTOCAST(NEVER, TO_FLOAT32), .rounding = TN_ROUNDS, .is_exact_on_integers = true,
             .is_exact_on_samples = true, .workload = &last_dim_workload},
    .define = define_cumsum,
    PARAMS(cumsum_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_along_a_dim,
};

tn_status tn_cumsum(const tn_context *context, tn_tensor **out, const tn_tensor *input, int64_t dim,
                    tn_dtype dtype) {
    return dispatch(&op_cumsum, context, &out, &(CumsumArgs){input, dim, dtype});
}
