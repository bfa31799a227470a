/* DLPack's Python protocol. A consumer renames the capsule that it takes. */
#include "python/extension/core.h"

#include "runtime/dlpack_abi.h"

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
    if (PyErr_Occurred()) return false;
    if (labs(number) == 1) return true;
    PyThreadState *thread = PyEval_SaveThread();
    const tn_status status = tn_synchronize(NULL, device);
    PyEval_RestoreThread(thread);
    return succeeded(status);
}

static PyObject *export_versioned(const tn_tensor *tensor, bool is_copy) {
    DLManagedTensorVersioned *managed;
    if (!succeeded(tn_to_dlpack(&managed, tensor))) return NULL;
    if (is_copy) managed->flags |= DL_FLAG_IS_COPIED;
    return PyCapsule_New(managed, versioned, destroy_capsule);
}

static PyObject *export_legacy(const tn_tensor *tensor) {
    DLManagedTensor *managed;
    if (!succeeded(tn_to_dlpack_legacy(&managed, tensor))) return NULL;
    return PyCapsule_New(managed, legacy, destroy_capsule);
}

/* The device as DLPack sees it, to which a simulated GPU is the CPU. */
static tn_device home_of(const tn_tensor *tensor) {
    const tn_device device = tn_tensor_device(tensor);
    return device.type == TN_DEVICE_CUDA ? device : tn_cpu();
}

static bool read_device(tn_device *device, PyObject *dl_device) {
    int type, index;
    if (!PyArg_Parse(dl_device, "(ii)", &type, &index)) return false;
    *device = (tn_device){type == DL_CUDA ? TN_DEVICE_CUDA : TN_DEVICE_CPU, index};
    const tn_device_info *info;
    if (type != DL_CPU && type != DL_CUDA)
        return PyErr_Format(PyExc_BufferError, "cannot export to DLPack's device type %d", type);
    if (tn_device_describe(&info, *device) != TN_OK)
        return PyErr_Format(PyExc_BufferError, "cannot export: %s", tn_last_error());
    return true;
}

/* Leaves `*fresh` NULL where the consumer can share the tensor itself. */
static bool copy_as_asked(tn_tensor **fresh, const tn_tensor *tensor, tn_device target,
                          PyObject *copy) {
    const tn_device home = home_of(tensor);
    const bool moves = target.type != home.type || target.index != home.index;
    const int copies = copy == Py_None ? moves : PyObject_IsTrue(copy);
    if (copies == 0 && moves)
        return PyErr_Format(PyExc_BufferError, "cannot export to another device with copy=False");
    if (copies <= 0) return copies == 0;
    PyThreadState *thread = PyEval_SaveThread();
    const tn_status status = moves ? tn_to_device(NULL, fresh, tensor, target)
                                   : tn_to(NULL, fresh, tensor, tn_tensor_dtype(tensor));
    PyEval_RestoreThread(thread);
    return succeeded(status);
}

PyObject *tensor_dlpack(PyObject *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"stream", "max_version", "dl_device", "copy", NULL};
    PyObject *stream = Py_None, *version = Py_None, *dl_device = Py_None, *copy = Py_None;
    int major = 0, minor;
    const tn_tensor *tensor = handle_of(self);
    tn_device target = home_of(tensor);
    tn_tensor *fresh = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|$OOOO", names, &stream, &version, &dl_device,
                                     &copy) ||
        (version != Py_None && !PyArg_Parse(version, "(ii)", &major, &minor)) ||
        (dl_device != Py_None && !read_device(&target, dl_device)) ||
        !copy_as_asked(&fresh, tensor, target, copy))
        return NULL;
    if (fresh) tensor = fresh;
    PyObject *capsule = NULL;
    if (order_before(stream, target))
        capsule = major >= 1 ? export_versioned(tensor, fresh != NULL) : export_legacy(tensor);
    tn_tensor_release(fresh);
    return capsule;
}

PyObject *tensor_dlpack_device(PyObject *self, PyObject *unused) {
    const tn_device home = home_of(handle_of(self));
    return Py_BuildValue("ii", home.type == TN_DEVICE_CUDA ? DL_CUDA : DL_CPU, home.index);
}
