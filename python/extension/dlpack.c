/* DLPack's Python protocol. A consumer renames the capsule that it takes. */
#include "python/extension/core.h"

static const char versioned[] = "dltensor_versioned", legacy[] = "dltensor";

static tn_status open_capsule(tn_tensor **tensor, PyObject *capsule, const char *name) {
    void *managed = PyCapsule_GetPointer(capsule, name);
    return name == versioned ? tn_from_dlpack(tensor, managed)
                             : tn_from_dlpack_legacy(tensor, managed);
}

/* NULL once it has been taken. */
static const char *kind_of(PyObject *capsule) {
    return PyCapsule_IsValid(capsule, versioned) ? versioned
           : PyCapsule_IsValid(capsule, legacy)  ? legacy
                                                 : NULL;
}

PyObject *core_from_capsule(PyObject *module, PyObject *capsule) {
    const char *kind = kind_of(capsule);
    if (!kind)
        return PyErr_Format(PyExc_TypeError, "expected a fresh DLPack capsule, not %R", capsule);
    tn_tensor *tensor = NULL;
    const tn_status status = open_capsule(&tensor, capsule, kind);
    if (status == TN_OK)
        PyCapsule_SetName(capsule, kind == versioned ? "used_dltensor_versioned" : "used_dltensor");
    return adopt_tensor(status, tensor);
}

/* If nobody took it, we do, and let it go. */
static void destroy_capsule(PyObject *capsule) {
    const char *kind = kind_of(capsule);
    tn_tensor *tensor;
    if (kind && open_capsule(&tensor, capsule, kind) == TN_OK) tn_tensor_release(tensor);
}

/* Our work is queued on the default stream, which a consumer calls None or 1. -1 waives order. */
static bool order_before(PyObject *stream, tn_device device) {
    const long number = stream == Py_None ? 1 : PyLong_AsLong(stream);
    return !PyErr_Occurred() && (labs(number) == 1 || succeeded(tn_synchronize(NULL, device)));
}

static PyObject *export_tensor(const tn_tensor *tensor, bool is_versioned) {
    struct DLManagedTensorVersioned *current = NULL;
    struct DLManagedTensor *old = NULL;
    if (!succeeded(is_versioned ? tn_to_dlpack(&current, tensor)
                                : tn_to_dlpack_legacy(&old, tensor)))
        return NULL;
    return is_versioned ? PyCapsule_New(current, versioned, destroy_capsule)
                        : PyCapsule_New(old, legacy, destroy_capsule);
}

static bool is_where_it_lies(PyObject *self, PyObject *dl_device) {
    PyObject *own = tensor_dlpack_device(self, NULL);
    const int is_same = own ? PyObject_RichCompareBool(own, dl_device, Py_EQ) : -1;
    Py_XDECREF(own);
    if (is_same == 0)
        PyErr_SetString(PyExc_BufferError, "the tensor is on another device; move it with .on()");
    return is_same == 1;
}

PyObject *tensor_dlpack(PyObject *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"stream", "max_version", "dl_device", "copy", NULL};
    PyObject *stream = Py_None, *version = Py_None, *dl_device = Py_None, *copy = Py_None;
    int major = 0, minor;
    const tn_tensor *tensor = handle_of(self);
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|$OOOO", names, &stream, &version, &dl_device,
                                     &copy) ||
        (version != Py_None && !PyArg_Parse(version, "(ii)", &major, &minor)) ||
        (dl_device != Py_None && !is_where_it_lies(self, dl_device)))
        return NULL;
    tn_tensor *fresh = NULL;
    if (copy == Py_True && !succeeded(tn_to(NULL, &fresh, tensor, tn_tensor_dtype(tensor))))
        return NULL;
    PyObject *capsule = order_before(stream, tn_tensor_device(tensor))
                            ? export_tensor(fresh ? fresh : tensor, major >= 1)
                            : NULL;
    tn_tensor_release(fresh);
    return capsule;
}

PyObject *tensor_dlpack_device(PyObject *self, PyObject *unused) {
    enum { DL_CPU = 1, DL_CUDA = 2 };
    const tn_device device = tn_tensor_device(handle_of(self));
    const bool on_gpu = device.type == TN_DEVICE_CUDA;
    return Py_BuildValue("ii", on_gpu ? DL_CUDA : DL_CPU, on_gpu ? device.index : 0);
}
