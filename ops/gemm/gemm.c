/* matmul, addmm, linear and mma. */
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/gemm/problem.h"
#include "ops/pointwise/launch.h"

#include <tenon/ops.h>

/* A product on its way from arguments to a problem. */
typedef struct Product {
    View a, b;
    const tn_tensor *addend; /* or NULL */
    double alpha, beta;
    bool is_mma;
} Product;

static tn_dtype output_dtype(const Product *product) {
    return product->is_mma ? TN_FLOAT32 : product->a.dtype;
}

static tn_status check_dtypes(const Product *product) {
    const View *a = &product->a, *b = &product->b;
    if (!is_floating(a->dtype) || a->dtype != b->dtype)
        return FAIL(TN_ERROR_DTYPE, "expected operands of one floating dtype, not %s and %s",
                    view_text(a).chars, view_text(b).chars);
    if (product->addend && product->addend->view.dtype != output_dtype(product))
        return FAIL(TN_ERROR_DTYPE, "cannot add %s to a %s product",
                    view_text(&product->addend->view).chars, tn_dtype_name(output_dtype(product)));
    return TN_OK;
}

static Shape batch_shape(const View *view) {
    Shape shape = view->shape;
    shape.rank = (int)max_i64(shape.rank - 2, 0);
    return shape;
}

static Shape with_size(Shape shape, int64_t size) {
    shape.sizes[shape.rank++] = size;
    return shape;
}

/* A vector counts as a row on the left and a column on the right, and leaves no dim behind. */
static tn_status settle_shapes(Product *product, Shape *batch, Shape *result) {
    View *a = &product->a, *b = &product->b;
    const Shape b_batch = batch_shape(b);
    const bool a_is_vector = a->shape.rank == 1, b_is_vector = b->shape.rank == 1;
    *batch = batch_shape(a);
    if (a->shape.rank == 0 || b->shape.rank == 0 ||
        size_from_end(a, 1) != size_from_end(b, b_is_vector ? 1 : 2) ||
        !shape_broadcast(batch, &b_batch))
        return FAIL(TN_ERROR_SHAPE, "%s and %s cannot be multiplied", view_text(a).chars,
                    view_text(b).chars);
    if (a_is_vector) view_insert_dim(a, 0);
    if (b_is_vector) view_insert_dim(b, 1);
    *result = *batch;
    if (!a_is_vector) *result = with_size(*result, size_from_end(a, 2));
    if (!b_is_vector) *result = with_size(*result, size_from_end(b, 1));
    return TN_OK;
}

static Matrix matrix_of(const View *view) {
    return (Matrix){view_data(view), view->strides[0], view->strides[1], view->strides[2]};
}

/* The stride of a dim of size 1 is free to be whatever BLAS wants. */
static bool as_blas_matrix(Matrix *matrix, const View *view) {
    const int64_t rows = view->shape.sizes[1], columns = view->shape.sizes[2];
    *matrix = matrix_of(view);
    if (columns == 1) matrix->column_stride = 1;
    if (rows == 1) matrix->row_stride = matrix->column_stride == 1 ? columns : 1;
    return is_row_major(matrix, columns) ||
           (matrix->row_stride == 1 && matrix->column_stride >= rows);
}

/* Brings an operand to `stack`, a [batch, rows, columns] shape, copying it only if need be. */
static tn_status take_operand(Call *call, Matrix *matrix, View view, const Shape *batch,
                              const Shape *stack) {
    const Shape whole =
        with_size(with_size(*batch, size_from_end(&view, 2)), size_from_end(&view, 1));
    TRY(shape_check(&whole));
    view_broadcast(&view, &view, &whole);
    TRY(ensure_shape(call, &view, stack));
    if (as_blas_matrix(matrix, &view)) return TN_OK;
    TRY(ensure_dense(call, &view, format_order(3, TN_CONTIGUOUS)));
    as_blas_matrix(matrix, &view);
    return TN_OK;
}

static tn_status launch_gemm(Call *call, const Product *product, const Shape *batch,
                             const View *output, View *addend) {
    Gemm gemm = {
        .batch = shape_numel(batch),
        .m = size_from_end(&product->a, 2),
        .n = size_from_end(&product->b, 1),
        .k = size_from_end(&product->a, 1),
        .dtype = product->a.dtype,
        .output_dtype = output->dtype,
        .output = view_data(output),
        .alpha = product->alpha,
        .beta = addend ? product->beta : 0,
        .is_mma = product->is_mma,
    };
    /* Where every matrix meets the same b, one tall product does the work of the batch. */
    const Shape own_b_batch = batch_shape(&product->b);
    const bool shares_b = shape_numel(&own_b_batch) == 1;
    if (shares_b) {
        gemm.m *= gemm.batch;
        gemm.batch = 1;
    }
    TRY(take_operand(call, &gemm.a, product->a, batch, &(Shape){3, {gemm.batch, gemm.m, gemm.k}}));
    TRY(take_operand(call, &gemm.b, product->b, shares_b ? &own_b_batch : batch,
                     &(Shape){3, {gemm.batch, gemm.k, gemm.n}}));
    if (addend) {
        TRY(ensure_shape(call, addend, &(Shape){3, {gemm.batch, gemm.m, gemm.n}}));
        gemm.addend = matrix_of(addend);
    }
    return call_kernel(call, FAMILY_GEMM,
                       accumulator_type(gemm.dtype, call->device, call->settings), &gemm);
}

static tn_status run_product(Call *call, Product product) {
    Shape batch, shape;
    View output, broadcast;
    TRY(check_dtypes(&product));
    TRY(settle_shapes(&product, &batch, &shape));
    if (product.addend && !view_broadcast(&broadcast, &product.addend->view, &shape))
        return FAIL(TN_ERROR_SHAPE, "cannot add %s to a product of shape %s",
                    view_text(&product.addend->view).chars, ints_text(shape_ints(&shape)).chars);
    View *addend = product.addend && product.beta != 0 ? &broadcast : NULL;
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&shape, output_dtype(&product),
                                 format_order(shape.rank, TN_CONTIGUOUS), NEEDS_DENSE}));
    if (view_numel(&output) > 0 && size_from_end(&product.a, 1) > 0)
        return launch_gemm(call, &product, &batch, &output, addend);

    /* With nothing to sum, what is left is beta * addend, or 0. */
    Pointwise scaling = {.function = POINTWISE_MUL,
                         .constants[1] = scalar_of_double(addend ? product.beta : 0)};
    return launch_pointwise(call, &scaling, value_type(output.dtype), &output,
                            (const View *[]){addend, NULL}, 2);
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
    return run_product(call, (Product){args->input->view, args->other->view, .alpha = 1});
}

const Op op_matmul = {
    {"matmul", "input @ other, batched and broadcasting", 1}, define_matmul, PARAMS(matmul_params)};

tn_status tn_matmul(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                    const tn_tensor *other) {
    return dispatch(&op_matmul, context, &out, &(MatmulArgs){input, other});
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
    if (a->shape.rank != 2 || b->shape.rank != 2)
        return FAIL(TN_ERROR_SHAPE, "expected two matrices, not %s and %s", view_text(a).chars,
                    view_text(b).chars);
    return run_product(call,
                       (Product){*a, *b, args->input, .alpha = args->alpha, .beta = args->beta});
}

const Op op_addmm = {
    {"addmm", "beta * input + alpha * (mat1 @ mat2)", 1}, define_addmm, PARAMS(addmm_params)};

tn_status tn_addmm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                   const tn_tensor *mat1, const tn_tensor *mat2, double beta, double alpha) {
    return dispatch(&op_addmm, context, &out, &(AddmmArgs){input, mat1, mat2, beta, alpha});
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
