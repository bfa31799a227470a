/* Lowers a matmul of tensors to a GEMM over a batch of matrices. */
#include "ops/gemm/matmul.h"

#include "dispatch/promotion.h"
#include "ops/gemm/mixed_problem.h"
#include "ops/gemm/plan.h"
#include "ops/pointwise/elementwise.h"

#include <tenon/ops.h>

static tn_dtype output_dtype(const Matmul *matmul) {
    return matmul->is_mma ? TN_FLOAT32 : matmul->is_int8 ? TN_INT32 : matmul->a.dtype;
}

static tn_status check_dtypes(const Matmul *matmul) {
    const View *a = &matmul->a, *b = &matmul->b;
    if (!(matmul->is_int8 ? a->dtype == TN_INT8 : is_floating(a->dtype)) ||
        (a->dtype != b->dtype && !matmul->is_mixed))
        return FAIL(TN_ERROR_DTYPE, "expected operands of %s, not %s and %s",
                    matmul->is_int8 ? "int8" : "one floating dtype", view_text(a).chars,
                    view_text(b).chars);
    if (matmul->addend && matmul->addend->view.dtype != output_dtype(matmul))
        return FAIL(TN_ERROR_DTYPE, "cannot add %s to a %s product",
                    view_text(&matmul->addend->view).chars, tn_dtype_name(output_dtype(matmul)));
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
static tn_status infer_shapes(Matmul *matmul, Shape *batch, Shape *result) {
    View *a = &matmul->a, *b = &matmul->b;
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
    return (Matrix){view_data(view), view->dtype, view->strides[0], view->strides[1],
                    view->strides[2]};
}

static Matrix row_of_scales(const tn_tensor *scales) {
    if (!scales) return (Matrix){0};
    const View *view = &scales->view;
    return (Matrix){view_data(view), view->dtype, .column_stride = view->strides[0]};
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
    TRY(ensure_dense(call, &view, row_major(3)));
    as_blas_matrix(matrix, &view);
    return TN_OK;
}

/* An addend that was expanded to more rows is no bias, and baddbmm never has one. */
static BiasShape bias_shape(const Matmul *matmul) {
    const View *addend = &matmul->addend->view;
    if (matmul->b.shape.rank != 2 || addend->shape.rank == 0 ||
        view_numel(addend) != size_from_end(addend, 1))
        return BIAS_NONE;
    return addend->shape.rank == 1 ? BIAS_VECTOR : BIAS_ROW;
}

/* The kernel writes a stand-in for the caller's tensor, whose layout PyTorch would go by. */
static bool has_stand_in(const Call *call) {
    return *call->slots[0] && call->results[0];
}

/* PyTorch folds a batch into rows without a copy only. With a bias, it hands cuBLASLt the stride of
 * a single row as it is, and we do not. */
static bool is_pytorchs_mm(const View *a, const Gemm *gemm) {
    const bool takes_cublaslt = addmm_takes_cublaslt(gemm);
    const bool folds = view_is_dense_in(a, row_major(a->shape.rank)) &&
                       (!gemm->addend.data || (takes_cublaslt && gemm->bias_shape == BIAS_VECTOR));
    return (a->shape.rank == 2 || folds) &&
           (gemm->m > 1 || !takes_cublaslt || a->strides[a->shape.rank - 2] == gemm->k);
}

/* PyTorch's bmm folds no shared operand, and takes some with a dim of size 1 for transposed. */
static bool is_pytorchs_bmm(const Call *call, const Matmul *matmul, const Gemm *gemm) {
    const View *a = &matmul->a;
    const Shape a_batch = batch_shape(a), b_batch = batch_shape(&matmul->b);
    return same_shape(&a_batch, &b_batch) && gemm->n > 1 && gemm->k > 1 &&
           (gemm->m > 1 || a->strides[a->shape.rank - 2] >= gemm->k) && !gemm->addend.data &&
           !call->settings->prefer_cublaslt;
}

static tn_status launch_gemm(Call *call, const Matmul *matmul, const Shape *batch,
                             const View *output, View *addend) {
    Gemm gemm = {
        .batch = shape_numel(batch),
        .m = size_from_end(&matmul->a, 2),
        .n = size_from_end(&matmul->b, 1),
        .k = size_from_end(&matmul->a, 1),
        .output_dtype = output->dtype,
        .output = view_data(output),
        .alpha = matmul->alpha,
        .beta = addend ? matmul->beta : 0,
        .is_mma = matmul->is_mma,
        .bias_shape = addend ? bias_shape(matmul) : BIAS_NONE,
    };
    /* Where every matrix meets the same b, one tall GEMM does the work of the batch. */
    const Shape own_b_batch = batch_shape(&matmul->b);
    const bool shares_b = shape_numel(&own_b_batch) == 1;
    if (shares_b) {
        gemm.m *= gemm.batch;
        gemm.batch = 1;
    }
    TRY(take_operand(call, &gemm.a, matmul->a, batch, &(Shape){3, {gemm.batch, gemm.m, gemm.k}}));
    TRY(take_operand(call, &gemm.b, matmul->b, shares_b ? &own_b_batch : batch,
                     &(Shape){3, {gemm.batch, gemm.k, gemm.n}}));
    if (addend) {
        TRY(ensure_shape(call, addend, &(Shape){3, {gemm.batch, gemm.m, gemm.n}}));
        gemm.addend = matrix_of(addend);
    }
    const bool has_vector = output->shape.rank < batch->rank + 2;
    gemm.is_as_in_pytorch = !has_vector && !has_stand_in(call) &&
                            (own_b_batch.rank == 0 ? is_pytorchs_mm(&matmul->a, &gemm)
                                                   : is_pytorchs_bmm(call, matmul, &gemm));
    /* Doubles hold sums of int8 products exactly, so a backend needs no integer kernel for them. */
    const tn_dtype accumulator =
        matmul->is_int8 ? TN_FLOAT64 : accumulator_type(gemm.a.dtype, call->device, call->settings);
    if (!matmul->streams_b) return call_kernel(call, FAMILY_GEMM, accumulator, &gemm);
    const MixedGemm mixed = {gemm, row_of_scales(matmul->scales)};
    return call_kernel(call, FAMILY_MIXED_GEMM, accumulator, &mixed);
}

tn_status run_matmul(Call *call, Matmul matmul) {
    Shape batch, shape;
    View output, broadcast;
    TRY(check_dtypes(&matmul));
    TRY(infer_shapes(&matmul, &batch, &shape));
    if (matmul.addend && !view_broadcast(&broadcast, &matmul.addend->view, &shape))
        return FAIL(TN_ERROR_SHAPE, "cannot add %s to a product of shape %s",
                    view_text(&matmul.addend->view).chars, ints_text(shape_ints(&shape)).chars);
    View *addend = matmul.addend && matmul.beta != 0 ? &broadcast : NULL;
    if (matmul.into)
        output = *matmul.into;
    else
        TRY(call_result(
            call, &output, 0,
            (ResultSpec){&shape, output_dtype(&matmul), row_major(shape.rank), NEEDS_DENSE}));
    if (view_numel(&output) > 0 && size_from_end(&matmul.a, 1) > 0)
        return launch_gemm(call, &matmul, &batch, &output, addend);

    /* With nothing to sum, what is left is beta * addend, or 0. */
    if (rounds_lone_beta(call)) matmul.beta = rounded_to(output.dtype, matmul.beta);
    Pointwise scaling = {.function = FUNCTION_mul,
                         .constants[1] = scalar_of_double(addend ? matmul.beta : 0)};
    return launch_pointwise(call, &scaling, value_type(output.dtype), &output,
                            (const View *[]){addend, NULL}, 2);
}

tn_status multiply_into_float32(Call *call, tn_tensor **out, const View *a, const View *b) {
    tn_tensor *zero = NULL;
    TRY(tn_full(call->context, &zero, TN_NO_INTS, 0, TN_FLOAT32, call->device));
    const tn_status status = tn_mma(call->context, out, AS_TENSOR(*a), AS_TENSOR(*b), zero);
    tn_tensor_release(zero);
    return status;
}
