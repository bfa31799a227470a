/* gather and the scatter ops, whose index has an entry for each element that moves. */
#include "dispatch/op_table.h"
#include "ops/index/launch.h"
#include "ops/pointwise/elementwise.h"
#include "ops/samples.h"

#include <tenon/indexing.h>

/* These ops take a 0-dim tensor for a vector of one element. */
static View at_least_1d(View view) {
    if (view.shape.rank == 0) view_insert_dim(&view, 0);
    return view;
}

/* The index may be longer than `view` only in `free_dim`. */
static tn_status check_within(const View *index, const View *view, const char *name, int free_dim) {
    bool fits = index->shape.rank == view->shape.rank;
    for (int dim = 0; fits && dim < index->shape.rank; dim++)
        fits = dim == free_dim || index->shape.sizes[dim] <= view->shape.sizes[dim];
    return fits ? TN_OK
                : FAIL(TN_ERROR_SHAPE, "the index %s does not fit within '%s', which is %s",
                       view_text(index).chars, name, view_text(view).chars);
}

typedef struct ScatterArgs {
    const tn_tensor *input;
    int64_t dim;
    const tn_tensor *index, *src;
    int reduce;
    bool include_self;
} ScatterArgs;

#define INDEX_PARAMS                                                                               \
    PARAM(ScatterArgs, input, TENSOR, REQUIRED), PARAM(ScatterArgs, dim, INT, REQUIRED),           \
        PARAM(ScatterArgs, index, TENSOR, REQUIRED)

static const Param gather_params[] = {INDEX_PARAMS};

static tn_status define_gather(Call *call, const void *arguments) {
    const ScatterArgs *args = arguments;
    const View input = at_least_1d(args->input->view), index = at_least_1d(args->index->view);
    const Shape *shape = &args->index->view.shape;
    int dim;
    TRY(wrap_dim(&dim, args->dim, &input.shape));
    if (view_numel(&index) > 0) {
        TRY(require_indices(&index));
        TRY(check_within(&index, &input, "input", dim));
    }
    View output, origin = input;
    TRY(call_result(call, &output, 0,
                    (ResultSpec){shape, input.dtype, row_major(shape->rank), TAKES_STRIDES}));
    output = at_least_1d(output);
    origin.shape = index.shape;
    origin.strides[dim] = 0;
    const IndexedDim indexed = {index, input.shape.sizes[dim],
                                input.strides[dim] * dtype_size(input.dtype), INDEX_STRICT};
    return launch_lookup(call, LOOKUP_ELEMENTS, &output, indexed, &origin);
}

static tn_cost gather_cost(const FinishedCall *call) {
    return cost_of_lookup(call, ((const ScatterArgs *)call->arguments)->input);
}

/* Returns the index's shape. */
static Shape put_input_and_index(const Sampler *s, tn_dtype dtype) {
    Shape shape = put_input(s, 1, dtype);
    const int dim = put_dim(s, shape);
    const int64_t size = shape.sizes[dim];
    const int shortened = (int)sample_int(s, 0, 2 * (int64_t)shape.rank);
    if (shortened < shape.rank) shape.sizes[shortened] = sample_int(s, 0, shape.sizes[shortened]);
    shape.sizes[dim] = sample_int(s, 1, 6);
    put_indices(s, "index", shape, size);
    return shape;
}

static void draw_gather(const Sampler *s) {
    put_input_and_index(s, sample_dtype(s));
}

static const tn_workload_info gather_workload = {
    &matrix_shape,
    ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("index", "*", INDICES), FIXED("dim", "0"))};

const Op op_gather = {
    .info = {"gather", "for each element of index, the one of input that it names along dim", 1,
             .aten = "gather(sparse_grad=)", AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES,
             .workload = &gather_workload},
    .define = define_gather,
    PARAMS(gather_params),
    .cost = gather_cost,
    .draw_sample = draw_gather,
    .takes_storage_only = true,
};

tn_status tn_gather(const tn_context *context, tn_tensor **out, const tn_tensor *input, int64_t dim,
                    const tn_tensor *index) {
    return dispatch(&op_gather, context, &out, &(ScatterArgs){input, dim, .index = index});
}

/* Whether the index is one vector, expanded to name whole slices of the input. */
static bool names_slices(const View *index, const Shape *shape, int dim) {
    for (int d = 0; d < shape->rank; d++)
        if (d != dim && (index->shape.sizes[d] != shape->sizes[d] ||
                         (index->strides[d] != 0 && shape->sizes[d] != 1)))
            return false;
    return true;
}

static tn_status scatter_of_slices(Call *call, Scatter *scatter, Keys *keys, ScatterOp op,
                                   View index, const Shape *shape, int dim) {
    const Slicing slicing = slicing_of(shape, dim, dim + 1);
    bool is_expanded = true; /* as _scatter_via_index_put sees it */
    for (int d = 0; d < shape->rank; d++) {
        is_expanded &= d == dim || index.strides[d] == 0;
        if (d != dim) index.shape.sizes[d] = 1;
    }
    TRY(find_keys(call, keys, &index.shape, &(IndexedDim){index, slicing.size, 1, INDEX_STRICT},
                  1));
    *scatter = scatter_of(op, CALLER_SCATTER, slicing);
    if (!is_expanded) scatter->traits.slice = 1;
    return TN_OK;
}

static tn_status scatter_of_elements(Call *call, Scatter *scatter, Keys *keys, ScatterOp op,
                                     View index, const Shape *shape, int dim) {
    int64_t strides[MAX_DIMS];
    dense_strides(strides, shape, row_major(shape->rank));
    const IndexedDim indexed = {index, shape->sizes[dim], strides[dim], INDEX_STRICT};
    *scatter = scatter_of(op, CALLER_SCATTER, slicing_of(shape, 0, shape->rank));
    int first = 0; /* of the dims within a block */
    for (; first < dim && index.shape.sizes[first] == shape->sizes[first]; first++)
        scatter->blocks *= shape->sizes[first];
    if (first == shape->rank - 1) return find_keys(call, keys, &index.shape, &indexed, 1);

    *keys = (Keys){.rule = INDEX_STRICT, .are_valid = true};
    TRY(call_temporary(call, &keys->view, &index.shape, row_major(shape->rank), TN_INT64));
    /* Only its strides count. */
    View origin = {keys->view.storage, .dtype = TN_UINT8, .shape = index.shape};
    for (int d = first; d < shape->rank; d++)
        origin.strides[d] = d == dim ? 0 : strides[d];
    return launch_lookup(call, LOOKUP_KEYS, &keys->view, indexed, &origin);
}

/* The part of `src` that the index covers. */
static tn_status find_source(Call *call, View *source, const View *src, const View *index,
                             const View *input) {
    if (src->is_number) {
        TRY(check_fits(src, input->dtype));
    } else {
        TRY(require_same_dtype(src, "src", input));
        *source = at_least_1d(*src);
        TRY(check_within(index, source, "src", -1));
        source->shape = index->shape;
        if (!is_host_scalar(src)) return TN_OK;
    }
    TRY(call_temporary(call, source, &index->shape, row_major(index->shape.rank), input->dtype));
    return fill_with_scalar(call, source, src);
}

static tn_status run_scatter(Call *call, const ScatterArgs *args, ScatterOp op,
                             bool excludes_input) {
    const View input = at_least_1d(args->input->view), index = at_least_1d(args->index->view);
    const View *src = &args->src->view;
    const Shape *shape = &args->input->view.shape;
    const DimOrder order = row_major(input.shape.rank);
    int dim;
    TRY(wrap_dim(&dim, args->dim, &input.shape));
    if (op == SCATTER_MEAN && input.dtype == TN_BOOL)
        return FAIL(TN_ERROR_DTYPE, "bool tensors have no mean");

    Scatter scatter = {0};
    Keys keys = {.view = index};
    View source = input, output;
    if (view_numel(&index) > 0) {
        TRY(require_indices(&index));
        TRY(check_within(&index, &input, "input", dim));
        TRY(find_source(call, &source, src, &index, &input));
        TRY((names_slices(&index, &input.shape, dim) ? scatter_of_slices : scatter_of_elements)(
            call, &scatter, &keys, op, index, &input.shape, dim));
    } else if (!src->is_number) {
        TRY(require_same_dtype(src, "src", &input));
    }
    scatter.excludes_input = excludes_input;
    scatter.traits.has_one_value = src->is_number;
    TRY(call_result(call, &output, 0,
                    (ResultSpec){shape, input.dtype, row_major(shape->rank), TAKES_ANY}));
    output = at_least_1d(output);
    return launch_scatter(call, scatter,
                          (ScatterOperands){&output, &input, order, source, order, keys});
}

static const Param scatter_params[] = {
    INDEX_PARAMS,
    PARAM(ScatterArgs, src, OPERAND, REQUIRED),
    CHOICE_PARAM(ScatterArgs, reduce, "none|add|multiply", "none"),
};

static tn_status define_scatter(Call *call, const void *arguments) {
    static const ScatterOp ops[] = {SCATTER_ASSIGN, SCATTER_SUM, SCATTER_PRODUCT};
    const ScatterArgs *args = arguments;
    return run_scatter(call, args, ops[args->reduce], false);
}

static void draw_scatter_add(const Sampler *s) {
    const tn_dtype dtype = sample_dtype(s);
    Shape shape = put_input_and_index(s, dtype);
    shape.sizes[0] += sample_one_in(s, 4);
    put_typed(s, "src", shape, dtype);
}

static void draw_scatter(const Sampler *s) {
    if (sample_one_in(s, 4)) {
        put_input_and_index(s, sample_dtype(s));
        put_halves(s, "src", 0, 4);
    } else {
        draw_scatter_add(s);
    }
    put_text(s, "reduce", "%s", sample_one_in(s, 3) ? "add" : "none");
}

/* A few elements for each column, as in routing to experts, or the gradient of a gather. */
static const tn_workload_info scatter_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("index", "8z", INDICES),
                             SIZED("src", "8z", NORMAL), FIXED("dim", "0"))};

const Op op_scatter = {
    .info = {"scatter",
             "input, with src's elements where index names along dim; the last one stays", 1,
             .aten = "scatter(value=src)", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .is_exact_on_samples = true, .workload = &scatter_workload},
    .define = define_scatter,
    PARAMS(scatter_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_scatter,
};

tn_status tn_scatter(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                     int64_t dim, const tn_tensor *index, const tn_tensor *src) {
    return dispatch(&op_scatter, context, &out, &(ScatterArgs){input, dim, index, .src = src});
}

static const Param scatter_add_params[] = {INDEX_PARAMS, PARAM(ScatterArgs, src, TENSOR, REQUIRED)};

static tn_status define_scatter_add(Call *call, const void *arguments) {
    return run_scatter(call, arguments, SCATTER_SUM, false);
}

const Op op_scatter_add = {
    .info = {"scatter_add", "input, plus src's elements where index names along dim", 1,
             .aten = "scatter_add", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .is_exact_on_integers = true, .is_exact_on_samples = true,
             .workload = &scatter_workload},
    .define = define_scatter_add,
    PARAMS(scatter_add_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_scatter_add,
};

tn_status tn_scatter_add(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                         int64_t dim, const tn_tensor *index, const tn_tensor *src) {
    return dispatch(&op_scatter_add, context, &out, &(ScatterArgs){input, dim, index, .src = src});
}

static const char reductions[] = "sum|prod|mean|amax|amin";

static const Param scatter_reduce_params[] = {
    INDEX_PARAMS,
    PARAM(ScatterArgs, src, TENSOR, REQUIRED),
    CHOICE_PARAM(ScatterArgs, reduce, reductions, "sum"),
    PARAM(ScatterArgs, include_self, BOOL, "true"),
};

static tn_status define_scatter_reduce(Call *call, const void *arguments) {
    static const ScatterOp ops[] = {SCATTER_SUM, SCATTER_PRODUCT, SCATTER_MEAN, SCATTER_MAX,
                                    SCATTER_MIN};
    const ScatterArgs *args = arguments;
    return run_scatter(call, args, ops[args->reduce], !args->include_self);
}

static void draw_scatter_reduce(const Sampler *s) {
    draw_scatter_add(s);
    put_text(s, "reduce", "%s",
             choice_at(reductions, (int)sample_int(s, 0, TN_SCATTER_AMIN)).chars);
    put_flag(s, "include_self");
}

const Op op_scatter_reduce = {
    .info = {"scatter_reduce", "input, reduced with src's elements where index names along dim", 1,
             .aten = "scatter_reduce", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .is_exact_on_integers = true, .workload = &scatter_workload},
    .define = define_scatter_reduce,
    PARAMS(scatter_reduce_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_scatter_reduce,
};

tn_status tn_scatter_reduce(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                            int64_t dim, const tn_tensor *index, const tn_tensor *src,
                            tn_scatter_reduction reduce, bool include_self) {
    return dispatch(&op_scatter_reduce, context, &out,
                    &(ScatterArgs){input, dim, index, src, (int)reduce, include_self});
}
