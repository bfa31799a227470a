#include "runtime/device.h"
#include "runtime/dlpack_abi.h"
#include "runtime/tensor.h"

#include <stdlib.h>
#include <tenon/dlpack.h>

static tn_status dtype_from(tn_dtype *dtype, const DLTensor *foreign) {
    *dtype = dtype_from_dlpack(foreign->code, foreign->bits);
    if (*dtype != TN_NO_DTYPE && foreign->lanes == 1) return TN_OK;
    return FAIL(TN_ERROR_DTYPE, "type code %d with %d bits and %d lanes is not supported",
                foreign->code, foreign->bits, foreign->lanes);
}

static tn_status device_from(tn_device *device, const DLTensor *foreign) {
    switch (foreign->device_type) {
    case DL_CPU:
    case DL_CUDA_HOST: *device = tn_cpu(); return TN_OK;
    case DL_CUDA:
    case DL_CUDA_MANAGED: *device = tn_cuda(foreign->device_id); return TN_OK;
    default: return FAIL(TN_ERROR_DEVICE, "device type %d is not supported", foreign->device_type);
    }
}

static tn_status wrap_foreign(tn_tensor **tensor, const DLTensor *foreign, tn_deleter *deleter,
                              void *owner) {
    tn_dtype dtype;
    tn_device device;
    TRY(dtype_from(&dtype, foreign));
    TRY(device_from(&device, foreign));
    const tn_ints shape = {foreign->shape, foreign->ndim},
                  strides = {foreign->strides, foreign->strides ? foreign->ndim : 0};
    char *data = foreign->data ? (char *)foreign->data + foreign->byte_offset : NULL;
    return tn_wrap(tensor, data, shape, strides, dtype, device, deleter, owner);
}

static void delete_versioned(void *owner) {
    DLManagedTensorVersioned *managed = owner;
    managed->deleter(managed);
}

static void delete_legacy(void *owner) {
    DLManagedTensor *managed = owner;
    managed->deleter(managed);
}

tn_status tn_from_dlpack(tn_tensor **tensor, DLManagedTensorVersioned *managed) {
    TRY(REQUIRE(managed));
    if (managed->major != DL_MAJOR_VERSION)
        return FAIL(TN_ERROR_UNSUPPORTED, "from_dlpack: version %u is not supported",
                    managed->major);
    tn_deleter *deleter = managed->deleter ? delete_versioned : NULL;
    TRY(blame(wrap_foreign(tensor, &managed->dl_tensor, deleter, managed), "from_dlpack"));
    (*tensor)->view.storage->read_only = managed->flags & DL_FLAG_READ_ONLY;
    return TN_OK;
}

tn_status tn_from_dlpack_legacy(tn_tensor **tensor, DLManagedTensor *managed) {
    TRY(REQUIRE(managed));
    tn_deleter *deleter = managed->deleter ? delete_legacy : NULL;
    return blame(wrap_foreign(tensor, &managed->dl_tensor, deleter, managed), "from_dlpack");
}

/* The shape and strides point into the tensor, which the export retains. */
static DLTensor describe_export(tn_tensor *tensor) {
    View *view = &tensor->view;
    const tn_device device = view_device(view);
    const bool on_gpu = device.type == TN_DEVICE_CUDA;
    /* We cannot know which streams the consumer will use. */
    if (on_gpu && view->storage->block) view->storage->block->stream = SEVERAL_STREAMS;
    return (DLTensor){
        .data = view_numel(view) > 0 ? view_data(view) : NULL,
        .device_type = on_gpu ? DL_CUDA : DL_CPU,
        .device_id = memory_of(device).index,
        .ndim = view->shape.rank,
        .code = dtype_traits(view->dtype)->dlpack,
        .bits = (uint8_t)(8 * dtype_size(view->dtype)),
        .lanes = 1,
        .shape = view->shape.sizes,
        .strides = view->strides,
    };
}

static void release_versioned(DLManagedTensorVersioned *managed) {
    tn_tensor_release(managed->manager_ctx);
    free(managed);
}

static void release_legacy(DLManagedTensor *managed) {
    tn_tensor_release(managed->manager_ctx);
    free(managed);
}

tn_status tn_to_dlpack(DLManagedTensorVersioned **managed, const tn_tensor *tensor) {
    TRY(REQUIRE(managed));
    TRY(REQUIRE(tensor));
    DLManagedTensorVersioned *exported = malloc(sizeof *exported);
    if (!exported) return OUT_OF_MEMORY();
    tn_tensor *held = tn_tensor_retain(tensor);
    *exported = (DLManagedTensorVersioned){
        .major = DL_MAJOR_VERSION,
        .minor = is_float8(tensor->view.dtype), /* 1.1 added them */
        .manager_ctx = held,
        .deleter = release_versioned,
        .flags = held->view.storage->read_only ? DL_FLAG_READ_ONLY : 0,
        .dl_tensor = describe_export(held),
    };
    *managed = exported;
    return TN_OK;
}

tn_status tn_to_dlpack_legacy(DLManagedTensor **managed, const tn_tensor *tensor) {
    TRY(REQUIRE(managed));
    TRY(REQUIRE(tensor));
    if (tensor->view.storage->read_only)
        return FAIL(TN_ERROR_UNSUPPORTED,
                    "to_dlpack: the legacy struct cannot say that a tensor is read-only");
    DLManagedTensor *exported = malloc(sizeof *exported);
    if (!exported) return OUT_OF_MEMORY();
    tn_tensor *held = tn_tensor_retain(tensor);
    *exported = (DLManagedTensor){describe_export(held), held, release_legacy};
    *managed = exported;
    return TN_OK;
}
