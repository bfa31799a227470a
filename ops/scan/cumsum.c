/* cumsum and cumprod. */
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"
#include "ops/scan/problem.h"

#include <tenon/ops.h>

typedef struct ScanArgs {
    const tn_tensor *input;
    int64_t dim;
    tn_dtype dtype;
} ScanArgs;

static const Param scan_params[] = {
    PARAM(ScanArgs, input, TENSOR, REQUIRED),
    PARAM(ScanArgs, dim, INT, REQUIRED),
    PARAM(ScanArgs, dtype, DTYPE, "none"),
};

static tn_status run_scan(Call *call, const ScanArgs *args, bool multiplies) {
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
                 .is_last_dim = dim >= shape.rank - 1,
                 .multiplies = multiplies};
    TRY(dense_data(call, &scan.input, input, row_major(shape.rank)));
    return call_kernel(call, FAMILY_SCAN, accumulator_type(dtype, call->device, call->settings),
                       &scan);
}

static tn_status define_cumsum(Call *call, const void *arguments) {
    return run_scan(call, arguments, false);
}

static tn_status define_cumprod(Call *call, const void *arguments) {
    return run_scan(call, arguments, true);
}

const Op op_cumsum = {
    .info = {"cumsum", "running sums along dim; integers give int64", 1, .aten = "cumsum",
             AUTOCAST(NEVER, TO_FLOAT32), .rounding = TN_ROUNDS, .is_exact_on_integers = true,
             .is_exact_on_samples = true, .workload = &last_dim_workload},
    .define = define_cumsum,
    PARAMS(scan_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_along_a_dim,
};

static const tn_workload_info cumprod_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NEAR_ONE), FIXED("dim", "-1"))};

/* Few enough factors that no partial product leaves float16's range. */
static void draw_cumprod(const Sampler *s) {
    Shape shape = sample_shape(s, 0, 4, 1500 * s->scale);
    const int dim = put_dim(s, shape);
    shape.sizes[dim] = min_i64(shape.sizes[dim], 7);
    put_typed(s, "input", shape, sample_dtype(s));
    if (sample_one_in(s, 5)) put_text(s, "dtype", "float32");
}

const Op op_cumprod = {
    .info = {"cumprod", "running products along dim; integers give int64", 1, .aten = "cumprod",
             AUTOCAST(NEVER, TO_FLOAT32), .rounding = TN_ROUNDS, .is_exact_on_integers = true,
             .workload = &cumprod_workload},
    .define = define_cumprod,
    PARAMS(scan_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_cumprod,
};

tn_status tn_cumsum(const tn_context *context, tn_tensor **out, const tn_tensor *input, int64_t dim,
                    tn_dtype dtype) {
    return dispatch(&op_cumsum, context, &out, &(ScanArgs){input, dim, dtype});
}

tn_status tn_cumprod(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                     int64_t dim, tn_dtype dtype) {
    return dispatch(&op_cumprod, context, &out, &(ScanArgs){input, dim, dtype});
}
