#include "ops/pointwise/launch.h"

#include "dispatch/iterator.h"
#include "dispatch/promotion.h"
#include "ops/cast/problem.h"
#include "runtime/rounding.h"

Scalar scalar_of_double(double value) {
    return (Scalar){value, truncate_to_int64(value)};
}

tn_status launch_pointwise(const Call *call, Pointwise *problem, tn_dtype value_dtype,
                           const View *output, const View *const *inputs, int count) {
    const View *views[MAX_OPERANDS];
    views[0] = output;
    for (int i = 0; i < count; i++)
        views[1 + i] = inputs[i];
    loop_build(&problem->loop, &output->shape, stride_order_of(output), views, 1 + count);
    return problem->loop.count == 0 ? TN_OK
                                    : call_kernel(call, FAMILY_POINTWISE, value_dtype, problem);
}

/* Between integers only the bits matter. Otherwise the value type must hold the source's values. */
static tn_dtype cast_value_type(tn_dtype to, tn_dtype from) {
    if (!is_floating(to) && !is_floating(from)) return TN_INT64;
    return from == TN_FLOAT32 || dtype_size(from) <= 2 ? TN_FLOAT32 : TN_FLOAT64;
}

static tn_status launch_cast(const Call *call, const View *destination, const View *source) {
    const View *views[] = {destination, source};
    Conversion conversion = {.cast = CAST_SATURATING};
    loop_build(&conversion.loop, &destination->shape, stride_order_of(destination), views,
               COUNT_OF(views));
    if (conversion.loop.count == 0) return TN_OK;
    return call_kernel(call, FAMILY_CAST, cast_value_type(destination->dtype, source->dtype),
                       &conversion);
}

tn_status launch_convert(const Call *call, const View *destination, const View *source) {
    if (destination->dtype == source->dtype) return call_copy(call, destination, source);
    /* PyTorch rounds these twice, which takes a plan, and elementwise work on integers has none. */
    const bool rounds_integers = destination->dtype == TN_BFLOAT16 &&
                                 (source->dtype == TN_INT64 || source->dtype == TN_INT32);
    if (rounds_integers || is_storage_only(destination->dtype) || is_storage_only(source->dtype))
        return launch_cast(call, destination, source);
    Pointwise problem;
    pointwise_init(&problem, FUNCTION_convert, 1);
    return launch_pointwise(call, &problem, value_type(source->dtype), destination, &source, 1);
}

static tn_status replace_with_copy(Call *call, View *view, DimOrder order, tn_dtype dtype) {
    const View original = *view;
    TRY(call_temporary(call, view, &original.shape, order, dtype));
    return launch_convert(call, view, &original);
}

tn_status ensure_dtype(Call *call, View *view, tn_dtype dtype) {
    return view->dtype == dtype ? TN_OK
                                : replace_with_copy(call, view, stride_order_of(view), dtype);
}

tn_status ensure_dense(Call *call, View *view, DimOrder order) {
    return view_is_dense_in(view, order) ? TN_OK
                                         : replace_with_copy(call, view, order, view->dtype);
}

tn_status ensure_shape(Call *call, View *view, const Shape *shape) {
    if (view_reshape(view, view, shape)) return TN_OK;
    TRY(ensure_dense(call, view, row_major(view->shape.rank)));
    view_reshape(view, view, shape);
    return TN_OK;
}

tn_status ensure_readable_as(Call *call, View *view, tn_dtype dtype) {
    const bool lossless = is_floating(view->dtype)
                              ? is_floating(dtype) && dtype_size(view->dtype) < dtype_size(dtype)
                              : dtype == TN_INT64;
    return lossless && !is_storage_only(view->dtype) ? TN_OK : ensure_dtype(call, view, dtype);
}

tn_status dense_data(Call *call, const char **data, View view, DimOrder order) {
    TRY(ensure_dense(call, &view, order));
    *data = view_data(&view);
    return TN_OK;
}

tn_status launch_fill(const Call *call, const View *destination, double value) {
    Pointwise problem;
    pointwise_init(&problem, FUNCTION_convert, 1);
    problem.constants[0] = scalar_of_double(value);
    return launch_pointwise(call, &problem, value_type(destination->dtype), destination,
                            (const View *[]){NULL}, 1);
}
