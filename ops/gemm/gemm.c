/* The ops that multiply matrices. */
#include "dispatch/op_table.h"
#include "ops/gemm/matmul.h"
#include "ops/samples.h"

#include <tenon/ops.h>

const tn_workload_shape_info gemm_shape = {
    "MxKxN", 3, {(const int64_t[]){1024, 1024, 1024}, 3}, {(const int64_t[]){4096, 4096, 4096}, 3}};

const tn_workload_shape_info batched_gemm_shape = {"BxMxKxN",
                                                   4,
                                                   {(const int64_t[]){16, 256, 256, 256}, 4},
                                                   {(const int64_t[]){64, 1024, 1024, 1024}, 4}};

tn_cost gemm_cost(const FinishedCall *call, const tn_tensor *left) {
    return cost_of_multiply_adds(call, elements_in(call->results[0]) * trailing_size(left, 1));
}

Shape sample_gemm_sizes(const Sampler *s) {
    Shape sizes = sample_shape(s, 3, 3, 6000 * s->scale);
    for (int d = 0; d < sizes.rank; d++)
        sizes.sizes[d] %= 300;
    return sizes;
}

/* The operands are the params from `first` on. Returns a shape to add to the result. */
static Shape put_operands(const Sampler *s, int first, Shape batch, tn_dtype dtype) {
    const Shape sizes = sample_gemm_sizes(s);
    const int64_t m = sizes.sizes[0], k = sizes.sizes[1], n = sizes.sizes[2];
    put_typed(s, s->op->params[first].info.name, joined_shape(batch, SHAPE(m, k)), dtype);
    put_typed(s, s->op->params[first + 1].info.name, joined_shape(batch, SHAPE(k, n)), dtype);
    return sample_broadcastable(s, joined_shape(batch, SHAPE(m, n)));
}

typedef struct MatmulArgs {
    const tn_tensor *input, *other;
} MatmulArgs;

static const Param matmul_params[] = {
    PARAM(MatmulArgs, input, TENSOR, REQUIRED),
    PARAM(MatmulArgs, other, TENSOR, REQUIRED),
};

static tn_status define_matmul(Call *call, const void *arguments) {
    const MatmulArgs *args = arguments;
    return run_matmul(call, (Matmul){args->input->view, args->other->view, .alpha = 1});
}

static tn_cost matmul_cost(const FinishedCall *call) {
    return gemm_cost(call, ((const MatmulArgs *)call->arguments)->input);
}

static const tn_workload_info matmul_workload = {
    &gemm_shape, ARGUMENTS(SIZED("input", "ab", NORMAL), SIZED("other", "bc", NORMAL))};

static void draw_matmul(const Sampler *s) {
    const Shape sizes = sample_gemm_sizes(s), batch = sample_shape(s, 0, 2, 6);
    const int64_t m = sizes.sizes[0], k = sizes.sizes[1], n = sizes.sizes[2];
    put_floats(s, "input",
               sample_one_in(s, 6) ? SHAPE(k)
                                   : joined_shape(sample_broadcastable(s, batch), SHAPE(m, k)));
    put_floats(s, "other",
               sample_one_in(s, 6) ? SHAPE(k)
                                   : joined_shape(sample_broadcastable(s, batch), SHAPE(k, n)));
}

const Op op_matmul = {
    .info = {"matmul", "input @ other, batched and broadcasting", 1,
             .aten = "matmul|mm(mat2=other)|mv(vec=other)|dot(tensor=other)",
             AUTOCAST(TO_16_BITS, TO_16_BITS), .rounding = TN_ROUNDS, .is_exact_on_integers = true,
             .is_exact_on_samples = true, .noise = TN_NOISE_MATMUL, .workload = &matmul_workload},
    .define = define_matmul,
    PARAMS(matmul_params),
    .cost = matmul_cost,
    .draw_sample = draw_matmul,
};

tn_status tn_matmul(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                    const tn_tensor *other) {
    return dispatch(&op_matmul, context, &out, &(MatmulArgs){input, other});
}

/* These ops do not broadcast their operands. */
static tn_status require_rank(const View *a, const View *b, int rank) {
    if (a->shape.rank == rank && b->shape.rank == rank &&
        (rank == 2 || a->shape.sizes[0] == b->shape.sizes[0]))
        return TN_OK;
    return FAIL(TN_ERROR_SHAPE, "expected two %s, not %s and %s",
                rank == 2 ? "matrices" : "equal batches of matrices", view_text(a).chars,
                view_text(b).chars);
}

typedef struct PairArgs {
    const tn_tensor *input, *mat2;
} PairArgs;

static const Param pair_params[] = {
    PARAM(PairArgs, input, TENSOR, REQUIRED),
    PARAM(PairArgs, mat2, TENSOR, REQUIRED),
};

static tn_status define_bmm(Call *call, const void *arguments) {
    const PairArgs *args = arguments;
    TRY(require_rank(&args->input->view, &args->mat2->view, 3));
    return run_matmul(call, (Matmul){args->input->view, args->mat2->view, .alpha = 1});
}

static tn_status define_int_mm(Call *call, const void *arguments) {
    const PairArgs *args = arguments;
    TRY(require_rank(&args->input->view, &args->mat2->view, 2));
    if (size_from_end(&args->input->view, 1) > INT32_MAX / (128 * 128))
        return FAIL(TN_ERROR_SHAPE, "sums as long as the rows of %s could overflow int32",
                    view_text(&args->input->view).chars);
    return run_matmul(call,
                      (Matmul){args->input->view, args->mat2->view, .alpha = 1, .is_int8 = true});
}

static tn_cost pair_cost(const FinishedCall *call) {
    return gemm_cost(call, ((const PairArgs *)call->arguments)->input);
}

static const tn_workload_info bmm_workload = {
    &batched_gemm_shape, ARGUMENTS(SIZED("input", "abc", NORMAL), SIZED("mat2", "acd", NORMAL))};

static const tn_workload_info int_mm_workload = {
    &gemm_shape, ARGUMENTS(SIZED("input", "ab", NORMAL), SIZED("mat2", "bc", NORMAL)),
    .dtype = TN_INT8};

static void draw_bmm(const Sampler *s) {
    put_operands(s, 0, sample_shape(s, 1, 1, 4), s->dtype);
}

static void draw_int_mm(const Sampler *s) {
    put_operands(s, 0, (Shape){0}, TN_INT8);
}

const Op op_bmm = {
    .info = {"bmm", "input @ mat2 for each pair of two batches", 1, .aten = "bmm",
             AUTOCAST(TO_16_BITS, TO_16_BITS), .rounding = TN_ROUNDS, .is_exact_on_integers = true,
             .is_exact_on_samples = true, .noise = TN_NOISE_MATMUL, .workload = &bmm_workload},
    .define = define_bmm,
    PARAMS(pair_params),
    .cost = pair_cost,
    .draw_sample = draw_bmm,
};

const Op op_int_mm = {
    .info = {"_int_mm", "input @ mat2, from int8 into int32", 1, .aten = "_int_mm",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .is_exact_on_integers = true,
             .is_exact_on_samples = true, .workload = &int_mm_workload},
    .define = define_int_mm,
    PARAMS(pair_params),
    .cost = pair_cost,
    .draw_sample = draw_int_mm,
};

tn_status tn_bmm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                 const tn_tensor *mat2) {
    return dispatch(&op_bmm, context, &out, &(PairArgs){input, mat2});
}

tn_status tn_int_mm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                    const tn_tensor *mat2) {
    return dispatch(&op_int_mm, context, &out, &(PairArgs){input, mat2});
}

typedef struct AddmmArgs {
    const tn_tensor *input, *mat1, *mat2;
    double beta, alpha;
} AddmmArgs;

static const Param addmm_params[] = {
    PARAM(AddmmArgs, input, TENSOR, REQUIRED), PARAM(AddmmArgs, mat1, TENSOR, REQUIRED),
    PARAM(AddmmArgs, mat2, TENSOR, REQUIRED),  PARAM(AddmmArgs, beta, FLOAT, "1"),
    PARAM(AddmmArgs, alpha, FLOAT, "1"),
};

static tn_status define_addmm(Call *call, const void *arguments) {
    const AddmmArgs *args = arguments;
    const View *a = &args->mat1->view, *b = &args->mat2->view;
    TRY(require_rank(a, b, 2));
    return run_matmul(call,
                      (Matmul){*a, *b, args->input, .alpha = args->alpha, .beta = args->beta});
}

static tn_cost addmm_cost(const FinishedCall *call) {
    return gemm_cost(call, ((const AddmmArgs *)call->arguments)->mat1);
}

static const tn_workload_info addmm_workload = {
    &gemm_shape, ARGUMENTS(SIZED("mat1", "ab", NORMAL), SIZED("mat2", "bc", NORMAL),
                           SIZED("input", "c", NORMAL))};

static void draw_addmm(const Sampler *s) {
    const int batch_dims = has_param(s, "batch1");
    put_floats(s, "input",
               put_operands(s, 1, sample_shape(s, batch_dims, batch_dims, 4), s->dtype));
    put_text(s, "beta", "%d", (int)sample_int(s, -1, 2));
    put_halves(s, "alpha", 1, 4);
}

const Op op_addmm = {
    .info = {"addmm", "beta * input + alpha * (mat1 @ mat2)", 1, .aten = "addmm",
             AUTOCAST(TO_16_BITS, TO_16_BITS), .rounding = TN_ROUNDS, .is_exact_on_integers = true,
             .is_exact_on_samples = true, .noise = TN_NOISE_MATMUL, .workload = &addmm_workload},
    .define = define_addmm,
    PARAMS(addmm_params),
    .cost = addmm_cost,
    .draw_sample = draw_addmm,
};

tn_status tn_addmm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                   const tn_tensor *mat1, const tn_tensor *mat2, double beta, double alpha) {
    return dispatch(&op_addmm, context, &out, &(AddmmArgs){input, mat1, mat2, beta, alpha});
}

typedef struct BaddbmmArgs {
    const tn_tensor *input, *batch1, *batch2;
    double beta, alpha;
} BaddbmmArgs;

static const Param baddbmm_params[] = {
    PARAM(BaddbmmArgs, input, TENSOR, REQUIRED),  PARAM(BaddbmmArgs, batch1, TENSOR, REQUIRED),
    PARAM(BaddbmmArgs, batch2, TENSOR, REQUIRED), PARAM(BaddbmmArgs, beta, FLOAT, "1"),
    PARAM(BaddbmmArgs, alpha, FLOAT, "1"),
};

static tn_status define_baddbmm(Call *call, const void *arguments) {
    const BaddbmmArgs *args = arguments;
    const View *a = &args->batch1->view, *b = &args->batch2->view;
    TRY(require_rank(a, b, 3));
    return run_matmul(call,
                      (Matmul){*a, *b, args->input, .alpha = args->alpha, .beta = args->beta});
}

static tn_cost baddbmm_cost(const FinishedCall *call) {
    return gemm_cost(call, ((const BaddbmmArgs *)call->arguments)->batch1);
}

static const tn_workload_info baddbmm_workload = {
    &batched_gemm_shape, ARGUMENTS(SIZED("batch1", "abc", NORMAL), SIZED("batch2", "acd", NORMAL),
                                   SIZED("input", "d", NORMAL))};

const Op op_baddbmm = {
    .info = {"baddbmm", "beta * input + alpha * bmm(batch1, batch2)", 1, .aten = "baddbmm",
             AUTOCAST(TO_16_BITS, TO_16_BITS), .rounding = TN_ROUNDS, .is_exact_on_integers = true,
             .is_exact_on_samples = true, .noise = TN_NOISE_MATMUL, .workload = &baddbmm_workload},
    .define = define_baddbmm,
    PARAMS(baddbmm_params),
    .cost = baddbmm_cost,
    .draw_sample = draw_addmm,
};

tn_status tn_baddbmm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                     const tn_tensor *batch1, const tn_tensor *batch2, double beta, double alpha) {
    return dispatch(&op_baddbmm, context, &out, &(BaddbmmArgs){input, batch1, batch2, beta, alpha});
}

typedef struct LinearArgs {
    const tn_tensor *input, *weight, *bias;
} LinearArgs;

static const Param linear_params[] = {
    PARAM(LinearArgs, input, TENSOR, REQUIRED),
    PARAM(LinearArgs, weight, TENSOR, REQUIRED),
    PARAM(LinearArgs, bias, TENSOR, "none"),
};

static tn_status define_linear(Call *call, const void *arguments) {
    const LinearArgs *args = arguments;
    const View *input = &args->input->view;
    View weight = args->weight->view;
    if (input->shape.rank == 0 || weight.shape.rank == 0 || weight.shape.rank > 2 ||
        size_from_end(input, 1) != size_from_end(&weight, 1))
        return FAIL(TN_ERROR_SHAPE,
                    "expected an input [..., in] and a weight [out, in], not %s and %s",
                    view_text(input).chars, view_text(&weight).chars);
    view_transpose(&weight, 0, weight.shape.rank - 1);
    return run_matmul(call, (Matmul){*input, weight, args->bias, .alpha = 1, .beta = 1});
}

static tn_cost linear_cost(const FinishedCall *call) {
    return gemm_cost(call, ((const LinearArgs *)call->arguments)->input);
}

static const tn_workload_info linear_workload = {
    &gemm_shape, ARGUMENTS(SIZED("input", "ab", NORMAL), SIZED("weight", "cb", NORMAL))};

static void draw_linear(const Sampler *s) {
    const Shape sizes = sample_gemm_sizes(s);
    const int64_t m = sizes.sizes[0], k = sizes.sizes[1], n = sizes.sizes[2];
    put_floats(s, "input", joined_shape(sample_shape(s, 0, 1, 4), SHAPE(m, k)));
    put_floats(s, "weight", SHAPE(n, k));
    maybe_put_floats(s, "bias", SHAPE(n));
}

const Op op_linear = {
    .info = {"linear", "input @ weight^T + bias", 1, .aten = "linear",
             AUTOCAST(TO_16_BITS, TO_16_BITS), .rounding = TN_ROUNDS, .is_exact_on_integers = true,
             .is_exact_on_samples = true, .noise = TN_NOISE_MATMUL, .workload = &linear_workload},
    .define = define_linear,
    PARAMS(linear_params),
    .cost = linear_cost,
    .draw_sample = draw_linear,
};

tn_status tn_linear(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                    const tn_tensor *weight, const tn_tensor *bias) {
    return dispatch(&op_linear, context, &out, &(LinearArgs){input, weight, bias});
}

typedef struct MmaArgs {
    const tn_tensor *a, *b, *c;
} MmaArgs;

static const Param mma_params[] = {
    PARAM(MmaArgs, a, TENSOR, REQUIRED),
    PARAM(MmaArgs, b, TENSOR, REQUIRED),
    PARAM(MmaArgs, c, TENSOR, REQUIRED),
};

static tn_status define_mma(Call *call, const void *arguments) {
    const MmaArgs *args = arguments;
    if (args->a->view.dtype == TN_FLOAT64)
        return FAIL(TN_ERROR_DTYPE, "expected float16, bfloat16 or float32 operands, not float64");
    return run_matmul(call, (Matmul){args->a->view, args->b->view, args->c, .alpha = 1, .beta = 1,
                                     .is_mma = true});
}

static tn_cost mma_cost(const FinishedCall *call) {
    return gemm_cost(call, ((const MmaArgs *)call->arguments)->a);
}

static const tn_workload_info mma_workload = {
    &gemm_shape,
    ARGUMENTS(SIZED("a", "ab", NORMAL), SIZED("b", "bc", NORMAL), SIZED("c", "ac", ACCUMULATOR)),
    .dtype = TN_FLOAT16};

static void draw_mma(const Sampler *s) {
    put_typed(s, "c", put_operands(s, 0, (Shape){0}, s->dtype), TN_FLOAT32);
}

const Op op_mma = {
    .info = {"mma", "a @ b accumulated onto float32 c, as tensor cores do", 1, .aten = "",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .is_exact_on_samples = true,
             .workload = &mma_workload},
    .define = define_mma,
    PARAMS(mma_params),
    .cost = mma_cost,
    .draw_sample = draw_mma,
};

tn_status tn_mma(const tn_context *context, tn_tensor **out, const tn_tensor *a, const tn_tensor *b,
                 const tn_tensor *c) {
    return dispatch(&op_mma, context, &out, &(MmaArgs){a, b, c});
}
