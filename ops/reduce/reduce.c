/* sum, mean, var, std, vector_norm, amax, amin and argmax. */
#include "dispatch/iterator.h"
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/pointwise/launch.h"
#include "ops/reduce/plan.h"
#include "ops/samples.h"

#include <math.h>
#include <tenon/ops.h>

typedef struct ReduceArgs {
    const tn_tensor *input;
    tn_ints dim;
    bool keepdim;
    tn_dtype dtype;
    double correction;
    double ord;
} ReduceArgs;

static const Param sum_params[] = {
    PARAM(ReduceArgs, input, TENSOR, REQUIRED),
    PARAM(ReduceArgs, dim, INTS, "none"),
    PARAM(ReduceArgs, keepdim, BOOL, "false"),
    PARAM(ReduceArgs, dtype, DTYPE, "none"),
};

static const Param variance_params[] = {
    PARAM(ReduceArgs, input, TENSOR, REQUIRED),
    PARAM(ReduceArgs, dim, INTS, "none"),
    PARAM(ReduceArgs, correction, FLOAT, "1"),
    PARAM(ReduceArgs, keepdim, BOOL, "false"),
};

static const Param norm_params[] = {
    PARAM(ReduceArgs, input, TENSOR, REQUIRED), PARAM(ReduceArgs, ord, FLOAT, "2"),
    PARAM(ReduceArgs, dim, INTS, "none"),       PARAM(ReduceArgs, keepdim, BOOL, "false"),
    PARAM(ReduceArgs, dtype, DTYPE, "none"),
};

static const Param extreme_params[] = {
    PARAM(ReduceArgs, input, TENSOR, REQUIRED),
    PARAM(ReduceArgs, dim, INTS, "none"),
    PARAM(ReduceArgs, keepdim, BOOL, "false"),
};

/* A reduction on its way from arguments to a problem. */
typedef struct Request {
    View input;
    tn_dtype output_dtype;
    bool reduces[MAX_DIMS];
    int64_t count; /* elements per output */
    bool keepdim;
    Formula formula;
} Request;

static tn_status start_request(Request *request, const ReduceArgs *args, ReduceOp reduce_op) {
    *request = (Request){
        .input = args->input->view,
        .output_dtype = args->dtype ? args->dtype : args->input->view.dtype,
        .count = 1,
        .keepdim = args->keepdim,
        .formula = {.reduce_op = reduce_op, .divisor = 1, .root = 1},
    };
    const Shape *shape = &request->input.shape;
    TRY(select_dims(request->reduces, args->dim, shape));
    for (int dim = 0; dim < shape->rank; dim++)
        if (request->reduces[dim]) request->count *= shape->sizes[dim];
    return TN_OK;
}

/* Drops from `view` the reduced dims, or all the others. */
static View without(View view, const Request *request, bool reduced) {
    for (int dim = view.shape.rank - 1; dim >= 0; dim--)
        if (request->reduces[dim] == reduced) view_remove_dim(&view, dim);
    return view;
}

/* Whether a kept dim lies between reduced ones in memory. */
static bool are_reduced_apart(const Request *request) {
    const Shape *shape = &request->input.shape;
    const DimOrder order = stride_order_of(&request->input);
    int runs = 0;
    bool in_run = false;
    for (int i = 0; i < shape->rank; i++) {
        const int dim = order.dims[i];
        if (shape->sizes[dim] == 1) continue;
        runs += request->reduces[dim] && !in_run;
        in_run = request->reduces[dim];
    }
    return runs > 1;
}

/* The extremes of bools, which are `any` and `all`, can take them eight at a time. */
static void read_bools_as_words(Reduction *problem) {
    const ReduceOp reduce_op = problem->formula.reduce_op;
    Loop *reduced = &problem->reduced;
    Operand *input = reduced->operands, *start = &problem->kept.operands[1];
    const int64_t word = dtype_size(TN_INT64);
    if ((reduce_op != REDUCE_MAX && reduce_op != REDUCE_MIN) || input->strides[0] != 1) return;
    int64_t offsets = (int64_t)(uintptr_t)input->data | reduced->sizes[0];
    for (int dim = 1; dim < reduced->rank; dim++)
        offsets |= input->strides[dim];
    for (int dim = 0; dim < problem->kept.rank; dim++)
        if (problem->kept.sizes[dim] > 1) offsets |= start->strides[dim];
    if (offsets % word != 0) return;
    problem->formula.term = reduce_op == REDUCE_MAX ? TERM_NONZERO : TERM_ALL_BYTES;
    input->dtype = start->dtype = TN_INT64;
    input->strides[0] = word;
    reduced->sizes[0] /= word;
    reduced->count /= word;
}

static tn_status run_request(Call *call, Request *request) {
    const ReduceOp reduce_op = request->formula.reduce_op;
    const Shape shape = shape_reduced(&request->input.shape, request->reduces, request->keepdim);
    View output;
    TRY(call_result(
        call, &output, 0,
        (ResultSpec){&shape, request->output_dtype, row_major(shape.rank), TAKES_STRIDES}));
    if (view_numel(&output) == 0) return TN_OK;
    if (reduce_op != REDUCE_ARGMAX)
        TRY(ensure_readable_as(call, &request->input,
                               reduced_element_dtype(call, &request->formula, request->output_dtype,
                                                     are_reduced_apart(request))));
    if (request->keepdim) output = without(output, request, true);

    const View kept = without(request->input, request, true);
    const View reduced = without(request->input, request, false);
    const DimOrder reduced_order = reduce_op == REDUCE_ARGMAX || reduces_in_index_order(call)
                                       ? row_major(reduced.shape.rank)
                                       : stride_order_of(&reduced);
    Reduction problem; /* not cleared, which a small call would feel */
    problem.formula = request->formula;
    loop_build(&problem.kept, &kept.shape, stride_order_of(&kept), (const View *[]){&output, &kept},
               2);
    loop_build(&problem.reduced, &reduced.shape, reduced_order, (const View *[]){&reduced}, 1);
    if (reduced.dtype == TN_BOOL) read_bools_as_words(&problem);

    const bool accumulates =
        reduce_op == REDUCE_SUM || reduce_op == REDUCE_PRODUCT || reduce_op == REDUCE_MOMENTS;
    const tn_dtype value_dtype =
        accumulates ? accumulator_type(request->output_dtype, call->device, call->settings)
                    : value_type(request->input.dtype);
    return call_kernel(call, FAMILY_REDUCE, value_dtype, &problem);
}

static tn_status require_elements(const Request *request) {
    if (request->count > 0) return TN_OK;
    return FAIL(TN_ERROR_SHAPE, "there is no answer over the empty dims of %s",
                view_text(&request->input).chars);
}

static tn_status run_total(Call *call, const ReduceArgs *args, ReduceOp reduce_op) {
    Request request;
    TRY(start_request(&request, args, reduce_op));
    if (!args->dtype && !is_floating(request.input.dtype)) request.output_dtype = TN_INT64;
    return run_request(call, &request);
}

static tn_status define_sum(Call *call, const void *arguments) {
    return run_total(call, arguments, REDUCE_SUM);
}

static tn_status define_prod(Call *call, const void *arguments) {
    return run_total(call, arguments, REDUCE_PRODUCT);
}

static tn_status define_mean(Call *call, const void *arguments) {
    Request request;
    TRY(start_request(&request, arguments, REDUCE_SUM));
    TRY(require_floating(request.output_dtype));
    request.formula.divisor = (double)request.count;
    request.formula.is_mean = true;
    return run_request(call, &request);
}

static tn_status run_variance(Call *call, const ReduceArgs *args, double root) {
    Request request;
    TRY(start_request(&request, args, REDUCE_MOMENTS));
    TRY(require_floating(request.input.dtype));
    request.formula.divisor =
        request.count == 0 ? 0 : fmax((double)request.count - args->correction, 0);
    request.formula.root = root;
    return run_request(call, &request);
}

static tn_status define_var(Call *call, const void *arguments) {
    return run_variance(call, arguments, 1);
}
static tn_status define_std(Call *call, const void *arguments) {
    return run_variance(call, arguments, 2);
}

Formula norm_formula(double ord) {
    if (isinf(ord))
        return (Formula){ord > 0 ? REDUCE_MAX : REDUCE_MIN, TERM_MAGNITUDE, .divisor = 1,
                         .root = 1};
    if (ord == 0) return (Formula){REDUCE_SUM, TERM_NONZERO, .divisor = 1, .root = 1};
    const Term term = ord == 1 ? TERM_MAGNITUDE : ord == 2 ? TERM_SQUARE : TERM_POWER;
    return (Formula){REDUCE_SUM, term, .power = ord, .divisor = 1, .root = ord};
}

static tn_status define_vector_norm(Call *call, const void *arguments) {
    const ReduceArgs *args = arguments;
    Request request;
    TRY(start_request(&request, args, REDUCE_SUM));
    TRY(require_floating(request.input.dtype));
    TRY(require_floating(request.output_dtype));
    if (args->ord < 0 || isinf(args->ord)) TRY(require_elements(&request));
    const bool is_magnitude = request.count == 1 && args->ord != 0 && takes_magnitude_as_norm(call);
    request.formula = norm_formula(is_magnitude ? 1 : args->ord);
    return run_request(call, &request);
}

static tn_status run_extreme(Call *call, const ReduceArgs *args, ReduceOp reduce_op, Term term) {
    Request request;
    TRY(start_request(&request, args, reduce_op));
    TRY(require_elements(&request));
    request.formula.term = term;
    if (reduce_op == REDUCE_ARGMAX) request.output_dtype = TN_INT64;
    return run_request(call, &request);
}

static tn_status define_amax(Call *call, const void *arguments) {
    return run_extreme(call, arguments, REDUCE_MAX, TERM_ITSELF);
}
static tn_status define_amin(Call *call, const void *arguments) {
    return run_extreme(call, arguments, REDUCE_MIN, TERM_ITSELF);
}
static tn_status define_argmax(Call *call, const void *arguments) {
    return run_extreme(call, arguments, REDUCE_ARGMAX, TERM_ITSELF);
}

static tn_status define_argmin(Call *call, const void *arguments) {
    return run_extreme(call, arguments, REDUCE_ARGMAX, TERM_OPPOSITE);
}

static const tn_workload_info prod_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NEAR_ONE), FIXED("dim", "-1"))};

/* Few enough factors that no partial product leaves float16's range. */
static void draw_prod(const Sampler *s) {
    const Shape shape = sample_shape(s, 0, 3, 12);
    put_typed(s, "input", shape, sample_dtype(s));
    put_reduced_dims(s, shape);
}

static void draw_variance(const Sampler *s) {
    draw_reduction(s);
    put_text(s, "correction", "%d", (int)sample_int(s, 0, 2));
}

static void draw_vector_norm(const Sampler *s) {
    static const char *const orders[] = {"2", "1", "0", "3", "inf", "-inf"};
    draw_reduction(s);
    put_text(s, "ord", "%s", orders[sample_int(s, 0, COUNT_OF(orders) - 1)]);
}

const Op op_sum = {
    .info = {"sum", "the sum; integers give int64", 1, .aten = "sum", AUTOCAST(NEVER, TO_FLOAT32),
             .rounding = TN_ROUNDS, .is_exact_on_integers = true, .is_exact_on_samples = true,
             .workload = &last_dim_workload},
    .define = define_sum,
    PARAMS(sum_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_reduction,
};

const Op op_prod = {
    .info = {"prod", "the product; integers give int64", 1, .aten = "prod",
             AUTOCAST(TO_FLOAT32, TO_FLOAT32), .rounding = TN_ROUNDS, .is_exact_on_integers = true,
             .workload = &prod_workload},
    .define = define_prod,
    PARAMS(sum_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_prod,
};

const Op op_mean = {
    .info = {"mean", "the mean", 1, .aten = "mean", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &last_dim_workload},
    .define = define_mean,
    PARAMS(sum_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_reduction,
};

const Op op_var = {
    .info = {"var", "the variance", 1, .aten = "var", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &last_dim_workload},
    .define = define_var,
    PARAMS(variance_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_variance,
};

const Op op_std = {
    .info = {"std", "the standard deviation", 1, .aten = "std", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &last_dim_workload},
    .define = define_std,
    PARAMS(variance_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_variance,
};

const Op op_vector_norm = {
    .info = {"vector_norm", "the ord-norm", 1, .aten = "linalg_vector_norm",
             AUTOCAST(NEVER, TO_FLOAT32), .rounding = TN_ROUNDS, .workload = &last_dim_workload},
    .define = define_vector_norm,
    PARAMS(norm_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_vector_norm,
};

const Op op_amax = {
    .info = {"amax", "the largest element", 1, .aten = "amax", AUTOCAST(NEVER, NEVER),
             .rounding = TN_SELECTS_VALUES, .workload = &last_dim_workload},
    .define = define_amax,
    PARAMS(extreme_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_reduction,
};

const Op op_amin = {
    .info = {"amin", "the smallest element", 1, .aten = "amin", AUTOCAST(NEVER, NEVER),
             .rounding = TN_SELECTS_VALUES, .workload = &last_dim_workload},
    .define = define_amin,
    PARAMS(extreme_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_reduction,
};

const Op op_argmax = {
    .info = {"argmax", "the first largest element's index", 1, .aten = "argmax",
             AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_INDEX, .workload = &last_dim_workload},
    .define = define_argmax,
    PARAMS(extreme_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_reduction,
};

const Op op_argmin = {
    .info = {"argmin", "the first smallest element's index", 1, .aten = "argmin",
             AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_INDEX, .workload = &last_dim_workload},
    .define = define_argmin,
    PARAMS(extreme_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_reduction,
};

tn_status tn_sum(const tn_context *context, tn_tensor **out, const tn_tensor *input, tn_ints dim,
                 bool keepdim, tn_dtype dtype) {
    return dispatch(&op_sum, context, &out, &(ReduceArgs){input, dim, keepdim, .dtype = dtype});
}

tn_status tn_mean(const tn_context *context, tn_tensor **out, const tn_tensor *input, tn_ints dim,
                  bool keepdim, tn_dtype dtype) {
    return dispatch(&op_mean, context, &out, &(ReduceArgs){input, dim, keepdim, .dtype = dtype});
}

tn_status tn_var(const tn_context *context, tn_tensor **out, const tn_tensor *input, tn_ints dim,
                 double correction, bool keepdim) {
    return dispatch(&op_var, context, &out,
                    &(ReduceArgs){input, dim, keepdim, .correction = correction});
}

tn_status tn_std(const tn_context *context, tn_tensor **out, const tn_tensor *input, tn_ints dim,
                 double correction, bool keepdim) {
    return dispatch(&op_std, context, &out,
                    &(ReduceArgs){input, dim, keepdim, .correction = correction});
}

tn_status tn_vector_norm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                         double ord, tn_ints dim, bool keepdim, tn_dtype dtype) {
    return dispatch(&op_vector_norm, context, &out,
                    &(ReduceArgs){input, dim, keepdim, dtype, .ord = ord});
}

tn_status tn_amax(const tn_context *context, tn_tensor **out, const tn_tensor *input, tn_ints dim,
                  bool keepdim) {
    return dispatch(&op_amax, context, &out, &(ReduceArgs){input, dim, .keepdim = keepdim});
}

tn_status tn_amin(const tn_context *context, tn_tensor **out, const tn_tensor *input, tn_ints dim,
                  bool keepdim) {
    return dispatch(&op_amin, context, &out, &(ReduceArgs){input, dim, .keepdim = keepdim});
}

tn_status tn_argmax(const tn_context *context, tn_tensor **out, const tn_tensor *input, tn_ints dim,
                    bool keepdim) {
    return dispatch(&op_argmax, context, &out, &(ReduceArgs){input, dim, .keepdim = keepdim});
}

tn_status tn_argmin(const tn_context *context, tn_tensor **out, const tn_tensor *input, tn_ints dim,
                    bool keepdim) {
    return dispatch(&op_argmin, context, &out, &(ReduceArgs){input, dim, .keepdim = keepdim});
}

tn_status tn_prod(const tn_context *context, tn_tensor **out, const tn_tensor *input, tn_ints dim,
                  bool keepdim, tn_dtype dtype) {
    return dispatch(&op_prod, context, &out, &(ReduceArgs){input, dim, keepdim, .dtype = dtype});
}
