/* index_add, index_copy and embedding's gradient, whose indices name whole slices. */
#include "dispatch/op_table.h"
#include "ops/index/launch.h"
#include "ops/samples.h"

#include <math.h>
#include <tenon/indexing.h>

static tn_status find_slice_keys(Call *call, Keys *keys, const View *index, int64_t size) {
    TRY(require_indices(index));
    return find_keys(call, keys, &index->shape, &(IndexedDim){*index, size, 1, INDEX_STRICT}, 1);
}

typedef struct IndexAddArgs {
    const tn_tensor *input;
    int64_t dim;
    const tn_tensor *index, *source;
    double alpha;
} IndexAddArgs;

/* index_copy lacks the last. */
static const Param index_add_params[] = {
    PARAM(IndexAddArgs, input, TENSOR, REQUIRED), PARAM(IndexAddArgs, dim, INT, REQUIRED),
    PARAM(IndexAddArgs, index, TENSOR, REQUIRED), PARAM(IndexAddArgs, source, TENSOR, REQUIRED),
    PARAM(IndexAddArgs, alpha, FLOAT, "1"),
};

static tn_status check_slices(const View *input, int dim, const View *index, const View *source) {
    TRY(require_same_dtype(source, "source", input));
    Shape wanted = input->shape;
    wanted.sizes[dim] = view_numel(index);
    const bool are_single = input->shape.rank <= 1 && source->shape.rank <= 1 &&
                            view_numel(source) == 1 && view_numel(index) == 1;
    if (index->shape.rank <= 1 &&
        (are_single || (wanted.rank > 0 && same_shape(&wanted, &source->shape))))
        return TN_OK;
    return FAIL(TN_ERROR_SHAPE,
                "'source' is %s, and not the slices that %s names along dim %d of %s",
                view_text(source).chars, view_text(index).chars, dim, view_text(input).chars);
}

static tn_status scatter_slices(Call *call, const IndexAddArgs *args, ScatterOp op, double scale) {
    const View *input = &args->input->view, *index = &args->index->view,
               *source = &args->source->view;
    const int rank = input->shape.rank;
    int dim;
    TRY(wrap_dim(&dim, args->dim, &input->shape));
    TRY(check_slices(input, dim, index, source));
    const Slicing slicing = slicing_of(&input->shape, dim, dim + 1);
    Keys keys;
    View output;
    TRY(find_slice_keys(call, &keys, index, slicing.size));
    Scatter scatter = scatter_of(op, CALLER_INDEX_ADD, slicing);
    scatter.scale = scale;
    scatter.traits.is_vector = rank <= 1;
    scatter.traits.could_be_scatter =
        rank > 1 && (dim == 0 || dim == rank - 1) && scale == 1 && index->dtype == TN_INT64;
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&input->shape, input->dtype, slicing.order, TAKES_ANY}));
    return launch_scatter(call, scatter,
                          (ScatterOperands){&output, input, slicing.order, *source,
                                            row_major(source->shape.rank), keys});
}

static tn_status define_index_add(Call *call, const void *arguments) {
    const IndexAddArgs *args = arguments;
    const tn_dtype dtype = args->input->view.dtype;
    const double alpha = args->alpha;
    if (!is_floating(dtype) && (alpha != trunc(alpha) || fabs(alpha) > 0x1p53))
        return FAIL(TN_ERROR_DTYPE, "%s tensors need a whole number as alpha",
                    tn_dtype_name(dtype));
    return scatter_slices(call, args, SCATTER_SUM, dtype == TN_BOOL ? alpha != 0 : alpha);
}

static tn_status define_index_copy(Call *call, const void *arguments) {
    return scatter_slices(call, arguments, SCATTER_ASSIGN, 1);
}

static void draw_slices(const Sampler *s) {
    const tn_dtype dtype = sample_dtype(s);
    Shape shape = put_input(s, 1, dtype);
    const int dim = put_dim(s, shape);
    const int64_t count = sample_int(s, 0, 6);
    put_indices(s, "index", SHAPE(count), shape.sizes[dim]);
    shape.sizes[dim] = count;
    put_typed(s, "source", shape, dtype);
    if (has_param(s, "alpha") && sample_one_in(s, 2))
        put_text(s, "alpha", "%d", (int)sample_int(s, -2, 3));
}

static const tn_workload_info slices_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("index", "a", INDICES),
                             SIZED("source", "*", NORMAL), FIXED("dim", "0"))};

const Op op_index_add = {
    .info = {"index_add", "input, plus alpha * source's slices where index names along dim", 1,
             .aten = "index_add", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .is_exact_on_integers = true, .is_exact_on_samples = true,
             .workload = &slices_workload},
    .define = define_index_add,
    PARAMS(index_add_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_slices,
};

tn_status tn_index_add(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                       int64_t dim, const tn_tensor *index, const tn_tensor *source, double alpha) {
    return dispatch(&op_index_add, context, &out,
                    &(IndexAddArgs){input, dim, index, source, alpha});
}

const Op op_index_copy = {
    .info = {"index_copy",
             "input, with source's slices where index names along dim; the last one stays", 1,
             .aten = "index_copy", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .is_exact_on_samples = true, .workload = &slices_workload},
    .define = define_index_copy,
    .params = index_add_params,
    .param_count = COUNT_OF(index_add_params) - 1,
    .takes_storage_only = true,
    .cost = cost_of_one_pass,
    .draw_sample = draw_slices,
};

tn_status tn_index_copy(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                        int64_t dim, const tn_tensor *index, const tn_tensor *source) {
    return dispatch(&op_index_copy, context, &out, &(IndexAddArgs){input, dim, index, source, 1});
}

typedef struct EmbeddingBackwardArgs {
    const tn_tensor *grad_output, *indices;
    int64_t num_weights, padding_idx;
    bool scale_grad_by_freq;
} EmbeddingBackwardArgs;

static const Param embedding_backward_params[] = {
    PARAM(EmbeddingBackwardArgs, grad_output, TENSOR, REQUIRED),
    PARAM(EmbeddingBackwardArgs, indices, TENSOR, REQUIRED),
    PARAM(EmbeddingBackwardArgs, num_weights, INT, REQUIRED),
    PARAM(EmbeddingBackwardArgs, padding_idx, INT, "-1"),
    PARAM(EmbeddingBackwardArgs, scale_grad_by_freq, BOOL, "false"),
};

static tn_status define_embedding_backward(Call *call, const void *arguments) {
    const EmbeddingBackwardArgs *args = arguments;
    const View *gradient = &args->grad_output->view, *indices = &args->indices->view;
    const int rank = gradient->shape.rank;
    TRY(require_floating(gradient->dtype));
    if (rank == 0 || shape_span(&gradient->shape, 0, rank - 1) != view_numel(indices))
        return FAIL(TN_ERROR_SHAPE, "'grad_output' is %s, and not a row for each of %s",
                    view_text(gradient).chars, view_text(indices).chars);
    const Shape shape = SHAPE(args->num_weights, size_from_end(gradient, 1));
    TRY(shape_check(&shape));
    const Slicing slicing = slicing_of(&shape, 0, 1);
    Keys keys;
    View output;
    TRY(find_slice_keys(call, &keys, indices, slicing.size));
    Scatter scatter = scatter_of(SCATTER_SUM, CALLER_EMBEDDING, slicing);
    scatter.skipped_key = args->padding_idx;
    scatter.scales_by_frequency = args->scale_grad_by_freq;
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&shape, gradient->dtype, slicing.order, TAKES_STRIDES}));
    return launch_scatter(
        call, scatter,
        (ScatterOperands){&output, NULL, slicing.order, *gradient, row_major(rank), keys});
}

static void draw_embedding_backward(const Sampler *s) {
    const Shape positions = sample_shape(s, 0, 3, 60);
    const int64_t rows = sample_int(s, 4, 30);
    put_floats(s, "grad_output", joined_shape(positions, sample_shape(s, 1, 1, 50 * s->scale)));
    put_indices(s, "indices", positions, rows);
    put_text(s, "num_weights", "%d", (int)rows);
    put_text(s, "padding_idx", "%d", (int)sample_int(s, -1, 1));
    put_flag(s, "scale_grad_by_freq");
}

static const tn_workload_shape_info tokens_shape = {
    "TOKENSxWIDTH", 2, {(const int64_t[]){16384, 1024}, 2}, {(const int64_t[]){131072, 1024}, 2}};

static const tn_workload_info embedding_backward_workload = {
    &tokens_shape, ARGUMENTS(SIZED("grad_output", "*", NORMAL), SIZED("indices", "a", INDICES),
                             SIZED("num_weights", "a", SIZES))};

const Op op_embedding_dense_backward = {
    .info = {"embedding_dense_backward", "the gradient of embedding's weight", 1,
             .aten = "embedding_dense_backward", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &embedding_backward_workload},
    .define = define_embedding_backward,
    PARAMS(embedding_backward_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_embedding_backward,
};

tn_status tn_embedding_dense_backward(const tn_context *context, tn_tensor **out,
                                      const tn_tensor *grad_output, const tn_tensor *indices,
                                      int64_t num_weights, int64_t padding_idx,
                                      bool scale_grad_by_freq) {
    return dispatch(&op_embedding_dense_backward, context, &out,
                    &(EmbeddingBackwardArgs){grad_output, indices, num_weights, padding_idx,
                                             scale_grad_by_freq});
}
