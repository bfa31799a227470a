/* index_select and embedding. */
#include "dispatch/op_table.h"
#include "ops/index/launch.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <tenon/ops.h>

/* Replaces `dim` of `source` with the dims of `indices`. */
static tn_status run_gather(Call *call, const View *source, int dim, View indices,
                            const Shape *shape) {
    TRY(require_indices(&indices));
    View output;
    TRY(call_result(call, &output, 0,
                    (ResultSpec){shape, source->dtype, row_major(shape->rank), NEEDS_DENSE}));
    if (view_numel(&output) == 0) return TN_OK;

    const Slicing slicing = slicing_of(&source->shape, dim, dim + 1);
    TRY(ensure_dtype(call, &indices, TN_INT64));
    TRY(ensure_dense(call, &indices, row_major(indices.shape.rank)));
    return gather_slices(call, &output, *source, slicing, (Keys){indices, .rule = INDEX_STRICT});
}

typedef struct SelectArgs {
    const tn_tensor *input;
    int64_t dim;
    const tn_tensor *index;
} SelectArgs;

static const Param select_params[] = {
    PARAM(SelectArgs, input, TENSOR, REQUIRED),
    PARAM(SelectArgs, dim, INT, REQUIRED),
    PARAM(SelectArgs, index, TENSOR, REQUIRED),
};

static tn_status define_index_select(Call *call, const void *arguments) {
    const SelectArgs *args = arguments;
    const View *input = &args->input->view, *index = &args->index->view;
    Shape shape = input->shape;
    int dim;
    TRY(wrap_dim(&dim, args->dim, &shape));
    if (index->shape.rank > 1 || (shape.rank == 0 && view_numel(index) != 1))
        return FAIL(TN_ERROR_SHAPE, "%s cannot index %s", view_text(index).chars,
                    view_text(input).chars);
    shape.sizes[dim] = view_numel(index);
    return run_gather(call, input, dim, *index, &shape);
}

static tn_cost index_select_cost(const FinishedCall *call) {
    return cost_of_lookup(call, ((const SelectArgs *)call->arguments)->input);
}

static const tn_workload_info index_select_workload = {
    &matrix_shape,
    ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("index", "a", INDICES), FIXED("dim", "0"))};

static void draw_index_select(const Sampler *s) {
    const Shape shape = put_input(s, 1, sample_dtype(s));
    const int dim = put_dim(s, shape);
    put_indices(s, "index", sample_shape(s, 0, 1, 5), shape.sizes[dim]);
}

const Op op_index_select = {
    .info = {"index_select", "the slices along dim that index lists", 1, .aten = "index_select",
             AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES,
             .workload = &index_select_workload},
    .define = define_index_select,
    PARAMS(select_params),
    .cost = index_select_cost,
    .draw_sample = draw_index_select,
    .takes_storage_only = true,
};

tn_status tn_index_select(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                          int64_t dim, const tn_tensor *index) {
    return dispatch(&op_index_select, context, &out, &(SelectArgs){input, dim, index});
}

typedef struct EmbeddingArgs {
    const tn_tensor *input, *weight;
} EmbeddingArgs;

static const Param embedding_params[] = {
    PARAM(EmbeddingArgs, input, TENSOR, REQUIRED),
    PARAM(EmbeddingArgs, weight, TENSOR, REQUIRED),
};

static tn_status define_embedding(Call *call, const void *arguments) {
    const EmbeddingArgs *args = arguments;
    const View *weight = &args->weight->view;
    Shape shape = args->input->view.shape;
    if (weight->shape.rank != 2)
        return FAIL(TN_ERROR_SHAPE, "'weight' is %s, not a matrix", view_text(weight).chars);
    if (shape.rank == MAX_DIMS)
        return FAIL(TN_ERROR_SHAPE, "the result would have over %d dims", MAX_DIMS);
    shape.sizes[shape.rank++] = weight->shape.sizes[1];
    return run_gather(call, weight, 0, args->input->view, &shape);
}

static tn_cost embedding_cost(const FinishedCall *call) {
    return cost_of_lookup(call, ((const EmbeddingArgs *)call->arguments)->weight);
}

static const tn_workload_shape_info table_shape = {
    "ROWSxWIDTH", 2, {(const int64_t[]){16384, 1024}, 2}, {(const int64_t[]){131072, 1024}, 2}};

static const tn_workload_info embedding_workload = {
    &table_shape, ARGUMENTS(SIZED("weight", "*", NORMAL), SIZED("input", "a", INDICES))};

static void draw_embedding(const Sampler *s) {
    const Shape table = sample_shape(s, 2, 2, 200);
    put_typed(s, "weight", table, sample_dtype(s));
    put_indices(s, "input", sample_shape(s, 0, 3, 20), table.sizes[0]);
}

const Op op_embedding = {
    .info = {"embedding", "the rows of weight that input's indices name", 1, .aten = "embedding",
             AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES, .workload = &embedding_workload},
    .define = define_embedding,
    PARAMS(embedding_params),
    .cost = embedding_cost,
    .draw_sample = draw_embedding,
    .takes_storage_only = true,
};

tn_status tn_embedding(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                       const tn_tensor *weight) {
    return dispatch(&op_embedding, context, &out, &(EmbeddingArgs){input, weight});
}
