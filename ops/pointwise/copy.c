/* Copies across dtypes, layouts and devices. */
#include "dispatch/iterator.h"
#include "dispatch/op_table.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"
#include "runtime/device.h"
#include "runtime/graph.h"

#include <inttypes.h>
#include <string.h>
#include <tenon/ops.h>

typedef struct ToArgs {
    const tn_tensor *input;
    tn_dtype dtype;
} ToArgs;

static const Param to_params[] = {
    PARAM(ToArgs, input, TENSOR, REQUIRED),
    PARAM(ToArgs, dtype, DTYPE, REQUIRED),
};

static tn_status convert_into_result(Call *call, const View *source, const Shape *shape,
                                     tn_dtype dtype) {
    View output;
    TRY(call_result(call, &output, 0,
                    (ResultSpec){shape, dtype, stride_order(shape, &source, 1), TAKES_ANY}));
    return same_elements(&output, source) ? TN_OK : launch_convert(call, &output, source);
}

static tn_status define_to(Call *call, const void *arguments) {
    const ToArgs *args = arguments;
    return convert_into_result(call, &args->input->view, &args->input->view.shape, args->dtype);
}

static const tn_workload_info to_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), FIXED("dtype", "float16"))};

const Op op_to = {
    .info = {"to", "a copy of input as dtype", 1, .aten = "to|_to_copy|copy",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS_ONCE, .is_exact_on_samples = true,
             .noise = TN_NOISE_CONVERSION, .workload = &to_workload},
    .define = define_to,
    PARAMS(to_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
    .keeps_dtypes = true,
    .takes_storage_only = true,
};

tn_status tn_to(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                tn_dtype dtype) {
    return dispatch(&op_to, context, &out, &(ToArgs){input, dtype});
}

typedef struct CopyArgs {
    const tn_tensor *source;
    const View *destination;
} CopyArgs;

static tn_status define_copy(Call *call, const void *arguments) {
    const CopyArgs *args = arguments;
    return convert_into_result(call, &args->source->view, &args->destination->shape,
                               args->destination->dtype);
}

static tn_status copy_on_device(const tn_context *context, tn_tensor *destination,
                                const tn_tensor *source) {
    static const Param params[] = {PARAM(CopyArgs, source, TENSOR, REQUIRED)};
    static const Op op_copy = {.info = {.name = "copy", .result_count = 1, AUTOCAST(NEVER, NEVER)},
                               .define = define_copy,
                               PARAMS(params),
                               .keeps_dtypes = true,
                               .takes_storage_only = true};
    tn_tensor **slot = &destination;
    return dispatch(&op_copy, context, &slot, &(CopyArgs){source, &destination->view});
}

/* Between views that are laid out alike, without gaps. */
static tn_status transfer(const tn_context *context, const View *to, const View *from) {
    const size_t bytes = (size_t)(view_numel(to) * dtype_size(to->dtype));
    const tn_device gpu = view_device(view_device(to).type == TN_DEVICE_CUDA ? to : from);
    if (gpu.type != TN_DEVICE_CUDA) {
        memmove(view_data(to), view_data(from), bytes);
        return TN_OK;
    }
    if (!same_device(gpu, view_device(from))) TRY(tn_synchronize(context, view_device(from)));
    DeviceScope scope;
    TRY(device_enter(&scope, gpu));
    return device_leave(&scope, scope.driver->transfer(view_data(to), view_data(from), bytes,
                                                       context_queue(context, gpu).native));
}

/* Only a dense block can cross, so either side may need a stage, which the caller releases. */
static tn_status copy_across(const tn_context *context, tn_tensor *destination,
                             const tn_tensor *source, tn_tensor *stages[2]) {
    const View *to = &destination->view, *from = &source->view;
    const DimOrder order = stride_order_of(to);
    TRY(refuse_in_capture(context, view_device(to), "copy between devices"));
    TRY(refuse_in_capture(context, view_device(from), "copy between devices"));
    TRY(blame(check_writable(to, "the destination"), "copy"));
    if (from->dtype != to->dtype || !same_shape(&from->shape, &to->shape) ||
        !view_is_dense_in(from, order)) {
        TRY(tensor_allocate(&stages[0], context, &to->shape, order, to->dtype, view_device(from)));
        TRY(copy_on_device(context, stages[0], source));
        from = &stages[0]->view;
    }
    if (view_is_dense_in(to, order)) return transfer(context, to, from);
    TRY(tensor_allocate(&stages[1], context, &to->shape, order, to->dtype, view_device(to)));
    TRY(transfer(context, &stages[1]->view, from));
    TRY(copy_on_device(context, destination, stages[1]));
    return tn_synchronize(context, view_device(to));
}

tn_status tn_copy(const tn_context *context, tn_tensor *destination, const tn_tensor *source) {
    TRY(REQUIRE(destination));
    TRY(REQUIRE(source));
    View broadcast;
    if (!view_broadcast(&broadcast, &source->view, &destination->view.shape))
        return FAIL(TN_ERROR_SHAPE, "copy: %s does not broadcast to %s",
                    view_text(&source->view).chars, view_text(&destination->view).chars);
    if (view_numel(&broadcast) == 0) return TN_OK;
    if (same_device(tn_tensor_device(destination), tn_tensor_device(source)))
        return copy_on_device(context, destination, source);
    tn_tensor *stages[2] = {NULL};
    const tn_status status = copy_across(context, destination, source, stages);
    tn_tensor_release(stages[0]);
    tn_tensor_release(stages[1]);
    return status;
}

static tn_status fresh_copy(const tn_context *context, tn_tensor **result, const tn_tensor *input,
                            DimOrder order, tn_device device) {
    TRY(REQUIRE(result));
    tn_tensor *copy;
    TRY(tensor_allocate(&copy, context, &input->view.shape, order, input->view.dtype, device));
    const tn_status status = tn_copy(context, copy, input);
    if (status == TN_OK)
        *result = copy;
    else
        tn_tensor_release(copy);
    return status;
}

tn_status tn_to_device(const tn_context *context, tn_tensor **result, const tn_tensor *input,
                       tn_device device) {
    TRY(REQUIRE(input));
    if (same_device(view_device(&input->view), device))
        return tensor_from_view(result, &input->view);
    return fresh_copy(context, result, input, stride_order_of(&input->view), device);
}

tn_status tn_contiguous(const tn_context *context, tn_tensor **result, const tn_tensor *input,
                        tn_memory_format format) {
    TRY(REQUIRE(input));
    const View *view = &input->view;
    if (format != TN_CONTIGUOUS && format != TN_CHANNELS_LAST)
        return FAIL(TN_ERROR_ARGUMENT, "contiguous: %d is not a memory format", (int)format);
    if (format == TN_CHANNELS_LAST && view->shape.rank < 3)
        return FAIL(TN_ERROR_SHAPE, "contiguous: channels-last needs 3 dims or more, not %s",
                    view_text(view).chars);
    if (view_is_contiguous(view, format)) return tensor_from_view(result, view);
    return fresh_copy(context, result, input, format_order(view->shape.rank, format),
                      view_device(view));
}

tn_status tn_reshape(const tn_context *context, tn_tensor **result, const tn_tensor *input,
                     tn_ints shape) {
    TRY(REQUIRE(input));
    Shape target;
    View view;
    TRY(blame(shape_infer(&target, shape, view_numel(&input->view)), "reshape"));
    if (view_reshape(&view, &input->view, &target)) return tn_view(result, input, shape);
    tn_tensor *dense = NULL;
    TRY(tn_contiguous(context, &dense, input, TN_CONTIGUOUS));
    const tn_status status = tn_view(result, dense, shape);
    tn_tensor_release(dense);
    return status;
}

tn_status tn_from_host(const tn_context *context, tn_tensor **tensor, const void *values,
                       tn_ints shape, tn_dtype dtype, tn_device device) {
    tn_tensor *host = NULL;
    TRY(tn_wrap(&host, (void *)values, shape, TN_NO_INTS, dtype, tn_cpu(), NULL, NULL));
    const tn_status status = fresh_copy(context, tensor, host, row_major(shape.count), device);
    tn_tensor_release(host);
    return status;
}

tn_status tn_to_host(const tn_context *context, void *values, size_t capacity,
                     const tn_tensor *tensor, tn_dtype dtype) {
    TRY(REQUIRE(tensor));
    const int64_t bytes = view_numel(&tensor->view) * dtype_size(dtype);
    if ((size_t)bytes > capacity)
        return FAIL(TN_ERROR_ARGUMENT, "to_host: %s as %s needs %" PRId64 " bytes, not %zu",
                    view_text(&tensor->view).chars, tn_dtype_name(dtype), bytes, capacity);
    tn_tensor *host = NULL;
    TRY(tn_wrap(&host, values, tn_tensor_shape(tensor), TN_NO_INTS, dtype, tn_cpu(), NULL, NULL));
    const tn_status status = tn_copy(context, host, tensor);
    tn_tensor_release(host);
    return status;
}
