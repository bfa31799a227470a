/* The ops that multiply matrices. */
#include "dispatch/op_table.h"
#include "ops/gemm/product.h"

#include <tenon/ops.h>

typedef struct MatmulArgs {
    const tn_tensor *input, *other;
} MatmulArgs;

static const Param matmul_params[] = {
    PARAM(MatmulArgs, input, TENSOR, REQUIRED),
    PARAM(MatmulArgs, other, TENSOR, REQUIRED),
};

static tn_status define_matmul(Call *call, const void *arguments) {
    const MatmulArgs *args = arguments;
    return run_product(call, (Product){args->input->view, args->other->view, .alpha = 1});
}

const Op op_matmul = {
    {"matmul", "input @ other, batched and broadcasting", 1}, define_matmul, PARAMS(matmul_params)};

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
    return run_product(call, (Product){args->input->view, args->mat2->view, .alpha = 1});
}

static tn_status define_int_mm(Call *call, const void *arguments) {
    const PairArgs *args = arguments;
    TRY(require_rank(&args->input->view, &args->mat2->view, 2));
    if (size_from_end(&args->input->view, 1) > INT32_MAX / (128 * 128))
        return FAIL(TN_ERROR_SHAPE, "sums as long as the rows of %s could overflow int32",
                    view_text(&args->input->view).chars);
    return run_product(call,
                       (Product){args->input->view, args->mat2->view, .alpha = 1, .is_int8 = true});
}

const Op op_bmm = {
    {"bmm", "input @ mat2 for each pair of two batches", 1}, define_bmm, PARAMS(pair_params)};
const Op op_int_mm = {
    {"_int_mm", "input @ mat2, from int8 into int32", 1}, define_int_mm, PARAMS(pair_params)};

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
    return run_product(call,
                       (Product){*a, *b, args->input, .alpha = args->alpha, .beta = args->beta});
}

const Op op_addmm = {
    {"addmm", "beta * input + alpha * (mat1 @ mat2)", 1}, define_addmm, PARAMS(addmm_params)};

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
    return run_product(call,
                       (Product){*a, *b, args->input, .alpha = args->alpha, .beta = args->beta});
}

const Op op_baddbmm = {{"baddbmm", "beta * input + alpha * bmm(batch1, batch2)", 1},
                       define_baddbmm,
                       PARAMS(baddbmm_params)};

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
    return run_product(call, (Product){*input, weight, args->bias, .alpha = 1, .beta = 1});
}

const Op op_linear = {
    {"linear", "input @ weight^T + bias", 1}, define_linear, PARAMS(linear_params)};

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
    return run_product(call, (Product){args->a->view, args->b->view, args->c, .alpha = 1, .beta = 1,
                                       .is_mma = true});
}

const Op op_mma = {{"mma", "a @ b accumulated onto float32 c, as tensor cores do", 1},
                   define_mma,
                   PARAMS(mma_params)};

tn_status tn_mma(const tn_context *context, tn_tensor **out, const tn_tensor *a, const tn_tensor *b,
                 const tn_tensor *c) {
    return dispatch(&op_mma, context, &out, &(MmaArgs){a, b, c});
}
