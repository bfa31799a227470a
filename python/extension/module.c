/* The module, its exception, and conversions of small values. python/tenon/_core.pyi documents it.
 */
#include "python/extension/core.h"

PyTypeObject *tensor_type, *context_type, *recipe_type;
PyObject *error_type;
tn_context *default_context;

static const char *status_name(tn_status status) {
    switch (status) {
    case TN_OK: break;
    case TN_ERROR_ARGUMENT: return "argument";
    case TN_ERROR_SHAPE: return "shape";
    case TN_ERROR_DTYPE: return "dtype";
    case TN_ERROR_DEVICE: return "device";
    case TN_ERROR_MEMORY: return "memory";
    case TN_ERROR_UNSUPPORTED: return "unsupported";
    case TN_ERROR_IO: return "io";
    case TN_ERROR_FORMAT: return "format";
    case TN_ERROR_INTERRUPTED: return "interrupted";
    }
    return NULL;
}

bool succeeded(tn_status status) {
    if (status == TN_OK) return true;
    if (status == TN_ERROR_INTERRUPTED && PyErr_Occurred()) return false;
    const char *text = tn_last_error();
    PyObject *message = PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
    PyObject *error = message ? PyObject_CallFunctionObjArgs(error_type, message, NULL) : NULL;
    PyObject *name = error ? Py_BuildValue("z", status_name(status)) : NULL;
    if (name && PyObject_SetAttrString(error, "status", name) == 0)
        PyErr_SetObject(error_type, error);
    Py_XDECREF(name);
    Py_XDECREF(error);
    Py_XDECREF(message);
    return false;
}

bool handle_signals(void *unused) {
    /* Handlers run only in the main thread. A daemon thread that asked for the GIL while Python
     * exits would be ended in the middle of its kernel. */
    if (gettid() != getpid()) return false;
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return raised;
}

void free_instance(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

const char *text_of(PyObject **holder, PyObject *value) {
    PyObject *plain =
        PyList_Check(value) || PyTuple_Check(value) ? PySequence_List(value) : Py_NewRef(value);
    *holder = plain ? PyObject_Str(plain) : NULL;
    Py_XDECREF(plain);
    return *holder ? PyUnicode_AsUTF8AndSize(*holder, NULL) : NULL;
}

PyObject *device_name(tn_device device) {
    const tn_device_info *info;
    return succeeded(tn_device_describe(&info, device)) ? PyUnicode_FromString(info->name) : NULL;
}

PyObject *tuple_of_ints(tn_ints ints) {
    PyObject *tuple = PyTuple_New(ints.count);
    for (int i = 0; tuple && i < ints.count; i++) {
        PyObject *item = PyLong_FromLongLong(ints.values[i]);
        if (!item || PyTuple_SetItem(tuple, i, item) < 0) Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *synchronize(PyObject *module, PyObject *args) {
    const char *name;
    tn_device device;
    if (!PyArg_ParseTuple(args, "s", &name) || !succeeded(tn_device_parse(&device, name)))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const tn_status status = tn_synchronize(NULL, device);
    PyEval_RestoreThread(thread);
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *describe_device(PyObject *module, PyObject *args) {
    const char *name;
    tn_device device;
    const tn_device_info *info;
    if (!PyArg_ParseTuple(args, "s", &name) || !succeeded(tn_device_parse(&device, name)) ||
        !succeeded(tn_device_describe(&info, device)))
        return NULL;
    return Py_BuildValue("sLLii", info->model, (long long)info->memory_bytes,
                         (long long)info->cache_bytes, info->processors, info->compute_capability);
}

static PyObject *attention_backend(PyObject *module, PyObject *args) {
    Context *context;
    int is_causal, enable_gqa;
    PyObject *query, *key, *value, *mask = NULL;
    const char *name;
    if (!PyArg_ParseTuple(args, "O!ppO!O!O!|O!", context_type, &context, &is_causal, &enable_gqa,
                          tensor_type, &query, tensor_type, &key, tensor_type, &value, tensor_type,
                          &mask))
        return NULL;
    const tn_status status = tn_attention_backend(
        context->handle, &name, handle_of(query), handle_of(key), handle_of(value),
        mask ? handle_of(mask) : NULL, is_causal, enable_gqa);
    return succeeded(status) ? PyUnicode_FromString(name) : NULL;
}

static PyMethodDef functions[] = {
    {"attention_backend", attention_backend, METH_VARARGS, NULL},
    {"attach_torch", core_attach_torch, METH_VARARGS, NULL},
    {"signature", AS_METHOD(core_signature), METH_FASTCALL, NULL},
    {"describe_device", describe_device, METH_VARARGS, NULL},
    {"synchronize", synchronize, METH_VARARGS, NULL},
    {"from_capsule", core_from_capsule, METH_O, NULL},
    {"from_bytes", core_from_bytes, METH_VARARGS, NULL},
    {"op_names", core_op_names, METH_NOARGS, NULL},
    {"load", core_load, METH_VARARGS, NULL},
    {"save", core_save, METH_VARARGS, NULL},
    {"save_bytes", core_save_bytes, METH_VARARGS, NULL},
    {"load_case", core_load_case, METH_VARARGS, NULL},
    {"draw_as_gpu", core_draw_as_gpu, METH_VARARGS, NULL},
    {"explain", core_explain, METH_VARARGS, NULL},
    {"compare", core_compare, METH_O, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tenon._core", .m_size = -1,
                                 .m_methods = functions};

static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

static bool fill_module(PyObject *module) {
    error_type = PyErr_NewExceptionWithDoc("tenon.Error",
                                           "A call that Tenon refused, or could not carry out.",
                                           PyExc_RuntimeError, NULL);
    if (!error_type || PyObject_SetAttrString(error_type, "status", Py_None) < 0) return false;
    if (PyModule_AddObjectRef(module, "Error", error_type) < 0) return false;
    if (!succeeded(tn_context_create(&default_context)) ||
        !succeeded(tn_context_set_interrupt_check(default_context, handle_signals, NULL)))
        return false;
    tensor_type = add_type(module, &tensor_spec);
    context_type = tensor_type ? add_type(module, &context_spec) : NULL;
    recipe_type = context_type ? add_type(module, &recipe_spec) : NULL;
    return recipe_type && add_type(module, &op_spec) && add_type(module, &quick_route_spec) &&
           add_judging(module) && add_remedies(module) && add_machines(module) &&
           add_benchmarks(module) &&
           PyModule_AddStringConstant(module, "version", tn_version()) == 0;
}

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill_module(module)) Py_CLEAR(module);
    return module;
}
