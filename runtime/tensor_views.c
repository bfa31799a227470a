/* The public functions that make views. */
#include "runtime/device.h"
#include "runtime/tensor.h"

#include <inttypes.h>

static tn_status start_view(View *view, const tn_tensor *input) {
    TRY(REQUIRE(input));
    *view = input->view;
    view->is_number = false;
    return TN_OK;
}

static tn_status existing_dim(int *wrapped, int64_t dim, const View *view) {
    if (view->shape.rank == 0)
        return FAIL(TN_ERROR_SHAPE, "a 0-dim tensor has no dim %" PRId64, dim);
    return wrap_dim(wrapped, dim, &view->shape);
}

tn_status tn_view(tn_tensor **view, const tn_tensor *input, tn_ints shape) {
    View result;
    Shape target;
    TRY(start_view(&result, input));
    TRY(blame(shape_infer(&target, shape, view_numel(&result)), "view"));
    if (!view_reshape(&result, &result, &target))
        return FAIL(TN_ERROR_SHAPE, "view: %s with strides %s has no view of shape %s; use reshape",
                    view_text(&result).chars, ints_text(tn_tensor_strides(input)).chars,
                    ints_text(shape).chars);
    return tensor_from_view(view, &result);
}

tn_status tn_permute(tn_tensor **view, const tn_tensor *input, tn_ints dims) {
    View result;
    TRY(start_view(&result, input));
    TRY(check_list(dims, "dims"));
    unsigned seen = 0;
    for (int i = 0; i < dims.count; i++) {
        int dim;
        TRY(blame(existing_dim(&dim, dims.values[i], &input->view), "permute"));
        seen |= 1U << dim;
        result.shape.sizes[i] = input->view.shape.sizes[dim];
        result.strides[i] = input->view.strides[dim];
    }
    if (dims.count != result.shape.rank || __builtin_popcount(seen) != dims.count)
        return FAIL(TN_ERROR_SHAPE, "permute: %s does not name each dim of %s once",
                    ints_text(dims).chars, view_text(&input->view).chars);
    return tensor_from_view(view, &result);
}

tn_status tn_transpose(tn_tensor **view, const tn_tensor *input, int64_t dim0, int64_t dim1) {
    View result;
    int first, second;
    TRY(start_view(&result, input));
    TRY(blame(wrap_dim(&first, dim0, &result.shape), "transpose"));
    TRY(blame(wrap_dim(&second, dim1, &result.shape), "transpose"));
    view_transpose(&result, first, second);
    return tensor_from_view(view, &result);
}

static int64_t clamp_bound(int64_t bound, int64_t size) {
    return clamp_i64(bound < 0 ? bound + size : bound, 0, size);
}

tn_status tn_slice(tn_tensor **view, const tn_tensor *input, int64_t dim, int64_t start,
                   int64_t end, int64_t step) {
    View result;
    int d;
    TRY(start_view(&result, input));
    TRY(blame(existing_dim(&d, dim, &result), "slice"));
    if (step <= 0)
        return FAIL(TN_ERROR_ARGUMENT, "slice: the step is %" PRId64 ", not positive", step);
    start = clamp_bound(start, result.shape.sizes[d]);
    end = clamp_bound(end, result.shape.sizes[d]);
    result.shape.sizes[d] = end > start ? (end - start - 1) / step + 1 : 0;
    if (view_numel(&result) > 0) result.offset += start * result.strides[d];
    if (result.shape.sizes[d] > 1) result.strides[d] *= step;
    return tensor_from_view(view, &result);
}

tn_status tn_select(tn_tensor **view, const tn_tensor *input, int64_t dim, int64_t index) {
    View result;
    int d;
    TRY(start_view(&result, input));
    TRY(blame(existing_dim(&d, dim, &result), "select"));
    const int64_t size = result.shape.sizes[d];
    if (index < -size || index >= size)
        return FAIL(TN_ERROR_SHAPE, "select: index %" PRId64 " is out of range in dim %d of %s",
                    index, d, view_text(&result).chars);
    if (view_numel(&result) > 0) result.offset += clamp_bound(index, size) * result.strides[d];
    view_remove_dim(&result, d);
    return tensor_from_view(view, &result);
}

tn_status tn_expand(tn_tensor **view, const tn_tensor *input, tn_ints shape) {
    View result;
    TRY(start_view(&result, input));
    TRY(check_list(shape, "shape"));
    Shape target = {.rank = shape.count};
    for (int d = 0, old = result.shape.rank - shape.count; d < shape.count; d++, old++)
        target.sizes[d] =
            shape.values[d] == -1 && old >= 0 ? result.shape.sizes[old] : shape.values[d];
    TRY(blame(shape_check(&target), "expand"));
    if (!view_broadcast(&result, &result, &target))
        return FAIL(TN_ERROR_SHAPE, "expand: %s does not broadcast to %s", view_text(&result).chars,
                    ints_text(shape).chars);
    return tensor_from_view(view, &result);
}

tn_status tn_as_strided(tn_tensor **view, const tn_tensor *input, tn_ints shape, tn_ints strides,
                        int64_t offset) {
    View result;
    TRY(start_view(&result, input));
    TRY(blame(shape_from_ints(&result.shape, shape), "as_strided"));
    TRY(check_list(strides, "strides"));
    if (strides.count != shape.count)
        return FAIL(TN_ERROR_SHAPE, "as_strided: strides %s do not match shape %s",
                    ints_text(strides).chars, ints_text(shape).chars);
    for (int d = 0; d < strides.count; d++)
        result.strides[d] = strides.values[d];
    result.offset = offset;
    int64_t bytes;
    TRY(blame(view_reach(&bytes, &result), "as_strided"));
    if (bytes > result.storage->bytes)
        return FAIL(TN_ERROR_SHAPE,
                    "as_strided: the view needs %" PRId64 " bytes of a storage of %" PRId64, bytes,
                    result.storage->bytes);
    if (bytes == 0) result.offset = 0;
    return tensor_from_view(view, &result);
}

static void release_owner(void *tensor) {
    tn_tensor_release(tensor);
}

tn_status tn_view_on(tn_tensor **view, const tn_tensor *input, tn_device device) {
    View result;
    TRY(start_view(&result, input));
    const Storage *shared = result.storage;
    if (same_device(shared->device, device)) return tensor_from_view(view, &result);
    if (!same_device(memory_of(shared->device), memory_of(device)))
        return FAIL(TN_ERROR_DEVICE, "view_on: %s and %s do not share their memory",
                    device_text(shared->device).chars, device_text(device).chars);
    TRY(storage_wrap(&result.storage, device, shared->data, shared->bytes));
    result.storage->read_only = shared->read_only;
    result.storage->deleter = release_owner;
    result.storage->owner = tn_tensor_retain(input);
    const tn_status status = tensor_from_view(view, &result);
    storage_release(result.storage);
    return status;
}
