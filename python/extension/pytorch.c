/* Tensors and the current stream come through DLPack's C exchange API. Memory does not: a tensor
 * from that API's allocator could be neither resized nor recorded on another stream. */
#include "python/extension/pytorch.h"

/* The arguments of attach_torch, which python/tenon/_core.pyi describes. */
static struct {
    PyTypeObject *tensor, *parameter;
    const DLPackExchangeAPI *exchange;
    PyObject *dtypes, *empty_on_cpu, *empty_on_gpu, *exchange_gpu, *restore_gpu, *increment_version;
    PyObject *is_neg, *storage_offset; /* the names of methods */
} torch;

PyObject *core_attach_torch(PyObject *module, PyObject *args) {
    PyTypeObject *tensor;
    PyObject *capsule;
    if (!PyArg_ParseTuple(args, "O!O!OO!OOOOO", &PyType_Type, &tensor, &PyType_Type,
                          &torch.parameter, &capsule, &PyDict_Type, &torch.dtypes,
                          &torch.empty_on_cpu, &torch.empty_on_gpu, &torch.exchange_gpu,
                          &torch.restore_gpu, &torch.increment_version))
        return NULL;
    Py_INCREF(args); /* which keeps them all for good */
    torch.exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    if (!torch.exchange) return NULL;
    if (torch.exchange->major != DL_MAJOR_VERSION)
        return PyErr_Format(error_type, "DLPack %u is not supported", torch.exchange->major);
    torch.is_neg = PyUnicode_InternFromString("is_neg");
    torch.storage_offset = PyUnicode_InternFromString("storage_offset");
    if (!torch.is_neg || !torch.storage_offset) return NULL;
    torch.tensor = tensor;
    Py_RETURN_NONE;
}

bool is_torch_tensor(PyObject *object) {
    return torch.tensor && PyObject_TypeCheck(object, torch.tensor);
}

bool is_base_torch_tensor(PyObject *object) {
    return torch.tensor &&
           (Py_IS_TYPE(object, torch.tensor) || Py_IS_TYPE(object, torch.parameter));
}

bool describe_torch_tensor(DLTensor *description, PyObject *tensor) {
    if (torch.exchange->dltensor_from_py_object_no_sync(tensor, description) == 0)
        return description->device_type == DL_CPU || description->device_type == DL_CUDA;
    PyErr_Clear();
    return false;
}

/* Returns -1 if the method fails. */
static int64_t ask(PyObject *tensor, PyObject *method) {
    PyObject *answer = PyObject_CallMethodObjArgs(tensor, method, NULL);
    const int64_t number = answer ? PyLong_AsLongLong(answer) : -1;
    Py_XDECREF(answer);
    if (number < 0) PyErr_Clear();
    return number;
}

bool describe_torch_memory(DLTensor *description, PyObject *tensor) {
    const int64_t offset = ask(tensor, torch.storage_offset);
    if (offset < 0 || ask(tensor, torch.is_neg) != 0 || !describe_torch_tensor(description, tensor))
        return false;
    for (int dim = 0; dim < description->ndim; dim++)
        if (description->shape[dim] == 0) return true;
    /* PyTorch describes a tensor that has no storage too, with its offset for an address. */
    return (uintptr_t)description->data + description->byte_offset !=
           (uintptr_t)offset * (description->bits / 8U);
}

/* Makes a GPU PyTorch's current one. Returns the one that was, or -1 with an exception. */
static long switch_gpu(PyObject *function, long index) {
    PyObject *number = PyLong_FromLong(index);
    PyObject *previous = number ? PyObject_CallFunctionObjArgs(function, number, NULL) : NULL;
    const long found = previous ? PyLong_AsLong(previous) : -1;
    Py_XDECREF(previous);
    Py_XDECREF(number);
    return found;
}

static PyObject *empty_with(PyObject *function, tn_ints shape, tn_ints strides, tn_dtype dtype) {
    PyObject *torch_dtype = PyDict_GetItemString(torch.dtypes, tn_dtype_name(dtype));
    if (!torch_dtype) return PyErr_Format(error_type, "PyTorch has no %s", tn_dtype_name(dtype));
    PyObject *sizes = tuple_of_ints(shape), *steps = sizes ? tuple_of_ints(strides) : NULL;
    PyObject *tensor =
        steps ? PyObject_CallFunctionObjArgs(function, sizes, steps, torch_dtype, NULL) : NULL;
    Py_XDECREF(steps);
    Py_XDECREF(sizes);
    return tensor;
}

static PyObject *empty_on(tn_device device, tn_ints shape, tn_ints strides, tn_dtype dtype) {
    if (device.type != TN_DEVICE_CUDA) return empty_with(torch.empty_on_cpu, shape, strides, dtype);
    const long previous = switch_gpu(torch.exchange_gpu, device.index);
    if (previous < 0) return NULL;
    PyObject *tensor = empty_with(torch.empty_on_gpu, shape, strides, dtype);
    if (previous == device.index) return tensor;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    if (switch_gpu(torch.restore_gpu, previous) < 0) Py_CLEAR(tensor);
    if (type) PyErr_Restore(type, error, traceback);
    return tensor;
}

/* PyTorch's refusal becomes the library's. Any other exception stays set, and is raised once the
 * op has ended. */
static tn_status report_failure(void) {
    if (!PyErr_ExceptionMatches(PyExc_RuntimeError)) return TN_ERROR_INTERRUPTED;
    PyObject *type, *error, *traceback, *holder = NULL;
    PyErr_Fetch(&type, &error, &traceback);
    const tn_status status = tn_fail(TN_ERROR_MEMORY, error ? text_of(&holder, error) : NULL);
    Py_XDECREF(holder);
    Py_XDECREF(traceback);
    Py_XDECREF(error);
    Py_XDECREF(type);
    return status;
}

static tn_status allocate_with_gil(void **data, void **owner, tn_ints shape, tn_ints strides,
                                   tn_dtype dtype, tn_device device) {
    if (PyErr_Occurred()) return TN_ERROR_INTERRUPTED; /* by a tracer or a signal */
    PyObject *tensor = empty_on(device, shape, strides, dtype);
    DLTensor description;
    if (!tensor || torch.exchange->dltensor_from_py_object_no_sync(tensor, &description) != 0) {
        Py_XDECREF(tensor);
        return report_failure();
    }
    *data = description.data;
    *owner = tensor;
    return TN_OK;
}

static tn_status allocate(void **data, void **owner, tn_ints shape, tn_ints strides, tn_dtype dtype,
                          void *device) {
    const PyGILState_STATE state = PyGILState_Ensure();
    const tn_status status =
        allocate_with_gil(data, owner, shape, strides, dtype, *(const tn_device *)device);
    PyGILState_Release(state);
    return status;
}

static void release(void *tensor) {
    const PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(tensor);
    PyGILState_Release(state);
}

static bool follow_current_stream(tn_context *context, tn_device gpu) {
    static tn_stream *latest; /* kept for the next call, under the GIL */
    static int latest_gpu;
    void *native = NULL;
    if (torch.exchange->current_work_stream(DL_CUDA, gpu.index, &native) != 0) return false;
    if (!latest || latest_gpu != gpu.index || tn_stream_native(latest) != native) {
        tn_stream *stream;
        if (!succeeded(tn_stream_wrap(&stream, gpu, native))) return false;
        tn_stream_release(latest);
        latest = stream;
        latest_gpu = gpu.index;
    }
    return succeeded(tn_context_set_stream(context, latest));
}

tn_context *context_for_torch(const tn_context *context, const tn_device *device) {
    if (!torch.tensor) {
        PyErr_SetString(error_type, "PyTorch has not been attached");
        return NULL;
    }
    tn_context *copy = NULL;
    if (succeeded(tn_context_clone(&copy, context)) &&
        succeeded(tn_context_set_allocator(copy, *device, allocate, release, (void *)device)) &&
        (device->type != TN_DEVICE_CUDA || follow_current_stream(copy, *device)))
        return copy;
    tn_context_release(copy);
    return NULL;
}

static bool are_equal(tn_ints ours, const int64_t *theirs, int count) {
    return ours.count == count &&
           (count == 0 || memcmp(ours.values, theirs, (size_t)count * sizeof *theirs) == 0);
}

/* An op may give a view of one of its temporaries as its result. */
static PyObject *view_like(PyObject *owner, const tn_tensor *result) {
    const tn_ints shape = tn_tensor_shape(result), strides = tn_tensor_strides(result);
    DLTensor whole;
    if (torch.exchange->dltensor_from_py_object_no_sync(owner, &whole) != 0) return NULL;
    if (are_equal(shape, whole.shape, whole.ndim) && are_equal(strides, whole.strides, whole.ndim))
        return Py_NewRef(owner);
    const ptrdiff_t bytes = whole.data ? (char *)tn_tensor_data(result) - (char *)whole.data : 0;
    return PyObject_CallMethod(owner, "as_strided", "NNn", tuple_of_ints(shape),
                               tuple_of_ints(strides), bytes / (whole.bits / 8));
}

PyObject *adopt_for_torch(tn_tensor *result) {
    if (!result) Py_RETURN_NONE;
    PyObject *owner = tn_tensor_owner(result);
    PyObject *tensor = owner ? view_like(owner, result)
                             : PyErr_Format(error_type, "the result is not on the call's device");
    tn_tensor_release(result);
    return tensor;
}

bool note_overwritten(PyObject *tensor) {
    PyObject *nothing = PyObject_CallFunctionObjArgs(torch.increment_version, tensor, NULL);
    Py_XDECREF(nothing);
    return nothing;
}
