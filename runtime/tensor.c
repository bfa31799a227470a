/* Creating tensors, and asking about them. */
#include "runtime/tensor.h"

#include "runtime/capture.h"
#include "runtime/context.h"

#include <stdlib.h>
#include <string.h>

/* Takes over the reference to the view's storage, also on failure. */
static tn_status adopt(tn_tensor **tensor, const View *view) {
    tn_tensor *created = malloc(sizeof *created);
    if (!created) {
        storage_release(view->storage);
        return OUT_OF_MEMORY();
    }
    created->view = *view;
    created->lies_in_storage = false;
    atomic_init(&created->references, 1);
    *tensor = created;
    return TN_OK;
}

tn_status tensor_from_view(tn_tensor **tensor, const View *view) {
    TRY(REQUIRE(tensor));
    ref_acquire(&view->storage->references);
    return adopt(tensor, view);
}

/* What an empty tensor points to, so that no tensor's data is NULL. */
static max_align_t nothing;

static tn_status allocate_from_caller(tn_tensor **tensor, const CallersAllocator *allocator,
                                      View *view, int64_t bytes) {
    TRY(storage_wrap(&view->storage, allocator->device, &nothing, bytes));
    void *data = NULL, *owner = NULL;
    const tn_ints strides = {view->strides, view->shape.rank};
    const tn_status status = allocator->allocate(&data, &owner, shape_ints(&view->shape), strides,
                                                 view->dtype, allocator->user);
    if (status != TN_OK) {
        storage_release(view->storage);
        return status;
    }
    if (bytes > 0) view->storage->data = data;
    view->storage->from_callers_allocator = true;
    view->storage->deleter = allocator->release;
    view->storage->owner = owner;
    return adopt(tensor, view);
}

/* This stays out of line, so that the way to a small result on the host is short. */
static __attribute__((noinline)) tn_status
allocate_dense_from_caller(tn_tensor **tensor, const CallersAllocator *allocator,
                           const Shape *shape, DimOrder order, tn_dtype dtype) {
    View view = {.dtype = dtype, .shape = *shape};
    dense_strides(view.strides, shape, order);
    return allocate_from_caller(tensor, allocator, &view, shape_numel(shape) * dtype_size(dtype));
}

tn_status tensor_allocate(tn_tensor **tensor, const tn_context *context, const Shape *shape,
                          DimOrder order, tn_dtype dtype, tn_device device) {
    Queue queue;
    TRY(queue_for_work(&queue, context, device));
    return tensor_allocate_for(tensor, context, &queue, shape, order, dtype, device);
}

tn_status tensor_allocate_for(tn_tensor **tensor, const tn_context *context, const Queue *queue,
                              const Shape *shape, DimOrder order, tn_dtype dtype,
                              tn_device device) {
    TRY(REQUIRE(tensor));
    TRY(shape_check(shape));
    if (context && context->allowance) TRY(allowance_spend(context->allowance, shape_numel(shape)));
    const CallersAllocator *allocator = context_allocator(context, device);
    if (allocator) return allocate_dense_from_caller(tensor, allocator, shape, order, dtype);
    Storage *storage;
    TRY(storage_allocate(&storage, device, queue, shape_numel(shape) * dtype_size(dtype),
                         sizeof(tn_tensor)));
    tn_tensor *created = (tn_tensor *)(storage + 1);
    created->lies_in_storage = true;
    /* The fields are set one by one, since clearing and copying a whole View would be much of a
     * small op's time. */
    View *view = &created->view;
    view->storage = storage;
    view->offset = 0;
    view->dtype = dtype;
    view->is_number = false;
    view->shape = *shape;
    dense_strides(view->strides, shape, order);
    atomic_init(&created->references, 1);
    *tensor = created;
    return TN_OK;
}

/* Checks a caller's description of a tensor, and says how much memory lies behind it. */
static tn_status describe_view(View *view, int64_t *bytes, tn_ints shape, tn_ints strides,
                               tn_dtype dtype) {
    *view = (View){.dtype = dtype};
    TRY(check_storable(dtype));
    TRY(shape_from_ints(&view->shape, shape));
    TRY(check_list(strides, "strides"));
    if (strides.count == 0)
        dense_strides(view->strides, &view->shape, row_major(shape.count));
    else if (strides.count == shape.count)
        memcpy(view->strides, strides.values, (size_t)strides.count * sizeof *strides.values);
    else
        return FAIL(TN_ERROR_SHAPE, "strides %s do not match shape %s", ints_text(strides).chars,
                    ints_text(shape).chars);
    return view_reach(bytes, view);
}

tn_status tn_empty_strided(const tn_context *context, tn_tensor **tensor, tn_ints shape,
                           tn_ints strides, tn_dtype dtype, tn_device device) {
    TRY(REQUIRE(tensor));
    View view;
    int64_t bytes;
    TRY(describe_view(&view, &bytes, shape, strides, dtype));
    const CallersAllocator *allocator = context_allocator(context, device);
    if (allocator) return allocate_from_caller(tensor, allocator, &view, bytes);
    Queue queue;
    TRY(queue_for_work(&queue, context, device));
    TRY(storage_allocate(&view.storage, device, &queue, bytes, 0));
    return adopt(tensor, &view);
}

tn_status tn_empty(const tn_context *context, tn_tensor **tensor, tn_ints shape, tn_dtype dtype,
                   tn_device device) {
    return tn_empty_strided(context, tensor, shape, TN_NO_INTS, dtype, device);
}

tn_status tn_wrap(tn_tensor **tensor, void *data, tn_ints shape, tn_ints strides, tn_dtype dtype,
                  tn_device device, tn_deleter *deleter, void *owner) {
    TRY(REQUIRE(tensor));
    View view;
    int64_t bytes;
    TRY(describe_view(&view, &bytes, shape, strides, dtype));
    if (bytes == 0) data = &nothing;
    TRY(REQUIRE(data));
    if ((uintptr_t)data % (uintptr_t)dtype_size(dtype) != 0)
        return FAIL(TN_ERROR_ARGUMENT, "address %p is not aligned for %s", data,
                    tn_dtype_name(dtype));
    TRY(storage_wrap(&view.storage, device, data, bytes));
    TRY(adopt(tensor, &view));
    /* The deleter is set last, so that a failure leaves the memory with the caller. */
    view.storage->deleter = deleter;
    view.storage->owner = owner;
    return TN_OK;
}

static tn_status make_number(tn_tensor **tensor, const void *value, tn_dtype dtype) {
    TRY(tn_empty(NULL, tensor, TN_NO_INTS, dtype, tn_cpu()));
    (*tensor)->view.is_number = true;
    memcpy(tn_tensor_data(*tensor), value, (size_t)dtype_size(dtype));
    return TN_OK;
}

tn_status tn_number_float(tn_tensor **tensor, double value) {
    return make_number(tensor, &value, TN_FLOAT64);
}
tn_status tn_number_int(tn_tensor **tensor, int64_t value) {
    return make_number(tensor, &value, TN_INT64);
}
tn_status tn_number_bool(tn_tensor **tensor, bool value) {
    return make_number(tensor, &value, TN_BOOL);
}

tn_tensor *tn_tensor_retain(const tn_tensor *tensor) {
    tn_tensor *shared = (tn_tensor *)tensor;
    if (shared) ref_acquire(&shared->references);
    return shared;
}

void tn_tensor_release(tn_tensor *tensor) {
    if (!tensor || !ref_drop(&tensor->references)) return;
    Storage *storage = tensor->view.storage;
    if (!tensor->lies_in_storage) free(tensor);
    storage_release(storage);
}

tn_dtype tn_tensor_dtype(const tn_tensor *tensor) {
    return tensor ? tensor->view.dtype : TN_NO_DTYPE;
}
tn_device tn_tensor_device(const tn_tensor *tensor) {
    return tensor ? view_device(&tensor->view) : tn_cpu();
}
tn_ints tn_tensor_shape(const tn_tensor *tensor) {
    return tensor ? shape_ints(&tensor->view.shape) : TN_NO_INTS;
}
tn_ints tn_tensor_strides(const tn_tensor *tensor) {
    return tensor ? (tn_ints){tensor->view.strides, tensor->view.shape.rank} : TN_NO_INTS;
}
int64_t tn_tensor_numel(const tn_tensor *tensor) {
    return tensor ? view_numel(&tensor->view) : 0;
}
void *tn_tensor_data(const tn_tensor *tensor) {
    return tensor ? view_data(&tensor->view) : NULL;
}
void *tn_tensor_owner(const tn_tensor *tensor) {
    const Storage *storage = tensor ? tensor->view.storage : NULL;
    return storage && storage->from_callers_allocator ? storage->owner : NULL;
}

bool tn_tensor_is_contiguous(const tn_tensor *tensor, tn_memory_format format) {
    return tensor && (format == TN_CONTIGUOUS || tensor->view.shape.rank > 2) &&
           view_is_contiguous(&tensor->view, format);
}
