#include "dispatch/op_table.h"
#include "ops/pointwise/elementwise.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"
#include "ops/sequence/problem.h"

#include <inttypes.h>
#include <math.h>
#include <tenon/ops.h>

typedef struct LinspaceArgs {
    double start, end;
    int64_t steps;
    tn_dtype dtype;
    tn_device device;
} LinspaceArgs;

static const Param linspace_params[] = {
    PARAM(LinspaceArgs, start, FLOAT, REQUIRED), PARAM(LinspaceArgs, end, FLOAT, REQUIRED),
    PARAM(LinspaceArgs, steps, INT, REQUIRED),   PARAM(LinspaceArgs, dtype, DTYPE, "float32"),
    PARAM(LinspaceArgs, device, DEVICE, "cpu"),
};

static tn_status convert_end(double *converted, double x, tn_dtype dtype) {
    const tn_dtype_info *info = tn_dtype_describe(dtype);
    const bool fits = x >= info->lowest && x <= info->highest;
    if (!fits && (isfinite(x) || !is_floating(dtype)))
        return FAIL(TN_ERROR_ARGUMENT, "%g is beyond the range of %s", x, info->name);
    *converted = is_floating(dtype) ? rounded_to(dtype, x) : trunc(x);
    return TN_OK;
}

static tn_status define_linspace(Call *call, const void *arguments) {
    const LinspaceArgs *args = arguments;
    Linspace line = {.count = args->steps, .dtype = args->dtype ? args->dtype : TN_FLOAT32};
    if (line.count < 0)
        return FAIL(TN_ERROR_ARGUMENT, "'steps' is %" PRId64 ", not zero or more", line.count);
    if (line.dtype == TN_BOOL) return FAIL(TN_ERROR_DTYPE, "bool has no steps between its values");
    if (line.count > 0) TRY(convert_end(&line.start, args->start, line.dtype));
    if (line.count > 1) TRY(convert_end(&line.end, args->end, line.dtype));
    Shape shape;
    View output;
    TRY(shape_from_ints(&shape, TN_INTS(line.count)));
    TRY(call_result(call, &output, 0, (ResultSpec){&shape, line.dtype, row_major(1), NEEDS_DENSE}));
    if (line.count <= 1) return launch_fill(call, &output, line.start);
    line.output = view_data(&output);
    return call_kernel(call, FAMILY_LINSPACE, TN_FLOAT64, &line);
}

static const tn_workload_info linspace_workload = {
    &vector_shape, ARGUMENTS(SIZED("steps", "a", SIZES), FIXED("start", "1"), FIXED("end", "2"))};

/* The intervals number a power of two, so that a step is exact. */
static void draw_linspace(const Sampler *s) {
    put_text(s, "dtype", "%s", tn_dtype_name(sample_dtype(s)));
    put_halves(s, "start", 0, 40);
    put_halves(s, "end", 0, 40);
    put_text(s, "steps", "%d", (1 << sample_int(s, 0, 9)) / 2 + 1);
}

const Op op_linspace = {
    .info = {"linspace", "evenly spaced numbers from start to end, both included", 1,
             .aten = "linspace", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .is_exact_on_samples = true, .workload = &linspace_workload},
    .define = define_linspace,
    PARAMS(linspace_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_linspace,
};

tn_status tn_linspace(const tn_context *context, tn_tensor **out, double start, double end,
                      int64_t steps, tn_dtype dtype, tn_device device) {
    return dispatch(&op_linspace, context, &out, &(LinspaceArgs){start, end, steps, dtype, device});
}
