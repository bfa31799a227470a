#include "dispatch/iterator.h"
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/histogram/problem.h"
#include "ops/pointwise/elementwise.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"
#include "ops/sort/slices.h"

#include <inttypes.h>
#include <math.h>
#include <tenon/ops.h>
#include <tenon/sort.h>

typedef struct HistcArgs {
    const tn_tensor *input;
    int64_t bins;
    double min, max;
} HistcArgs;

static const Param histc_params[] = {
    PARAM(HistcArgs, input, TENSOR, REQUIRED),
    PARAM(HistcArgs, bins, INT, "100"),
    PARAM(HistcArgs, min, FLOAT, "0"),
    PARAM(HistcArgs, max, FLOAT, "0"),
};

static tn_status measure_range(Call *call, Histogram *histogram, const tn_tensor *input) {
    tn_tensor **extreme = call_slot(call);
    TRY(tn_amin(call->context, extreme, input, TN_NO_INTS, false));
    TRY(tn_to_host(call->context, &histogram->low, sizeof(double), *extreme, TN_FLOAT64));
    TRY(tn_amax(call->context, extreme, input, TN_NO_INTS, false));
    return tn_to_host(call->context, &histogram->high, sizeof(double), *extreme, TN_FLOAT64);
}

static double as_value(tn_dtype dtype, double x) {
    return is_floating(dtype) ? rounded_to(value_type(dtype), x) : trunc(x);
}

/* One further in a direction, or else the next number that there is. */
static double beyond(tn_dtype dtype, double x, float direction) {
    const double moved = as_value(dtype, x + copysign(1, (double)direction));
    if (moved != x) return moved;
    return value_type(dtype) == TN_FLOAT32 ? (double)nextafterf((float)x, direction)
                                           : nextafter(x, (double)direction);
}

static tn_status settle_range(Call *call, Histogram *histogram, const HistcArgs *args) {
    const tn_dtype dtype = histogram->dtype;
    histogram->low = as_value(dtype, args->min);
    histogram->high = as_value(dtype, args->max);
    if (histogram->low == histogram->high && histogram->count > 0)
        TRY(measure_range(call, histogram, args->input));
    if (histogram->low == histogram->high) {
        histogram->low = beyond(dtype, histogram->low, -INFINITY);
        histogram->high = beyond(dtype, histogram->high, INFINITY);
    }
    const double low = histogram->low, high = histogram->high;
    if (!isfinite(low) || !isfinite(high) || low > high)
        return FAIL(TN_ERROR_ARGUMENT, "[%g, %g] is not a finite range", low, high);
    if (!is_floating(dtype) &&
        (fmax(-low, high) >= 0x1p53 || (high - low) * histogram->bins >= 0x1p63))
        return FAIL(TN_ERROR_ARGUMENT, "[%g, %g] is too wide for %d bins of integers", low, high,
                    histogram->bins);
    return TN_OK;
}

static tn_status define_histc(Call *call, const void *arguments) {
    const HistcArgs *args = arguments;
    const View *input = &args->input->view;
    TRY(require_numbers(input));
    if (args->bins < 1 || args->bins > 1 << 30)
        return FAIL(TN_ERROR_ARGUMENT, "'bins' is %" PRId64 ", not from 1 to 2^30", args->bins);
    Histogram histogram = {view_numel(input), (int)args->bins, .dtype = input->dtype};
    View output;
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&SHAPE(args->bins), input->dtype, row_major(1), NEEDS_DENSE}));
    TRY(settle_range(call, &histogram, args));
    if (histogram.count == 0) return launch_fill(call, &output, 0);
    TRY(dense_data(call, &histogram.input, *input, stride_order_of(input)));
    histogram.output = view_data(&output);
    return call_kernel(call, FAMILY_HISTOGRAM, value_type(input->dtype), &histogram);
}

static const tn_workload_info histc_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), FIXED("bins", "64"), FIXED("min", "-4"),
                             FIXED("max", "4"))};

static void draw_histc(const Sampler *s) {
    put_input(s, 0, sample_dtype(s));
    put_text(s, "bins", "%d", (int)sample_int(s, 1, 40));
    if (sample_one_in(s, 3)) return;
    put_halves(s, "min", -5, 0);
    put_halves(s, "max", 0, 5);
}

const Op op_histc = {
    .info = {"histc", "the number of elements in each of equal bins", 1, .aten = "histc",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .is_exact_on_integers = true,
             .is_exact_on_samples = true, .workload = &histc_workload},
    .define = define_histc,
    PARAMS(histc_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_histc,
};

tn_status tn_histc(const tn_context *context, tn_tensor **out, const tn_tensor *input, int64_t bins,
                   double min, double max) {
    return dispatch(&op_histc, context, &out, &(HistcArgs){input, bins, min, max});
}
