/* The ops that choose one element of each slice: max, min, kthvalue and the medians. */
#include "dispatch/op_table.h"
#include "ops/pointwise/elementwise.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"
#include "ops/sort/slices.h"

#include <inttypes.h>
#include <math.h>
#include <tenon/ops.h>
#include <tenon/sort.h>

typedef struct ChoiceArgs {
    const tn_tensor *input;
    int64_t dim;
    bool keepdim;
    int64_t k;
} ChoiceArgs;

static const Param choice_params[] = {
    PARAM(ChoiceArgs, input, TENSOR, REQUIRED),
    PARAM(ChoiceArgs, dim, INT, REQUIRED),
    PARAM(ChoiceArgs, keepdim, BOOL, "false"),
};

static const Param kthvalue_params[] = {
    PARAM(ChoiceArgs, input, TENSOR, REQUIRED),
    PARAM(ChoiceArgs, k, INT, REQUIRED),
    PARAM(ChoiceArgs, dim, INT, "-1"),
    PARAM(ChoiceArgs, keepdim, BOOL, "false"),
};

/* Fills in all of the problem but its rank. */
static tn_status start_choice(Call *call, Sort *sort, View *indices, const ChoiceArgs *args) {
    const View *input = &args->input->view;
    bool reduces[MAX_DIMS] = {false};
    int dim;
    TRY(wrap_dim(&dim, args->dim, &input->shape));
    if (slice_length(input, dim) == 0)
        return FAIL(TN_ERROR_SHAPE, "there is no answer over the empty dim %d of %s", dim,
                    view_text(input).chars);
    reduces[dim] = true;
    const Shape shape = shape_reduced(&input->shape, reduces, args->keepdim);
    TRY(ask_for_results(call, sort, indices, &shape, row_major(shape.rank), input->dtype));
    return describe_slices(call, sort, input, dim, row_major(input->shape.rank));
}

static tn_status run_slices(const Call *call, Family family, const Sort *sort) {
    return slice_count(sort) == 0 ? TN_OK : call_kernel(call, family, TN_INT64, sort);
}

typedef tn_status IndexFinder(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                              tn_ints dim, bool keepdim);

static tn_status run_extreme(Call *call, const ChoiceArgs *args, IndexFinder *find) {
    Sort sort = {.kind = SORT_KTH};
    View indices;
    TRY(start_choice(call, &sort, &indices, args));
    TRY(find(call->context, &(tn_tensor *){AS_TENSOR(indices)}, args->input, TN_INTS(args->dim),
             args->keepdim));
    return run_slices(call, FAMILY_PICK, &sort);
}

static tn_status define_max(Call *call, const void *arguments) {
    return run_extreme(call, arguments, tn_argmax);
}

static tn_status define_min(Call *call, const void *arguments) {
    return run_extreme(call, arguments, tn_argmin);
}

static tn_status define_kthvalue(Call *call, const void *arguments) {
    const ChoiceArgs *args = arguments;
    Sort sort = {SORT_KTH, .count = args->k};
    View indices;
    TRY(require_numbers(&args->input->view));
    TRY(start_choice(call, &sort, &indices, args));
    if (args->k < 1 || args->k > sort.length)
        return FAIL(TN_ERROR_ARGUMENT, "k is %" PRId64 ", not from 1 to %" PRId64, args->k,
                    sort.length);
    return run_slices(call, FAMILY_SORT, &sort);
}

static tn_status run_medians(const Call *call, Sort *sort) {
    sort->count = (sort->length + 1) / 2;
    return run_slices(call, FAMILY_SORT, sort);
}

static tn_status define_median_dim(Call *call, const void *arguments) {
    const ChoiceArgs *args = arguments;
    Sort sort = {.kind = SORT_MEDIAN};
    View indices;
    TRY(require_numbers(&args->input->view));
    TRY(start_choice(call, &sort, &indices, args));
    return run_medians(call, &sort);
}

static tn_status define_median(Call *call, const void *arguments) {
    View input = ((const UnaryArgs *)arguments)->input->view, output, median;
    const Shape none = {0};
    TRY(require_numbers(&input));
    TRY(call_result(call, &output, 0, (ResultSpec){&none, input.dtype, row_major(0), TAKES_ANY}));
    if (view_numel(&input) == 0) return launch_fill(call, &output, (double)NAN);

    TRY(ensure_shape(call, &input, &SHAPE(view_numel(&input))));
    TRY(call_temporary(call, &median, &none, row_major(0), input.dtype));
    Sort sort = {SORT_MEDIAN, .values = view_data(&median)};
    TRY(describe_slices(call, &sort, &input, 0, row_major(1)));
    TRY(run_medians(call, &sort));
    /* With no index to tell them apart, zeros and NaNs are to be what a reduction makes of them. */
    return tn_amax(call->context, &(tn_tensor *){AS_TENSOR(output)}, AS_TENSOR(median), TN_NO_INTS,
                   false);
}

static void draw_choice(const Sampler *s) {
    const Shape shape = put_input(s, 0, sample_dtype(s));
    if (!has_param(s, "dim")) return;
    const int dim = put_dim(s, shape);
    put_flag(s, "keepdim");
    if (has_param(s, "k"))
        put_text(s, "k", "%" PRId64,
                 sample_int(s, 1, shape.rank ? max_i64(shape.sizes[dim], 1) : 1));
}

static const tn_workload_info kthvalue_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), FIXED("k", "2"))};

const Op op_max = {
    .info = {"max", "the first largest element along dim, and its index", 2, .aten = "max",
             AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_INDEX, .workload = &last_dim_workload},
    .define = define_max,
    PARAMS(choice_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_choice,
};

const Op op_min = {
    .info = {"min", "the first smallest element along dim, and its index", 2, .aten = "min",
             AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_INDEX, .workload = &last_dim_workload},
    .define = define_min,
    PARAMS(choice_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_choice,
};

const Op op_kthvalue = {
    .info = {"kthvalue", "the k-th smallest element along dim, and its index", 2,
             .aten = "kthvalue", AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_INDEX,
             .workload = &kthvalue_workload},
    .define = define_kthvalue,
    PARAMS(kthvalue_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_choice,
};

const Op op_median = {
    .info = {"median", "the lower median of all the elements", 1, .aten = "median",
             AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_VALUES, .workload = &unary_workload},
    .define = define_median,
    PARAMS(unary_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_choice,
};

/* ATen has it as an overload of `median`. */
const Op op_median_dim = {
    .info = {"median_dim", "the lower median along dim, and its index", 2, .aten = "",
             AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_INDEX, .workload = &last_dim_workload},
    .define = define_median_dim,
    PARAMS(choice_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_choice,
};

tn_status tn_max(const tn_context *context, tn_tensor **values, tn_tensor **indices,
                 const tn_tensor *input, int64_t dim, bool keepdim) {
    return dispatch(&op_max, context, (tn_tensor * *[]){values, indices},
                    &(ChoiceArgs){input, dim, .keepdim = keepdim});
}

tn_status tn_min(const tn_context *context, tn_tensor **values, tn_tensor **indices,
                 const tn_tensor *input, int64_t dim, bool keepdim) {
    return dispatch(&op_min, context, (tn_tensor * *[]){values, indices},
                    &(ChoiceArgs){input, dim, .keepdim = keepdim});
}

tn_status tn_kthvalue(const tn_context *context, tn_tensor **values, tn_tensor **indices,
                      const tn_tensor *input, int64_t k, int64_t dim, bool keepdim) {
    return dispatch(&op_kthvalue, context, (tn_tensor * *[]){values, indices},
                    &(ChoiceArgs){input, dim, keepdim, k});
}

tn_status tn_median(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_median, context, &out, &(UnaryArgs){input});
}

tn_status tn_median_dim(const tn_context *context, tn_tensor **values, tn_tensor **indices,
                        const tn_tensor *input, int64_t dim, bool keepdim) {
    return dispatch(&op_median_dim, context, (tn_tensor * *[]){values, indices},
                    &(ChoiceArgs){input, dim, .keepdim = keepdim});
}
