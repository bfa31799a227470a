/* _scaled_mm: the product of two float8 matrices, with their scales. */
#include "dispatch/op_table.h"
#include "ops/gemm/matmul.h"
#include "ops/gemm/scaled_plan.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <tenon/ops.h>

typedef struct ScaledMmArgs {
    const tn_tensor *input, *mat2, *scale_a, *scale_b, *bias, *scale_result;
    tn_dtype out_dtype;
    bool use_fast_accum;
} ScaledMmArgs;

static const Param scaled_mm_params[] = {
    PARAM(ScaledMmArgs, input, TENSOR, REQUIRED),
    PARAM(ScaledMmArgs, mat2, TENSOR, REQUIRED),
    PARAM(ScaledMmArgs, scale_a, TENSOR, REQUIRED),
    PARAM(ScaledMmArgs, scale_b, TENSOR, REQUIRED),
    PARAM(ScaledMmArgs, bias, TENSOR, "none"),
    PARAM(ScaledMmArgs, scale_result, TENSOR, "none"),
    PARAM(ScaledMmArgs, out_dtype, DTYPE, "none"),
    PARAM(ScaledMmArgs, use_fast_accum, BOOL, "false"),
};

static tn_status check_operands(const View *a, const View *b) {
    if (a->shape.rank != 2 || b->shape.rank != 2 || a->shape.sizes[1] != b->shape.sizes[0])
        return FAIL(TN_ERROR_SHAPE, "%s and %s are not matrices that can be multiplied",
                    view_text(a).chars, view_text(b).chars);
    if (is_float8(a->dtype) && is_float8(b->dtype)) return TN_OK;
    return FAIL(TN_ERROR_DTYPE, "expected float8 operands, not %s and %s", view_text(a).chars,
                view_text(b).chars);
}

static tn_status check_scales(ScaledGemm *gemm, const ScaledMmArgs *args) {
    const View *a = &args->scale_a->view, *b = &args->scale_b->view;
    if (a->dtype != TN_FLOAT32 || b->dtype != TN_FLOAT32)
        return FAIL(TN_ERROR_DTYPE, "expected float32 scales, not %s and %s", view_text(a).chars,
                    view_text(b).chars);
    gemm->is_rowwise = view_numel(a) != 1 || view_numel(b) != 1;
    if (gemm->is_rowwise &&
        !(same_shape(&a->shape, &SHAPE(gemm->m, 1)) && same_shape(&b->shape, &SHAPE(1, gemm->n))))
        return FAIL(TN_ERROR_SHAPE,
                    "expected one scale for each operand, or scales of shapes [M, 1] and [1, N], "
                    "not %s and %s",
                    view_text(a).chars, view_text(b).chars);
    /* PyTorch 2.11 checks this scale, and then applies it on no device. */
    const View *result = args->scale_result ? &args->scale_result->view : NULL;
    if (!result || (result->dtype == TN_FLOAT32 && view_numel(result) == 1)) return TN_OK;
    return FAIL(TN_ERROR_ARGUMENT, "'scale_result' is %s, not one float32",
                view_text(result).chars);
}

static tn_status check_bias(const View *bias, int64_t columns) {
    TRY(require_floating(bias->dtype));
    TRY(require_arithmetic(bias->dtype, "bias"));
    if (view_numel(bias) == columns) return TN_OK;
    return FAIL(TN_ERROR_SHAPE, "'bias' is %s, not one value for each column of 'mat2'",
                view_text(bias).chars);
}

/* Leaves `data` NULL for an absent tensor. */
static tn_status take_dense(Call *call, const char **data, const tn_tensor *tensor) {
    *data = NULL;
    return tensor ? dense_data(call, data, tensor->view, row_major(tensor->view.shape.rank))
                  : TN_OK;
}

static tn_status run_kernel(Call *call, const ScaledMmArgs *args, ScaledGemm gemm) {
    View b_transposed = args->mat2->view;
    view_transpose(&b_transposed, 0, 1);
    const char *a, *b, *scale_a, *scale_b;
    TRY(take_dense(call, &a, args->input));
    TRY(take_dense(call, &b, AS_TENSOR(b_transposed)));
    TRY(take_dense(call, &scale_a, args->scale_a));
    TRY(take_dense(call, &scale_b, args->scale_b));
    TRY(take_dense(call, &gemm.bias, args->bias));
    gemm.a = (const uint8_t *)a;
    gemm.b = (const uint8_t *)b;
    gemm.scale_a = (const float *)scale_a;
    gemm.scale_b = (const float *)scale_b;
    return call_kernel(call, FAMILY_SCALED_GEMM, TN_FLOAT32, &gemm);
}

static tn_status scale_in_place(Call *call, tn_tensor *sums, const tn_tensor *scale) {
    View factors = scale->view;
    if (view_numel(&factors) == 1) TRY(ensure_shape(call, &factors, &SHAPE(1, 1)));
    return tn_mul(call->context, &sums, sums, AS_TENSOR(factors));
}

static tn_status saturate(Call *call, tn_tensor *values, tn_dtype dtype) {
    tn_tensor **lowest = call_slot(call), **highest = call_slot(call);
    TRY(tn_number_float(lowest, tn_dtype_describe(dtype)->lowest));
    TRY(tn_number_float(highest, tn_dtype_describe(dtype)->highest));
    return tn_clamp(call->context, &values, values, *lowest, *highest);
}

/* float16 holds every float8, and float32 every product of two. */
static tn_status run_in_steps(Call *call, const ScaledMmArgs *args, const View *output) {
    View a = args->input->view, b = args->mat2->view;
    tn_tensor **sums = call_slot(call);
    TRY(ensure_dtype(call, &a, TN_FLOAT16));
    TRY(ensure_dtype(call, &b, TN_FLOAT16));
    TRY(multiply_into_float32(call, sums, &a, &b));
    if (a.shape.sizes[1] > 0) { /* with nothing to sum, PyTorch gives zeros */
        TRY(scale_in_place(call, *sums, args->scale_b));
        TRY(scale_in_place(call, *sums, args->scale_a));
        if (args->bias) {
            View bias = args->bias->view;
            TRY(ensure_dtype(call, &bias, TN_FLOAT32));
            TRY(ensure_shape(call, &bias, &SHAPE(b.shape.sizes[1])));
            TRY(tn_add(call->context, sums, *sums, AS_TENSOR(bias), 1));
        }
    }
    if (is_float8(output->dtype) && saturates_float8(call))
        TRY(saturate(call, *sums, output->dtype));
    return launch_convert(call, output, &(*sums)->view);
}

static tn_status define_scaled_mm(Call *call, const void *arguments) {
    const ScaledMmArgs *args = arguments;
    const View *a = &args->input->view, *b = &args->mat2->view;
    TRY(check_operands(a, b));
    ScaledGemm gemm = {.m = a->shape.sizes[0],
                       .n = b->shape.sizes[1],
                       .k = a->shape.sizes[1],
                       .a_dtype = a->dtype,
                       .b_dtype = b->dtype,
                       .bias_dtype = tn_tensor_dtype(args->bias),
                       .output_dtype = args->out_dtype ? args->out_dtype : a->dtype,
                       .accumulates_fast = args->use_fast_accum,
                       .saturates = saturates_float8(call)};
    TRY(check_scales(&gemm, args));
    if (args->bias) TRY(check_bias(&args->bias->view, gemm.n));
    TRY(require_floating(gemm.output_dtype));
    if (gemm.output_dtype == TN_FLOAT64)
        return FAIL(TN_ERROR_DTYPE, "'out_dtype' is float64, but float32 is the widest");

    View output;
    TRY(call_result(
        call, &output, 0,
        (ResultSpec){&SHAPE(gemm.m, gemm.n), gemm.output_dtype, row_major(2), NEEDS_DENSE}));
    if (view_numel(&output) == 0) return TN_OK;
    gemm.output = view_data(&output);
    return gemm.k > 0 && has_scaled_gemm_kernel(call, &gemm) ? run_kernel(call, args, gemm)
                                                             : run_in_steps(call, args, &output);
}

static tn_cost scaled_mm_cost(const FinishedCall *call) {
    return gemm_cost(call, ((const ScaledMmArgs *)call->arguments)->input);
}

static const tn_workload_info scaled_mm_workload = {
    &gemm_shape,
    ARGUMENTS(SIZED("input", "ab", NORMAL), SIZED("mat2", "bc", NORMAL),
              SIZED("scale_a", "1", STATISTICS), SIZED("scale_b", "1", STATISTICS),
              FIXED("out_dtype", "bfloat16")),
    .dtype = TN_FLOAT8_E4M3FN};

static tn_dtype sample_float8(const Sampler *s) {
    return sample_one_in(s, 4) ? TN_FLOAT8_E5M2 : TN_FLOAT8_E4M3FN;
}

/* The values are small enough for an H100's short accumulator to hold their sums. */
static void draw_scaled_mm(const Sampler *s) {
    const Shape sizes = sample_gemm_sizes(s);
    const int64_t multiple = sample_one_in(s, 4) ? 1 : 16, m = sizes.sizes[0],
                  k = round_up(sizes.sizes[1], multiple), n = round_up(sizes.sizes[2], multiple);
    const bool is_rowwise = sample_one_in(s, 2), is_narrow = sample_one_in(s, 4);
    const tn_dtype wide = is_16_bit_float(s->dtype) ? s->dtype : TN_FLOAT32;
    put_between(s, "input", SHAPE(m, k), sample_float8(s), -1, 1);
    put_between(s, "mat2", SHAPE(k, n), sample_float8(s), -1, 1);
    put_between(s, "scale_a", is_rowwise ? SHAPE(m, 1) : (Shape){0}, TN_FLOAT32, 0.25, 2);
    put_between(s, "scale_b", is_rowwise ? SHAPE(1, n) : SHAPE(1), TN_FLOAT32, 0.25, 2);
    if (sample_one_in(s, 2)) put_typed(s, "bias", SHAPE(n), wide);
    put_text(s, "out_dtype", "%s", tn_dtype_name(is_narrow ? sample_float8(s) : wide));
    put_flag(s, "use_fast_accum");
}

const Op op_scaled_mm = {
    .info = {"_scaled_mm", "scale_a * scale_b * (input @ mat2) + bias, from float8", 1,
             .aten = "_scaled_mm", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .is_exact_on_samples = true, .workload = &scaled_mm_workload},
    .define = define_scaled_mm,
    PARAMS(scaled_mm_params),
    .cost = scaled_mm_cost,
    .draw_sample = draw_scaled_mm,
    .keeps_dtypes = true,
    .takes_storage_only = true,
};

tn_status tn_scaled_mm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                       const tn_tensor *mat2, const tn_tensor *scale_a, const tn_tensor *scale_b,
                       const tn_tensor *bias, const tn_tensor *scale_result, tn_dtype out_dtype,
                       bool use_fast_accum) {
    return dispatch(&op_scaled_mm, context, &out,
                    &(ScaledMmArgs){input, mat2, scale_a, scale_b, bias, scale_result, out_dtype,
                                    use_fast_accum});
}
