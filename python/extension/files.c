/* Files of tensors, as dicts. */
#include "python/extension/files.h"

/* Takes `value` over. Where that is NULL, the dict is dropped. */
static void put(PyObject **dict, const char *key, PyObject *value) {
    if (!value || PyDict_SetItemString(*dict, key, value) < 0) Py_CLEAR(*dict);
    Py_XDECREF(value);
}

static PyObject *share(const tn_tensor *tensor) {
    return adopt_tensor(TN_OK, tn_tensor_retain(tensor));
}

/* With a call, its tensors stand in for the bundle's. */
static PyObject *dict_of_tensors(const tn_bundle *bundle, const tn_call *call) {
    PyObject *tensors = PyDict_New();
    const char *name;
    for (int i = 0; tensors && (name = tn_bundle_name(bundle, i)); i++) {
        const tn_tensor *tensor =
            call ? tn_call_tensor(call, name) : tn_bundle_tensor(bundle, name);
        if (tensor) put(&tensors, name, share(tensor));
    }
    return tensors;
}

tn_bundle *bundle_of(PyObject *tensors) {
    tn_bundle *bundle = NULL;
    PyObject *key, *value;
    bool fine = succeeded(tn_bundle_create(&bundle));
    for (Py_ssize_t at = 0; fine && PyDict_Next(tensors, &at, &key, &value);) {
        const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
        if (name && !is_tensor(value)) PyErr_Format(PyExc_TypeError, "%R is no tensor", key);
        fine = !PyErr_Occurred() && succeeded(tn_bundle_set_tensor(bundle, name, handle_of(value)));
    }
    if (fine) return bundle;
    tn_bundle_release(bundle);
    return NULL;
}

/* Without a dict for them, a tensor that cannot be read is an error. */
static bool list_unreadable(PyObject *unreadable, const tn_bundle *bundle) {
    const char *name;
    for (int i = 0; (name = tn_bundle_name(bundle, i)); i++) {
        const tn_status status = tn_bundle_require(bundle, name);
        if (status == TN_OK) continue;
        if (!unreadable) return succeeded(status);
        PyObject *message = PyUnicode_FromString(tn_last_error());
        const bool fine = message && PyDict_SetItemString(unreadable, name, message) == 0;
        Py_XDECREF(message);
        if (!fine) return false;
    }
    return true;
}

PyObject *core_load(PyObject *module, PyObject *args) {
    const char *path;
    PyObject *unreadable = NULL;
    tn_bundle *bundle;
    if (!PyArg_ParseTuple(args, "y|O!", &path, &PyDict_Type, &unreadable) ||
        !succeeded(tn_bundle_load(&bundle, path)))
        return NULL;
    PyObject *tensors = list_unreadable(unreadable, bundle) ? dict_of_tensors(bundle, NULL) : NULL;
    tn_bundle_release(bundle);
    return tensors;
}

PyObject *core_load_case(PyObject *module, PyObject *args) {
    const char *path;
    PyObject *settings, *parts = NULL;
    tn_context *context = NULL;
    tn_call *call = NULL;
    tn_bundle *bundle = NULL;
    if (PyArg_ParseTuple(args, "yO!", &path, &PyDict_Type, &settings) &&
        succeeded(tn_context_create(&context)) && apply_settings(context, settings) &&
        succeeded(tn_case_load(context, &call, path, tn_cpu())) &&
        succeeded(tn_bundle_load(&bundle, path)))
        parts =
            Py_BuildValue("sNzz", tn_call_op(call)->name, dict_of_tensors(bundle, call),
                          tn_bundle_metadata(bundle, "args"), tn_bundle_metadata(bundle, "flags"));
    tn_bundle_release(bundle);
    tn_call_release(call);
    tn_context_release(context);
    return parts;
}

static bool add_metadata(tn_bundle *bundle, PyObject *metadata) {
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(metadata, &at, &key, &value);) {
        const char *name, *text;
        if (!PyArg_Parse(key, "s", &name) || !PyArg_Parse(value, "s", &text) ||
            !succeeded(tn_bundle_set_metadata(bundle, name, text)))
            return false;
    }
    return true;
}

PyObject *core_save(PyObject *module, PyObject *args) {
    const char *path;
    PyObject *tensors, *metadata;
    if (!PyArg_ParseTuple(args, "yO!O!", &path, &PyDict_Type, &tensors, &PyDict_Type, &metadata))
        return NULL;
    tn_bundle *bundle = bundle_of(tensors);
    bool fine = bundle && add_metadata(bundle, metadata);
    if (fine) {
        PyThreadState *thread = PyEval_SaveThread();
        const tn_status status = tn_bundle_save(NULL, bundle, path);
        PyEval_RestoreThread(thread);
        fine = succeeded(status);
    }
    tn_bundle_release(bundle);
    return fine ? Py_NewRef(Py_None) : NULL;
}

PyObject *core_save_bytes(PyObject *module, PyObject *args) {
    const char *path, *data;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(args, "yy#", &path, &data, &bytes)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const tn_status status = tn_save_bytes(data, (size_t)bytes, path);
    PyEval_RestoreThread(thread);
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}
