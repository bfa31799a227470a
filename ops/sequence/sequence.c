/* full, arange, uniform and normal. */
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/pointwise/elementwise.h"
#include "ops/samples.h"
#include "ops/sequence/problem.h"
#include "runtime/rounding.h"

#include <tenon/ops.h>

static tn_status give_output(Call *call, View *output, tn_ints size, tn_dtype dtype,
                             Tolerance tolerance) {
    Shape shape;
    TRY(shape_from_ints(&shape, size));
    return call_result(call, output, 0,
                       (ResultSpec){&shape, dtype, row_major(shape.rank), tolerance});
}

static tn_status run_sequence(Call *call, Sequence sequence, tn_ints size) {
    View output;
    TRY(give_output(call, &output, size, sequence.dtype, NEEDS_DENSE));
    sequence.count = view_numel(&output);
    sequence.output = view_data(&output);
    return sequence.count == 0 ? TN_OK : call_kernel(call, FAMILY_SEQUENCE, TN_FLOAT64, &sequence);
}

typedef struct FullArgs {
    tn_ints size;
    const tn_tensor *fill_value;
    tn_dtype dtype;
    tn_device device;
} FullArgs;

static const Param full_params[] = {
    PARAM(FullArgs, size, INTS, REQUIRED),
    PARAM(FullArgs, fill_value, OPERAND, REQUIRED),
    PARAM(FullArgs, dtype, DTYPE, "none"),
    PARAM(FullArgs, device, DEVICE, "cpu"),
};

static tn_status fill_with(const Call *call, const View *output, const View *value) {
    Pointwise fill;
    pointwise_init(&fill, FUNCTION_convert, 1);
    fill.constants[0] = read_scalar(value);
    return launch_pointwise(call, &fill, value_type(value->dtype), output, (const View *[]){NULL},
                            1);
}

static tn_status define_full(Call *call, const void *arguments) {
    const FullArgs *args = arguments;
    const View *value = &args->fill_value->view;
    if (!is_host_scalar(value))
        return FAIL(TN_ERROR_ARGUMENT, "'fill_value' is %s, not a number", view_text(value).chars);
    TRY(require_arithmetic(value->dtype, "fill_value"));
    tn_dtype dtype = args->dtype;
    View output, element;
    if (!dtype) TRY(result_type(&dtype, &value, 1));
    TRY(check_fits(value, dtype));
    TRY(give_output(call, &output, args->size, dtype, TAKES_STRIDES));
    if (!is_storage_only(dtype)) return fill_with(call, &output, value);
    TRY(call_temporary(call, &element, &value->shape, row_major(0), value->dtype));
    TRY(fill_with(call, &element, value));
    return launch_convert(call, &output, &element);
}

static void put_size_and_dtype(const Sampler *s) {
    const Shape shape = sample_shape(s, 0, 4, 1500 * s->scale);
    put_text(s, "dtype", "%s", tn_dtype_name(sample_dtype(s)));
    put_list(s, "size", shape.sizes, shape.rank);
}

static const tn_workload_info full_workload = {
    &matrix_shape, ARGUMENTS(SIZED("size", "*", SIZES), FIXED("fill_value", "1"))};

static void draw_full(const Sampler *s) {
    put_size_and_dtype(s);
    put_text(s, "fill_value", "%d", (int)sample_int(s, 0, 99));
}

const Op op_full = {
    .info = {"full", "fill_value everywhere", 1, .aten = "full", AUTOCAST(NEVER, NEVER),
             .rounding = TN_MOVES_VALUES, .workload = &full_workload},
    .define = define_full,
    PARAMS(full_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_full,
    .takes_storage_only = true,
};

tn_status tn_full(const tn_context *context, tn_tensor **out, tn_ints size, double fill_value,
                  tn_dtype dtype, tn_device device) {
    tn_tensor *value;
    TRY(tn_number_float(&value, fill_value));
    const tn_status status =
        dispatch(&op_full, context, &out, &(FullArgs){size, value, dtype, device});
    tn_tensor_release(value);
    return status;
}

typedef struct ArangeArgs {
    double start, end, step;
    tn_dtype dtype;
    tn_device device;
} ArangeArgs;

static const Param arange_params[] = {
    PARAM(ArangeArgs, start, FLOAT, "0"),     PARAM(ArangeArgs, end, FLOAT, REQUIRED),
    PARAM(ArangeArgs, step, FLOAT, "1"),      PARAM(ArangeArgs, dtype, DTYPE, "none"),
    PARAM(ArangeArgs, device, DEVICE, "cpu"),
};

static bool is_whole(double x) {
    return x == trunc(x) && fabs(x) <= 0x1p53;
}

static tn_status define_arange(Call *call, const void *arguments) {
    const ArangeArgs *args = arguments;
    const double steps = (args->end - args->start) / args->step;
    if (!isfinite(steps) || !isfinite(args->step) || steps < 0)
        return FAIL(TN_ERROR_ARGUMENT, "steps of %g do not lead from %g to %g", args->step,
                    args->start, args->end);
    const bool whole = is_whole(args->start) && is_whole(args->end) && is_whole(args->step);
    const tn_dtype dtype = args->dtype ? args->dtype : whole ? TN_INT64 : TN_FLOAT32;
    if (dtype == TN_BOOL || (!is_floating(dtype) && !whole))
        return FAIL(TN_ERROR_DTYPE, "%s cannot count from %.15g to %.15g in steps of %.15g",
                    tn_dtype_name(dtype), args->start, args->end, args->step);
    return run_sequence(call, (Sequence){SERIES_COUNTING, args->start, args->step, .dtype = dtype},
                        TN_INTS(truncate_to_int64(ceil(steps))));
}

static const tn_workload_info arange_workload = {&vector_shape,
                                                 ARGUMENTS(SIZED("end", "a", SIZES))};

static void draw_arange(const Sampler *s) {
    put_text(s, "dtype", "%s", tn_dtype_name(sample_dtype(s)));
    put_text(s, "end", "%d", (int)sample_int(s, 0, 120));
    put_halves(s, "step", 1, 4);
}

const Op op_arange = {
    .info = {"arange", "start, start + step, ... before end; whole numbers give int64", 1,
             .aten = "arange", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .is_exact_on_integers = true, .is_exact_on_samples = true,
             .workload = &arange_workload},
    .define = define_arange,
    PARAMS(arange_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_arange,
};

tn_status tn_arange(const tn_context *context, tn_tensor **out, double start, double end,
                    double step, tn_dtype dtype, tn_device device) {
    return dispatch(&op_arange, context, &out, &(ArangeArgs){start, end, step, dtype, device});
}

typedef struct RandomArgs {
    tn_ints size;
    int64_t seed;
    tn_dtype dtype;
    tn_device device;
    double low, high, mean, std;
} RandomArgs;

static const Param uniform_params[] = {
    PARAM(RandomArgs, size, INTS, REQUIRED),    PARAM(RandomArgs, low, FLOAT, "0"),
    PARAM(RandomArgs, high, FLOAT, "1"),        PARAM(RandomArgs, seed, INT, REQUIRED),
    PARAM(RandomArgs, dtype, DTYPE, "float32"), PARAM(RandomArgs, device, DEVICE, "cpu"),
};

static const Param normal_params[] = {
    PARAM(RandomArgs, size, INTS, REQUIRED),    PARAM(RandomArgs, mean, FLOAT, "0"),
    PARAM(RandomArgs, std, FLOAT, "1"),         PARAM(RandomArgs, seed, INT, REQUIRED),
    PARAM(RandomArgs, dtype, DTYPE, "float32"), PARAM(RandomArgs, device, DEVICE, "cpu"),
};

static tn_status run_random(Call *call, const RandomArgs *args, Series series, double offset,
                            double scale) {
    const tn_dtype dtype = args->dtype ? args->dtype : TN_FLOAT32;
    TRY(require_floating(dtype));
    return run_sequence(call,
                        (Sequence){series, offset, scale, (uint64_t)args->seed,
                                   rounded_to(dtype, args->high), .dtype = dtype},
                        args->size);
}

static tn_status define_uniform(Call *call, const void *arguments) {
    const RandomArgs *args = arguments;
    if (!isfinite(args->high - args->low) || args->high < args->low)
        return FAIL(TN_ERROR_ARGUMENT, "[%g, %g) is not a finite range", args->low, args->high);
    return run_random(call, args, SERIES_UNIFORM, args->low, args->high - args->low);
}

static tn_status define_normal(Call *call, const void *arguments) {
    const RandomArgs *args = arguments;
    if (!(args->std >= 0)) return FAIL(TN_ERROR_ARGUMENT, "std is %g, not zero or more", args->std);
    return run_random(call, args, SERIES_NORMAL, args->mean, args->std);
}

static const tn_workload_info random_workload = {
    &matrix_shape, ARGUMENTS(SIZED("size", "*", SIZES), FIXED("seed", "0"))};

static void draw_random(const Sampler *s) {
    put_size_and_dtype(s);
    put_text(s, "seed", "%d", (int)sample_int(s, -99, 99));
}

/* ATen's ops of these names draw other numbers. */
const Op op_uniform = {
    .info = {"uniform", "seeded random numbers in [low, high)", 1, .aten = "",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .is_exact_on_samples = true,
             .workload = &random_workload},
    .define = define_uniform,
    PARAMS(uniform_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_random,
};

const Op op_normal = {
    .info = {"normal", "seeded, normally distributed numbers", 1, .aten = "",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &random_workload},
    .define = define_normal,
    PARAMS(normal_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_random,
};

tn_status tn_uniform(const tn_context *context, tn_tensor **out, tn_ints size, double low,
                     double high, int64_t seed, tn_dtype dtype, tn_device device) {
    return dispatch(&op_uniform, context, &out,
                    &(RandomArgs){size, seed, dtype, device, .low = low, .high = high});
}

tn_status tn_normal(const tn_context *context, tn_tensor **out, tn_ints size, double mean,
                    double std, int64_t seed, tn_dtype dtype, tn_device device) {
    return dispatch(&op_normal, context, &out,
                    &(RandomArgs){size, seed, dtype, device, .mean = mean, .std = std});
}
