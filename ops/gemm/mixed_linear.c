/* Linear layers whose weight is narrower than their input: 16 bits under float32, or int8. */
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/gemm/matmul.h"
#include "ops/gemm/mixed_plan.h"
#include "ops/pointwise/launch.h"

#include <tenon/ops.h>
#include <tenon/transformer.h>

typedef struct MixedLinearArgs {
    const tn_tensor *input, *weight, *scales, *bias;
} MixedLinearArgs;

static const Param mixed_linear_params[] = {
    PARAM(MixedLinearArgs, input, TENSOR, REQUIRED),
    PARAM(MixedLinearArgs, weight, TENSOR, REQUIRED),
    PARAM(MixedLinearArgs, scales, TENSOR, "none"),
    PARAM(MixedLinearArgs, bias, TENSOR, "none"),
};

/* `other_dtype` is permitted beside the input's. */
static tn_status check_per_output(const MixedLinearArgs *args, const tn_tensor *tensor,
                                  const char *name, tn_dtype other_dtype) {
    if (!tensor) return TN_OK;
    const View *view = &tensor->view, *weight = &args->weight->view;
    if (view->shape.rank != 1 || view_numel(view) != weight->shape.sizes[0])
        return FAIL(TN_ERROR_SHAPE, "'%s' is %s, not a value for each row of %s", name,
                    view_text(view).chars, view_text(weight).chars);
    if (view->dtype == args->input->view.dtype || view->dtype == other_dtype) return TN_OK;
    return FAIL(TN_ERROR_DTYPE, "'%s' is %s, which does not go with a %s input", name,
                tn_dtype_name(view->dtype), tn_dtype_name(args->input->view.dtype));
}

static tn_status check_operands(const MixedLinearArgs *args) {
    const View *input = &args->input->view, *weight = &args->weight->view;
    TRY(require_floating(input->dtype));
    const bool is_narrower =
        is_floating(weight->dtype) && dtype_size(weight->dtype) < dtype_size(input->dtype);
    if (!is_narrower && weight->dtype != input->dtype && weight->dtype != TN_INT8)
        return FAIL(TN_ERROR_DTYPE,
                    "a %s input needs a weight of that dtype, a narrower one or "
                    "int8, not %s",
                    tn_dtype_name(input->dtype), tn_dtype_name(weight->dtype));
    if (input->shape.rank == 0 || weight->shape.rank != 2 ||
        size_from_end(input, 1) != size_from_end(weight, 1))
        return FAIL(TN_ERROR_SHAPE,
                    "expected an input [..., in] and a weight [out, in], not %s and %s",
                    view_text(input).chars, view_text(weight).chars);
    TRY(check_per_output(args, args->scales, "scales", value_type(input->dtype)));
    return check_per_output(args, args->bias, "bias", TN_NO_DTYPE);
}

/* The sums stay wide until they are scaled, since those of int8 weights would overflow float16. */
static tn_status multiply_unscaled(Call *call, View *sums, const Shape *shape, Matmul matmul) {
    const tn_dtype dtype = unscaled_sums_dtype(call, matmul.a.dtype);
    TRY(call_temporary(call, sums, shape, row_major(shape->rank), dtype));
    if (dtype != matmul.a.dtype && !multiplies_mixed_dtypes(call))
        return multiply_into_float32(call, &(tn_tensor *){AS_TENSOR(*sums)}, &matmul.a, &matmul.b);
    matmul.into = sums;
    return run_matmul(call, matmul);
}

static tn_status define_mixed_linear(Call *call, const void *arguments) {
    const MixedLinearArgs *args = arguments;
    TRY(check_operands(args));
    Matmul matmul = {args->input->view, args->weight->view, .alpha = 1, .is_mixed = true};
    matmul.streams_b = streams_narrow_weight(call, &matmul.a, matmul.b.dtype);
    if (!matmul.streams_b && !multiplies_mixed_dtypes(call))
        TRY(ensure_dtype(call, &matmul.b, matmul.a.dtype));
    view_transpose(&matmul.b, 0, 1);
    if (!args->scales || matmul.streams_b) {
        matmul.scales = args->scales;
        matmul.addend = args->bias;
        matmul.beta = 1;
        return run_matmul(call, matmul);
    }

    Shape shape = matmul.a.shape;
    shape.sizes[shape.rank - 1] = size_from_end(&matmul.b, 1);
    View output, sums;
    TRY(shape_check(&shape));
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&shape, matmul.a.dtype, row_major(shape.rank), TAKES_STRIDES}));
    TRY(multiply_unscaled(call, &sums, &shape, matmul));
    Pointwise scaling;
    pointwise_init(&scaling, FUNCTION_two_products, 4);
    scaling.scalars[0] = scaling.constants[3] = scalar_of_double(1);
    const View *bias = args->bias ? &args->bias->view : NULL;
    return launch_pointwise(call, &scaling, sums.dtype, &output,
                            (const View *[]){&sums, &args->scales->view, bias, NULL}, 4);
}

static tn_cost mixed_linear_cost(const FinishedCall *call) {
    return gemm_cost(call, ((const MixedLinearArgs *)call->arguments)->input);
}

static void draw_mixed_linear(const Sampler *s) {
    const Shape sizes = sample_gemm_sizes(s);
    const int64_t m = sizes.sizes[0], k = sizes.sizes[1], n = sizes.sizes[2];
    const tn_dtype half = dtype_size(s->dtype) == 2 ? s->dtype
                          : sample_one_in(s, 2)     ? TN_FLOAT16
                                                    : TN_BFLOAT16;
    put_floats(s, "input", joined_shape(sample_shape(s, 0, 1, 4), SHAPE(m, k)));
    put_typed(s, "weight", SHAPE(n, k), sample_one_in(s, 2) ? TN_INT8 : half);
    maybe_put_floats(s, "scales", SHAPE(n));
    maybe_put_floats(s, "bias", SHAPE(n));
}

static const tn_workload_info mixed_linear_workload = {
    &gemm_shape, ARGUMENTS(SIZED("input", "ab", NORMAL), SIZED("weight", "cb", INT8),
                           SIZED("scales", "c", WEIGHTS))};

const Op op_mixed_linear = {
    .info = {"mixed_linear", "(input @ weight^T) * scales + bias, for a 16-bit or int8 weight", 1,
             .aten = "", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .is_exact_on_samples = true,
             .noise = TN_NOISE_MATMUL, .workload = &mixed_linear_workload},
    .define = define_mixed_linear,
    PARAMS(mixed_linear_params),
    .cost = mixed_linear_cost,
    .draw_sample = draw_mixed_linear,
};

tn_status tn_mixed_linear(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                          const tn_tensor *weight, const tn_tensor *scales, const tn_tensor *bias) {
    return dispatch(&op_mixed_linear, context, &out,
                    &(MixedLinearArgs){input, weight, scales, bias});
}

static const Param int8pack_params[] = {
    PARAM(MixedLinearArgs, input, TENSOR, REQUIRED),
    {{"mat2", TN_PARAM_TENSOR, REQUIRED, NULL}, offsetof(MixedLinearArgs, weight)},
    PARAM(MixedLinearArgs, scales, TENSOR, REQUIRED),
};

static tn_status define_weight_int8pack_mm(Call *call, const void *arguments) {
    const MixedLinearArgs *args = arguments;
    const View *input = &args->input->view, *weight = &args->weight->view;
    if (weight->dtype != TN_INT8)
        return FAIL(TN_ERROR_DTYPE, "'mat2' is %s, not int8", tn_dtype_name(weight->dtype));
    if (input->shape.rank != 2)
        return FAIL(TN_ERROR_SHAPE, "'input' is %s, not a matrix", view_text(input).chars);
    return define_mixed_linear(call,
                               &(MixedLinearArgs){args->input, args->weight, args->scales, NULL});
}

static void draw_weight_int8pack_mm(const Sampler *s) {
    const Shape sizes = sample_gemm_sizes(s);
    const int64_t m = sizes.sizes[0], k = sizes.sizes[1], n = sizes.sizes[2];
    put_floats(s, "input", SHAPE(m, k));
    put_between(s, "mat2", SHAPE(n, k), TN_INT8, INT8_MIN, INT8_MAX);
    put_floats(s, "scales", SHAPE(n));
}

static const tn_workload_info int8pack_workload = {
    &gemm_shape, ARGUMENTS(SIZED("input", "ab", NORMAL), SIZED("mat2", "cb", INT8),
                           SIZED("scales", "c", WEIGHTS))};

const Op op_weight_int8pack_mm = {
    .info = {"_weight_int8pack_mm", "(input @ mat2^T) * scales, for an int8 mat2", 1,
             .aten = "_weight_int8pack_mm", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .is_exact_on_samples = true, .noise = TN_NOISE_MATMUL, .workload = &int8pack_workload},
    .define = define_weight_int8pack_mm,
    PARAMS(int8pack_params),
    .cost = mixed_linear_cost,
    .draw_sample = draw_weight_int8pack_mm,
};

tn_status tn_weight_int8pack_mm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                const tn_tensor *mat2, const tn_tensor *scales) {
    return dispatch(&op_weight_int8pack_mm, context, &out,
                    &(MixedLinearArgs){input, mat2, scales, NULL});
}
