/* _grouped_mm: a matmul for each group, such as each expert's tokens in a mixture of experts. */
#include "dispatch/op_table.h"
#include "ops/gemm/matmul.h"
#include "ops/gemm/plan.h"
#include "ops/gemm/problem.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <inttypes.h>
#include <tenon/ops.h>

typedef struct GroupedMmArgs {
    const tn_tensor *input, *mat2, *offs;
    tn_dtype out_dtype;
} GroupedMmArgs;

static const Param grouped_mm_params[] = {
    PARAM(GroupedMmArgs, input, TENSOR, REQUIRED),
    PARAM(GroupedMmArgs, mat2, TENSOR, REQUIRED),
    PARAM(GroupedMmArgs, offs, TENSOR, "none"),
    PARAM(GroupedMmArgs, out_dtype, DTYPE, "none"),
};

/* A 3-D tensor has a matrix for each group. The groups of a matrix are slices of one dim: M if only
 * the input is a matrix, N if only mat2 is, and K if both are. */
typedef struct Grouped {
    View view;
    int sliced_dim;
} Grouped;

static View group_of(Grouped tensor, int64_t group, int64_t begin, int64_t end) {
    View view = tensor.view;
    if (view.shape.rank == 2) {
        view_narrow(&view, tensor.sliced_dim, begin, max_i64(end - begin, 0));
        return view;
    }
    view_narrow(&view, 0, group, 1);
    view_remove_dim(&view, 0);
    return view;
}

static tn_status check_operands(const GroupedMmArgs *args) {
    const View *a = &args->input->view, *b = &args->mat2->view;
    if (!is_floating(a->dtype) || a->dtype != b->dtype ||
        (args->out_dtype && args->out_dtype != a->dtype))
        return FAIL(TN_ERROR_DTYPE, "expected one floating dtype for %s, %s and the result",
                    view_text(a).chars, view_text(b).chars);
    const int a_rank = a->shape.rank, b_rank = b->shape.rank;
    if (a_rank < 2 || a_rank > 3 || b_rank < 2 || b_rank > 3 ||
        size_from_end(a, 1) != size_from_end(b, 2))
        return FAIL(TN_ERROR_SHAPE, "%s and %s are not matrices or batches that can be multiplied",
                    view_text(a).chars, view_text(b).chars);
    if ((args->offs != NULL) != (a_rank == 2 || b_rank == 2))
        return FAIL(TN_ERROR_ARGUMENT, "give 'offs' if and only if an operand has 2 dims");
    if (!args->offs || (args->offs->view.dtype == TN_INT32 && args->offs->view.shape.rank == 1))
        return TN_OK;
    return FAIL(TN_ERROR_ARGUMENT, "'offs' is %s, not a vector of int32",
                view_text(&args->offs->view).chars);
}

/* Reads the groups' ends on the host, and finds the furthest. */
static tn_status read_ends(Call *call, const int32_t **ends, int64_t *furthest,
                           const tn_tensor *offs, int64_t limit) {
    tn_tensor **on_host = call_slot(call);
    TRY(tn_empty(call->context, on_host, tn_tensor_shape(offs), TN_INT32, tn_cpu()));
    TRY(tn_copy(call->context, *on_host, offs));
    *ends = tn_tensor_data(*on_host);
    *furthest = 0;
    for (int64_t i = 0; i < tn_tensor_numel(offs); i++) {
        const int64_t end = (*ends)[i];
        if (end < 0 || end > limit)
            return FAIL(TN_ERROR_ARGUMENT,
                        "'offs' holds %" PRId64 ", which is not in 0 to %" PRId64, end, limit);
        *furthest = max_i64(*furthest, end);
    }
    return TN_OK;
}

/* PyTorch starts each row of the result on 16 bytes, which cuBLAS's choice of kernel goes by. */
static tn_status padded_temporary(Call *call, View *view, const Shape *shape, tn_dtype dtype) {
    Shape padded = *shape;
    const int last = shape->rank - 1;
    padded.sizes[last] = round_up(shape->sizes[last], 16 / dtype_size(dtype));
    TRY(call_temporary(call, view, &padded, row_major(padded.rank), dtype));
    view_narrow(view, last, 0, shape->sizes[last]);
    return TN_OK;
}

static tn_status multiply(Call *call, View result, const View *a, const View *b) {
    tn_tensor *into = AS_TENSOR(result);
    return result.dtype == a->dtype ? tn_matmul(call->context, &into, AS_TENSOR(*a), AS_TENSOR(*b))
                                    : multiply_into_float32(call, &into, a, b);
}

static Matrix matrix_of(const View *view) {
    const int rank = view->shape.rank;
    return (Matrix){view_data(view), view->dtype, rank == 3 ? view->strides[0] : 0,
                    view->strides[rank - 2], view->strides[rank - 1]};
}

static Gemm gemm_of(const GroupedMmArgs *args, int64_t rows, const View *results) {
    const View *a = &args->input->view, *b = &args->mat2->view;
    return (Gemm){tn_tensor_numel(args->offs),
                  rows,
                  size_from_end(b, 1),
                  size_from_end(a, 1),
                  matrix_of(a),
                  matrix_of(b),
                  .output = view_data(results),
                  .output_dtype = results->dtype,
                  .alpha = 1};
}

/* The host does not wait for the offsets, so it cannot refuse one that is out of range. */
static tn_status multiply_without_waiting(Call *call, const GroupedMmArgs *args,
                                          const View *output) {
    const char *ends;
    TRY(dense_data(call, &ends, args->offs->view, row_major(1)));
    const GroupedGemm whole = {gemm_of(args, size_from_end(output, 2), output),
                               (const int32_t *)ends, .has_device_ends = true,
                               .shares_out_k = output->shape.rank == 3};
    return call_kernel(call, FAMILY_GROUPED_GEMM, TN_FLOAT32, &whole);
}

/* Whether a GroupedGemm with its ends on the host can describe these. */
static bool is_grouped_gemm(const Gemm *gemm, const View *results, const int32_t *ends) {
    const Matrix *a = &gemm->a, *b = &gemm->b;
    const bool b_has_rows = is_row_major(b, gemm->n);
    const int64_t strides = a->row_stride | b->batch_stride | gemm->n | gemm->k |
                            (b_has_rows ? b->row_stride : b->column_stride);
    bool fits =
        gemm->m > 0 && gemm->n > 0 && gemm->k > 0 && is_row_major(a, gemm->k) &&
        (b_has_rows || (b->row_stride == 1 && b->column_stride >= gemm->k)) &&
        results->dtype == a->dtype && view_is_dense_in(results, row_major(2)) &&
        ((uintptr_t)a->data | (uintptr_t)b->data | (uintptr_t)(strides * dtype_size(a->dtype))) %
                16 ==
            0;
    for (int64_t group = 1; group < gemm->batch; group++)
        fits &= ends[group] >= ends[group - 1];
    return fits;
}

/* What lies past the last group is zero, where PyTorch leaves it unset. */
static tn_status multiply_groups(Call *call, const GroupedMmArgs *args, View results) {
    const Grouped a = {args->input->view, args->mat2->view.shape.rank == 2},
                  b = {args->mat2->view, a.view.shape.rank == 3},
                  c = {results, a.view.shape.rank == 3};
    const Grouped *sliced = a.view.shape.rank == 2 ? &a : &b;
    const int64_t limit = sliced->view.shape.sizes[sliced->sliced_dim];
    const int32_t *ends;
    int64_t furthest;
    TRY(read_ends(call, &ends, &furthest, args->offs, limit));
    const GroupedGemm whole = {gemm_of(args, furthest, &results), .ends = ends};
    if (b.view.shape.rank == 3 && multiplies_groups_at_once(call, results.dtype) &&
        is_grouped_gemm(&whole.gemm, &results, ends)) {
        TRY(call_kernel(call, FAMILY_GROUPED_GEMM, TN_FLOAT32, &whole));
    } else {
        for (int64_t group = 0, begin = 0; group < whole.gemm.batch; begin = ends[group++]) {
            const View left = group_of(a, group, begin, ends[group]),
                       right = group_of(b, group, begin, ends[group]);
            TRY(multiply(call, group_of(c, group, begin, ends[group]), &left, &right));
        }
    }
    if (results.shape.rank == 3) return TN_OK;
    const View rest = group_of(c, 0, furthest, limit);
    return launch_fill(call, &rest, 0);
}

static tn_status define_grouped_mm(Call *call, const void *arguments) {
    const GroupedMmArgs *args = arguments;
    TRY(check_operands(args));
    const View *a = &args->input->view, *b = &args->mat2->view;
    const int64_t groups = (args->offs ? &args->offs->view : a)->shape.sizes[0];
    for (int i = 0; i < 2; i++) {
        const View *operand = i ? b : a;
        if (operand->shape.rank == 3 && operand->shape.sizes[0] != groups)
            return FAIL(TN_ERROR_SHAPE, "%s does not have a matrix for each of %" PRId64 " groups",
                        view_text(operand).chars, groups);
    }
    const int64_t m = size_from_end(a, 2), n = size_from_end(b, 1);
    const Shape shape = a->shape.rank == b->shape.rank ? SHAPE(groups, m, n) : SHAPE(m, n);
    View output, results;
    const bool needs_no_wait = a->shape.rank == 2 && groups > 0 && view_numel(a) > 0 && n > 0 &&
                               reads_ends_on_device(call, a->dtype);
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&shape, a->dtype, row_major(shape.rank),
                                 needs_no_wait ? NEEDS_DENSE : TAKES_ANY}));
    if (needs_no_wait) return multiply_without_waiting(call, args, &output);
    /* Each matmul may fail for want of memory, so none may write the caller's tensor. */
    const tn_dtype dtype = groups_sum_in_one_chain(call, a->dtype) ? TN_FLOAT32 : a->dtype;
    const bool writes_output =
        !*call->slots[0] && dtype == a->dtype && n * dtype_size(dtype) % 16 == 0;
    results = output;
    if (!writes_output) TRY(padded_temporary(call, &results, &shape, dtype));
    TRY(args->offs ? multiply_groups(call, args, results) : multiply(call, results, a, b));
    return writes_output ? TN_OK : launch_convert(call, &output, &results);
}

/* Two matrices share K out among the groups. */
static tn_cost grouped_mm_cost(const FinishedCall *call) {
    const GroupedMmArgs *args = call->arguments;
    const bool slices_k = trailing_size(args->input, 3) == 0 && trailing_size(args->mat2, 3) == 0;
    return slices_k ? cost_of_multiply_adds(call,
                                            elements_in(args->input) * trailing_size(args->mat2, 1))
                    : gemm_cost(call, args->input);
}

static const tn_workload_info grouped_mm_workload = {
    &batched_gemm_shape, ARGUMENTS(SIZED("input", "abc", NORMAL), SIZED("mat2", "acd", NORMAL))};

static void draw_grouped_mm(const Sampler *s) {
    const Shape sizes = sample_gemm_sizes(s), groups = SHAPE(sample_int(s, 0, 3));
    const int64_t m = sizes.sizes[0], k = sizes.sizes[1], n = sizes.sizes[2];
    const bool slices_a = !sample_one_in(s, 3), slices_b = sample_one_in(s, 2);
    put_floats(s, "input", joined_shape(slices_a ? (Shape){0} : groups, SHAPE(m, k)));
    put_floats(s, "mat2", joined_shape(slices_b ? (Shape){0} : groups, SHAPE(k, n)));
    if (slices_a || slices_b)
        put_between(s, "offs", groups, TN_INT32, 0, (double)(!slices_b ? m : slices_a ? k : n));
}

const Op op_grouped_mm = {
    .info = {"_grouped_mm", "input @ mat2 for each group; offs ends the groups of a 2-D operand", 1,
             .aten = "_grouped_mm", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .is_exact_on_samples = true, .workload = &grouped_mm_workload},
    .define = define_grouped_mm,
    PARAMS(grouped_mm_params),
    .cost = grouped_mm_cost,
    .draw_sample = draw_grouped_mm,
};

tn_status tn_grouped_mm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                        const tn_tensor *mat2, const tn_tensor *offs, tn_dtype out_dtype) {
    return dispatch(&op_grouped_mm, context, &out, &(GroupedMmArgs){input, mat2, offs, out_dtype});
}
