/* index and index_put: NumPy's advanced indexing, by a list of index tensors, masks and gaps. */
#include "dispatch/iterator.h"
#include "dispatch/op_table.h"
#include "ops/index/launch.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <tenon/indexing.h>
#include <tenon/ops.h>

static bool is_mask(const View *index) {
    return index->dtype == TN_BOOL || index->dtype == TN_UINT8;
}

/* The row-major positions where a mask holds. Each position is scattered to its rank among those,
 * counted from 1, and the others all land on a place before the first. */
static tn_status find_positions(Call *call, View *positions, View mask) {
    const Shape flat = SHAPE(view_numel(&mask));
    if (flat.sizes[0] == 0) return call_temporary(call, positions, &flat, row_major(1), TN_INT64);
    TRY(ensure_dtype(call, &mask, TN_BOOL));
    TRY(ensure_shape(call, &mask, &flat));
    tn_tensor **ranks = call_slot(call), **every_position = call_slot(call);
    TRY(tn_cumsum(call->context, ranks, AS_TENSOR(mask), 0, TN_INT64));
    View last = (*ranks)->view;
    view_narrow(&last, 0, flat.sizes[0] - 1, 1);
    int64_t count;
    TRY(tn_to_host(call->context, &count, sizeof count, AS_TENSOR(last), TN_INT64));
    TRY(tn_mul(call->context, ranks, *ranks, AS_TENSOR(mask)));
    TRY(tn_arange(call->context, every_position, 0, (double)flat.sizes[0], 1, TN_INT64,
                  call->device));

    TRY(call_temporary(call, positions, &SHAPE(count + 1), row_major(1), TN_INT64));
    Scatter scatter =
        scatter_of(SCATTER_ASSIGN, CALLER_SCATTER, slicing_of(&positions->shape, 0, 1));
    scatter.traits.has_one_value = true; /* but for the place that is dropped, so nothing races */
    TRY(launch_scatter(call, scatter,
                       (ScatterOperands){positions,
                                         NULL,
                                         row_major(1),
                                         (*every_position)->view,
                                         row_major(1),
                                         {(*ranks)->view, INDEX_STRICT, .are_valid = true}}));
    view_narrow(positions, 0, 1, count);
    return TN_OK;
}

/* What a list of indices selects from a tensor. */
typedef struct Selection {
    IndexedDim dims[MAX_DIMS]; /* a mask's dims count as one */
    int count;
    bool is_indexed[MAX_DIMS]; /* by the tensor's dim */
    Slicing slicing;
    Keys keys;
    Shape shape; /* of the selected elements */
} Selection;

static tn_status add_mask(Call *call, IndexedDim *indexed, const View *mask, const View *input,
                          int first) {
    for (int d = 0; d < mask->shape.rank; d++)
        if (mask->shape.sizes[d] != input->shape.sizes[first + d])
            return FAIL(TN_ERROR_SHAPE, "the mask %s does not match %s from dim %d on",
                        view_text(mask).chars, view_text(input).chars, first);
    *indexed = (IndexedDim){.size = view_numel(mask), .rule = INDEX_STRICT};
    return find_positions(call, &indexed->index, *mask);
}

static tn_status read_indices(Call *call, Selection *selection, const View *input,
                              tn_tensors indices) {
    for (int i = 0, dim = 0; i < indices.count; i++) {
        const View *index = indices.values[i] ? &indices.values[i]->view : NULL;
        const int covered = index && is_mask(index) ? index->shape.rank : 1;
        if (covered == 0) return FAIL(TN_ERROR_SHAPE, "a mask needs at least one dim");
        if (dim + covered > input->shape.rank)
            return FAIL(TN_ERROR_SHAPE, "there are too many indices for %s",
                        view_text(input).chars);
        if (index && is_mask(index)) {
            TRY(add_mask(call, &selection->dims[selection->count++], index, input, dim));
        } else if (index) {
            TRY(require_indices(index));
            selection->dims[selection->count++] =
                (IndexedDim){*index, input->shape.sizes[dim], .rule = INDEX_FROM_END};
        }
        for (const int end = dim + covered; dim < end; dim++)
            selection->is_indexed[dim] = index != NULL;
    }
    return selection->count ? TN_OK : FAIL(TN_ERROR_ARGUMENT, "'indices' holds no tensor");
}

/* The indices' dims take the place of the indexed ones if those are adjacent, and otherwise come
 * first. */
static tn_status arrange_dims(Selection *selection, const Shape *whole, const Shape *of_keys) {
    int first = 0, runs = 0;
    for (int dim = whole->rank - 1; dim >= 0; dim--) {
        if (selection->is_indexed[dim]) first = dim;
        runs += selection->is_indexed[dim] && (dim == 0 || !selection->is_indexed[dim - 1]);
    }
    if (runs > 1) first = 0;
    Shape before = {0}, after = {0};
    int place = whole->rank;
    int64_t size = 1;
    DimOrder order = {{0}};
    for (int dim = 0; dim < whole->rank; dim++) {
        if (dim < first) before.sizes[before.rank++] = whole->sizes[dim];
        if (selection->is_indexed[dim]) size *= whole->sizes[dim];
        if (dim < first || selection->is_indexed[dim]) order.dims[--place] = (uint8_t)dim;
    }
    for (int dim = first; dim < whole->rank; dim++) {
        if (selection->is_indexed[dim]) continue;
        after.sizes[after.rank++] = whole->sizes[dim];
        order.dims[--place] = (uint8_t)dim;
    }
    if (before.rank + of_keys->rank + after.rank > MAX_DIMS)
        return FAIL(TN_ERROR_SHAPE, "the indices would select over %d dims", MAX_DIMS);
    selection->slicing = (Slicing){order, shape_numel(&before), size, shape_numel(&after)};
    selection->shape = joined_shape(joined_shape(before, *of_keys), after);
    return shape_check(&selection->shape);
}

static tn_status select_by(Call *call, Selection *selection, const View *input,
                           tn_tensors indices) {
    *selection = (Selection){0};
    TRY(read_indices(call, selection, input, indices));
    const View *views[MAX_DIMS];
    int64_t stride = 1;
    for (int i = selection->count - 1; i >= 0; i--) {
        views[i] = &selection->dims[i].index;
        selection->dims[i].stride = stride;
        stride *= selection->dims[i].size;
    }
    Shape of_keys;
    TRY(broadcast_shapes(&of_keys, views, selection->count));
    TRY(arrange_dims(selection, &input->shape, &of_keys));
    return find_keys(call, &selection->keys, &of_keys, selection->dims, selection->count);
}

typedef struct IndexArgs {
    const tn_tensor *input;
    tn_tensors indices;
    const tn_tensor *values;
    bool accumulate;
} IndexArgs;

static const Param index_params[] = {
    PARAM(IndexArgs, input, TENSOR, REQUIRED),
    PARAM(IndexArgs, indices, TENSORS, "none"),
};

static tn_status define_index(Call *call, const void *arguments) {
    const IndexArgs *args = arguments;
    const View *input = &args->input->view;
    Selection selection;
    View output;
    TRY(select_by(call, &selection, input, args->indices));
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&selection.shape, input->dtype, row_major(selection.shape.rank),
                                 NEEDS_DENSE}));
    return gather_slices(call, &output, *input, selection.slicing, selection.keys);
}

static tn_cost index_cost(const FinishedCall *call) {
    return cost_of_lookup(call, ((const IndexArgs *)call->arguments)->input);
}

/* Returns a shape that broadcasts to that of the selected elements. */
static Shape put_input_and_indices(const Sampler *s, tn_dtype dtype) {
    static const char *const names[] = {"indices.0", "indices.1", "indices.2", "indices.3"};
    const Shape shape = sample_shape(s, 1, COUNT_OF(names), 500 * s->scale);
    const int last = (int)sample_int(s, 0, shape.rank - 1);
    put_typed(s, "input", shape, dtype);
    if (sample_one_in(s, 4)) {
        put_between(s, names[last], SHAPE(shape.sizes[last]), TN_BOOL, 0, 1);
    } else {
        const Shape of_keys = sample_shape(s, 0, 2, 12);
        for (int dim = 0; dim <= last; dim++)
            if (dim == last || sample_one_in(s, 2))
                put_between(s, names[dim], sample_broadcastable(s, of_keys),
                            sample_one_in(s, 4) ? TN_INT32 : TN_INT64, (double)-shape.sizes[dim],
                            (double)max_i64(shape.sizes[dim] - 1, 0));
    }
    Shape after = {0};
    for (int dim = last + 1; dim < shape.rank; dim++)
        after.sizes[after.rank++] = shape.sizes[dim];
    return after;
}

static void draw_index(const Sampler *s) {
    put_input_and_indices(s, sample_dtype(s));
}

static const tn_workload_info index_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("indices.0", "a", INDICES))};

const Op op_index = {
    .info = {"index",
             "input[indices], where each entry is indices, a mask, or none for a whole dim", 1,
             .aten = "index|_unsafe_index", AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES,
             .workload = &index_workload},
    .define = define_index,
    PARAMS(index_params),
    .cost = index_cost,
    .draw_sample = draw_index,
    .takes_storage_only = true,
};

tn_status tn_index(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                   tn_tensors indices) {
    return dispatch(&op_index, context, &out, &(IndexArgs){input, .indices = indices});
}

static const Param index_put_params[] = {
    PARAM(IndexArgs, input, TENSOR, REQUIRED),
    PARAM(IndexArgs, indices, TENSORS, "none"),
    PARAM(IndexArgs, values, TENSOR, REQUIRED),
    PARAM(IndexArgs, accumulate, BOOL, "false"),
};

static bool is_permuted(const View *view) {
    const DimOrder own = stride_order_of(view), usual = row_major(view->shape.rank);
    return memcmp(own.dims, usual.dims, (size_t)view->shape.rank) != 0;
}

/* PyTorch's CPU goes through the dims in the order in which its operands lie in memory. */
static bool may_be_reordered(const Selection *selection, const View *input, const View *values) {
    int long_dims = 0;
    for (int dim = 0; dim < selection->keys.view.shape.rank; dim++)
        long_dims += selection->keys.view.shape.sizes[dim] > 1;
    bool permuted = is_permuted(input) || is_permuted(values);
    for (int i = 0; i < selection->count; i++)
        permuted |= is_permuted(&selection->dims[i].index);
    return long_dims > 1 && permuted;
}

static tn_status define_index_put(Call *call, const void *arguments) {
    const IndexArgs *args = arguments;
    const View *input = &args->input->view, *values = &args->values->view;
    Selection selection;
    View source, output;
    TRY(require_same_dtype(values, "values", input));
    TRY(select_by(call, &selection, input, args->indices));
    if (!view_broadcast(&source, values, &selection.shape))
        return FAIL(TN_ERROR_SHAPE, "'values' is %s, which does not broadcast to the selected %s",
                    view_text(values).chars, ints_text(shape_ints(&selection.shape)).chars);
    Scatter scatter = scatter_of(args->accumulate ? SCATTER_SUM : SCATTER_ASSIGN, CALLER_INDEX_PUT,
                                 selection.slicing);
    scatter.traits.has_one_value = view_numel(values) == 1;
    scatter.traits.may_be_reordered = may_be_reordered(&selection, input, values);
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&input->shape, input->dtype, stride_order_of(input), TAKES_ANY}));
    return launch_scatter(call, scatter,
                          (ScatterOperands){&output, input, selection.slicing.order, source,
                                            row_major(source.shape.rank), selection.keys});
}

static void draw_index_put(const Sampler *s) {
    const tn_dtype dtype = sample_dtype(s);
    put_typed(s, "values", put_input_and_indices(s, dtype), dtype);
    put_flag(s, "accumulate");
}

static const tn_workload_info index_put_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("indices.0", "a", INDICES),
                             SIZED("values", "*", NORMAL), FIXED("accumulate", "true"))};

const Op op_index_put = {
    .info = {"index_put",
             "input, with values put or added at input[indices]; the last one put stays", 1,
             .aten = "index_put|_unsafe_index_put|_index_put_impl(unsafe=)", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .is_exact_on_samples = true, .workload = &index_put_workload},
    .define = define_index_put,
    PARAMS(index_put_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_index_put,
};

tn_status tn_index_put(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                       tn_tensors indices, const tn_tensor *values, bool accumulate) {
    return dispatch(&op_index_put, context, &out, &(IndexArgs){input, indices, values, accumulate});
}
