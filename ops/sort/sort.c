/* sort, argsort and topk. */
#include "dispatch/iterator.h"
#include "dispatch/op_table.h"
#include "ops/samples.h"
#include "ops/sort/slices.h"

#include <inttypes.h>
#include <tenon/sort.h>

typedef struct SortArgs {
    const tn_tensor *input;
    int64_t dim;
    bool descending, stable;
} SortArgs;

static const Param sort_params[] = {
    PARAM(SortArgs, input, TENSOR, REQUIRED),
    PARAM(SortArgs, dim, INT, "-1"),
    PARAM(SortArgs, descending, BOOL, "false"),
    PARAM(SortArgs, stable, BOOL, "false"),
};

static tn_status define_sort(Call *call, const void *arguments) {
    const SortArgs *args = arguments;
    const View *input = &args->input->view;
    const DimOrder order = stride_order_of(input);
    int dim;
    TRY(wrap_dim(&dim, args->dim, &input->shape));
    Sort sort = {SORT_ALL, .count = slice_length(input, dim), .descending = args->descending,
                 .may_reorder_ties = !args->stable};
    View indices;
    TRY(ask_for_results(call, &sort, &indices, &input->shape, order, input->dtype));
    if (view_numel(&indices) == 0) return TN_OK;
    TRY(describe_slices(call, &sort, input, dim, order));
    return call_kernel(call, FAMILY_SORT, TN_INT64, &sort);
}

static void draw_sort(const Sampler *s) {
    put_dim(s, put_input(s, 0, sample_dtype(s)));
    put_flag(s, "descending");
    put_flag(s, "stable");
}

const Op op_sort = {
    .info = {"sort", "the elements in order along dim, and their indices", 2, .aten = "sort",
             AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_INDEX, .workload = &last_dim_workload},
    .define = define_sort,
    PARAMS(sort_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_sort,
};

const Op op_argsort = {
    .info = {"argsort", "the indices that sort gives", 1, .aten = "argsort", AUTOCAST(NEVER, NEVER),
             .rounding = TN_SELECTS_INDEX, .workload = &last_dim_workload},
    .define = define_sort,
    PARAMS(sort_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_sort,
};

tn_status tn_sort(const tn_context *context, tn_tensor **values, tn_tensor **indices,
                  const tn_tensor *input, int64_t dim, bool descending, bool stable) {
    return dispatch(&op_sort, context, (tn_tensor * *[]){values, indices},
                    &(SortArgs){input, dim, descending, stable});
}

tn_status tn_argsort(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                     int64_t dim, bool descending, bool stable) {
    return dispatch(&op_argsort, context, &out, &(SortArgs){input, dim, descending, stable});
}

typedef struct TopkArgs {
    const tn_tensor *input;
    int64_t k, dim;
    bool largest, sorted;
} TopkArgs;

static const Param topk_params[] = {
    PARAM(TopkArgs, input, TENSOR, REQUIRED), PARAM(TopkArgs, k, INT, REQUIRED),
    PARAM(TopkArgs, dim, INT, "-1"),          PARAM(TopkArgs, largest, BOOL, "true"),
    PARAM(TopkArgs, sorted, BOOL, "true"),
};

static tn_status define_topk(Call *call, const void *arguments) {
    const TopkArgs *args = arguments;
    const View *input = &args->input->view;
    Shape shape = input->shape;
    const DimOrder order = row_major(shape.rank);
    int dim;
    TRY(wrap_dim(&dim, args->dim, &shape));
    TRY(require_numbers(input));
    if (args->k < 0 || args->k > slice_length(input, dim))
        return FAIL(TN_ERROR_ARGUMENT, "cannot take %" PRId64 " elements along dim %d of %s",
                    args->k, dim, view_text(input).chars);
    shape.sizes[dim] = args->k;
    Sort sort = {SORT_TOP_K, .count = shape.rank ? args->k : 1, .descending = args->largest,
                 .may_reorder_ties = true, .may_stay_unsorted = !args->sorted};
    View indices;
    TRY(ask_for_results(call, &sort, &indices, &shape, order, input->dtype));
    if (view_numel(&indices) == 0) return TN_OK;
    TRY(describe_slices(call, &sort, input, dim, order));
    return call_kernel(call, FAMILY_SORT, TN_INT64, &sort);
}

static const tn_workload_info topk_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), FIXED("k", "8"))};

/* Always sorted, since otherwise no two kernels need agree on the values' order. */
static void draw_topk(const Sampler *s) {
    const Shape shape = put_input(s, 0, sample_dtype(s));
    const int dim = put_dim(s, shape);
    const int64_t length = shape.rank ? shape.sizes[dim] : 1;
    put_text(s, "k", "%" PRId64,
             sample_int(s, 0, sample_one_in(s, 2) ? length : min_i64(length, 8)));
    put_flag(s, "largest");
}

const Op op_topk = {
    .info = {"topk", "the k largest or smallest elements along dim, and their indices", 2,
             .aten = "topk", AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_INDEX,
             .workload = &topk_workload},
    .define = define_topk,
    PARAMS(topk_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_topk,
};

tn_status tn_topk(const tn_context *context, tn_tensor **values, tn_tensor **indices,
                  const tn_tensor *input, int64_t k, int64_t dim, bool largest, bool sorted) {
    return dispatch(&op_topk, context, (tn_tensor * *[]){values, indices},
                    &(TopkArgs){input, k, dim, largest, sorted});
}
