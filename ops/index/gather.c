/* index_select and embedding. */
#include "dispatch/op_table.h"
#include "ops/index/problem.h"
#include "ops/pointwise/launch.h"

#include <tenon/ops.h>

/* Replaces `dim` of `source` with the dims of `indices`. */
static tn_status run_gather(Call *call, const View *source, int dim, View indices,
                            const Shape *shape) {
    if (indices.dtype != TN_INT64 && indices.dtype != TN_INT32)
        return FAIL(TN_ERROR_DTYPE, "expected indices of int64 or int32, not %s",
                    view_text(&indices).chars);
    View output;
    TRY(call_result(call, &output, 0,
                    (ResultSpec){shape, source->dtype, row_major(shape->rank), NEEDS_DENSE}));
    if (view_numel(&output) == 0) return TN_OK;

    const Shape *whole = &source->shape;
    Gather gather = {shape_span(whole, 0, dim), whole->rank ? whole->sizes[dim] : 1,
                     shape_span(whole, dim + 1, whole->rank) * dtype_size(source->dtype),
                     view_numel(&indices), .output = view_data(&output)};
    TRY(dense_data(call, &gather.source, *source, row_major(whole->rank)));
    TRY(ensure_dtype(call, &indices, TN_INT64));
    TRY(ensure_dense(call, &indices, row_major(indices.shape.rank)));
    gather.indices = (const int64_t *)view_data(&indices);
    return call_kernel(call, FAMILY_GATHER, TN_INT64, &gather);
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

const Op op_index_select = {{"index_select", "the slices along dim that index lists", 1},
                            define_index_select,
                            PARAMS(select_params)};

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

const Op op_embedding = {{"embedding", "the rows of weight that input's indices name", 1},
                         define_embedding,
                         PARAMS(embedding_params)};

tn_status tn_embedding(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                       const tn_tensor *weight) {
    return dispatch(&op_embedding, context, &out, &(EmbeddingArgs){input, weight});
}
