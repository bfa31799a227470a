#include "ops/index/launch.h"

#include "dispatch/iterator.h"
#include "dispatch/promotion.h"
#include "ops/pointwise/elementwise.h"

tn_status require_indices(const View *index) {
    if (index->dtype == TN_INT64 || index->dtype == TN_INT32) return TN_OK;
    return FAIL(TN_ERROR_DTYPE, "expected indices of int64 or int32, not %s",
                view_text(index).chars);
}

tn_status require_same_dtype(const View *source, const char *name, const View *input) {
    if (source->dtype == input->dtype) return TN_OK;
    return FAIL(TN_ERROR_DTYPE, "'%s' is %s, but the input is %s", name, view_text(source).chars,
                view_text(input).chars);
}

/* Each index once, so that an expanded tensor is neither copied nor checked whole. */
static tn_status ensure_dense_indices(Call *call, View *index) {
    for (int dim = 0; dim < index->shape.rank; dim++)
        if (index->strides[dim] == 0) index->shape.sizes[dim] = 1;
    if (index->dtype != TN_INT64) return ensure_dtype(call, index, TN_INT64);
    return ensure_dense(call, index, stride_order_of(index));
}

/* A kernel's output is the call's first result, or a temporary. */
static bool hides_output(const Call *call) {
    return !*call->slots[0] || is_new_result(call, 0);
}

tn_status launch_lookup(Call *call, LookupResult result, const View *output, IndexedDim dim,
                        const View *origin) {
    if (view_numel(output) == 0) return TN_OK;
    const bool was_expanded_int32 = dim.index.dtype == TN_INT32 && view_overlaps_itself(&dim.index);
    TRY(ensure_dense_indices(call, &dim.index));
    const bool may_be_refused = dim.rule == INDEX_STRICT || dim.rule == INDEX_FROM_END;
    Lookup lookup = {result,
                     {(const int64_t *)view_data(&dim.index), view_numel(&dim.index), dim.size,
                      dim.rule, !may_be_refused, result != LOOKUP_ELEMENTS || hides_output(call)},
                     .stride = dim.stride,
                     .was_expanded_int32 = was_expanded_int32};
    loop_build(&lookup.loop, &output->shape, stride_order_of(output),
               (const View *[]){output, &dim.index, origin}, LOOKUP_OPERANDS);
    return call_kernel(call, FAMILY_LOOKUP, TN_INT64, &lookup);
}

static tn_status look_up_keys(Call *call, Keys *keys, const Shape *shape, const IndexedDim *dims,
                              int count) {
    *keys = (Keys){.rule = INDEX_STRICT, .are_valid = true};
    TRY(call_temporary(call, &keys->view, shape, row_major(shape->rank), TN_INT64));
    for (int i = 0; i < count; i++)
        TRY(launch_lookup(call, i ? LOOKUP_ADDED_KEYS : LOOKUP_KEYS, &keys->view, dims[i], NULL));
    return TN_OK;
}

tn_status find_keys(Call *call, Keys *keys, const Shape *shape, const IndexedDim *dims, int count) {
    const View *index = &dims->index;
    const bool serves_as_keys = count == 1 && dims->stride == 1 && index->dtype == TN_INT64 &&
                                (dims->rule == INDEX_STRICT || dims->rule == INDEX_FROM_END) &&
                                same_shape(&index->shape, shape) &&
                                view_is_dense_in(index, row_major(shape->rank));
    if (!serves_as_keys) return look_up_keys(call, keys, shape, dims, count);
    *keys = (Keys){*index, dims->rule, .are_valid = false};
    return TN_OK;
}

/* The caller's own indices are checked and copied here if no kernel will run, or if the kernel
 * would write over them. */
static tn_status bind_keys(Call *call, Indices *indices, Keys keys, int64_t size,
                           const View *output) {
    if (!keys.are_valid && (view_numel(output) == 0 || views_overlap(&keys.view, output))) {
        const IndexedDim dim = {keys.view, size, 1, keys.rule};
        TRY(look_up_keys(call, &keys, &dim.index.shape, &dim, 1));
    }
    *indices = (Indices){(const int64_t *)view_data(&keys.view),
                         view_numel(&keys.view),
                         size,
                         keys.rule,
                         keys.are_valid,
                         hides_output(call)};
    return TN_OK;
}

Slicing slicing_of(const Shape *shape, int begin, int end) {
    end = (int)min_i64(end, shape->rank);
    return (Slicing){row_major(shape->rank), shape_span(shape, 0, begin),
                     shape_span(shape, begin, end), shape_span(shape, end, shape->rank)};
}

tn_status gather_slices(Call *call, const View *output, View source, Slicing slicing, Keys keys) {
    Gather gather = {slicing.outer, slicing.inner * dtype_size(source.dtype),
                     .output = view_data(output)};
    TRY(bind_keys(call, &gather.indices, keys, slicing.size, output));
    if (view_numel(output) == 0) return TN_OK;
    TRY(dense_data(call, &gather.source, source, slicing.order));
    return call_kernel(call, FAMILY_GATHER, TN_INT64, &gather);
}

Scatter scatter_of(ScatterOp op, ScatterCaller caller, Slicing slicing) {
    return (Scatter){op,
                     .outer = slicing.outer,
                     .size = slicing.size,
                     .inner = slicing.inner,
                     .blocks = 1,
                     .skipped_key = NO_KEY,
                     .scale = 1,
                     .traits = {caller, .slice = slicing.inner}};
}

static tn_status keep_input(const Call *call, const View *output, const View *input) {
    if (!input) return launch_fill(call, output, 0);
    return same_elements(output, input) ? TN_OK : call_copy(call, output, input);
}

/* The kernel writes the input over the output before it reads the source. */
static tn_status ensure_apart(Call *call, View *source, DimOrder order, const View *output) {
    if (!views_overlap(source, output)) return ensure_dense(call, source, order);
    const View original = *source;
    TRY(call_temporary(call, source, &original.shape, order, original.dtype));
    return call_copy(call, source, &original);
}

tn_status launch_scatter(Call *call, Scatter scatter, ScatterOperands operands) {
    const View *output = operands.output;
    scatter.count = view_numel(&operands.keys.view);
    if (scatter.count == 0) return keep_input(call, output, operands.input);
    TRY(bind_keys(call, &scatter.indices, operands.keys, scatter.size / scatter.blocks, output));
    if (view_numel(output) == 0) return TN_OK;

    View dense = *output;
    if (!view_is_dense_in(output, operands.order))
        TRY(call_temporary(call, &dense, &output->shape, operands.order, output->dtype));
    if (operands.input) TRY(dense_data(call, &scatter.input, *operands.input, operands.order));
    TRY(ensure_apart(call, &operands.source, operands.source_order, &dense));
    scatter.dtype = output->dtype;
    scatter.source = view_data(&operands.source);
    scatter.output = view_data(&dense);

    /* An assignment computes nothing. But it can race, and work in int64 is never planned. */
    const tn_dtype value_dtype =
        scatter.op == SCATTER_ASSIGN
            ? TN_FLOAT32
            : accumulator_type(scatter.dtype, call->device, call->settings);
    TRY(call_kernel(call, FAMILY_SCATTER, value_dtype, &scatter));
    return keep_input(call, output, &dense);
}

tn_status fill_with_scalar(const Call *call, const View *output, const View *value) {
    Pointwise fill;
    pointwise_init(&fill, FUNCTION_convert, 1);
    fill.constants[0] = read_scalar(value);
    return launch_pointwise(call, &fill, value_type(value->dtype), output, (const View *[]){NULL},
                            1);
}

void put_indices(const Sampler *s, const char *name, Shape shape, int64_t size) {
    const tn_dtype dtype = sample_one_in(s, 2) ? TN_INT64 : TN_INT32;
    put_between(s, name, shape, dtype, 0, (double)max_i64(size - 1, 0));
}
