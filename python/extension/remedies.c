/* The explainer's table of remedies, for Python to try on whole models. */
#include "python/extension/core.h"

#include "tools/explain/remedies.h"

static PyObject *remedy_tuple(const Remedy *remedy, Tf32Api api) {
    return Py_BuildValue("iszzI", remedy->kind, remedy_code(remedy, api),
                         remedy->dtype ? tn_dtype_name(remedy->dtype) : NULL, remedy->setting,
                         remedy->scope);
}

static PyObject *remedies(PyObject *module, PyObject *args) {
    int api;
    if (!PyArg_ParseTuple(args, "i", &api)) return NULL;
    if (api < 0 || api >= TF32_APIS) return PyErr_Format(PyExc_ValueError, "no TF32 API %d", api);
    PyObject *list = PyList_New(0);
    for (int i = 0; list && remedy_at(i); i++) {
        PyObject *row = remedy_tuple(remedy_at(i), (Tf32Api)api);
        if (!row || PyList_Append(list, row) < 0) Py_CLEAR(list);
        Py_XDECREF(row);
    }
    return list;
}

static PyObject *helps(PyObject *module, PyObject *args) {
    double before, after;
    if (!PyArg_ParseTuple(args, "dd", &before, &after)) return NULL;
    return PyBool_FromLong(remedy_helps(before, after));
}

bool add_remedies(PyObject *module) {
    static PyMethodDef functions[] = {
        {"remedies", remedies, METH_VARARGS, NULL},
        {"remedy_helps", helps, METH_VARARGS, NULL},
        {0},
    };
    return !(
        PyModule_AddFunctions(module, functions) || PyModule_AddIntMacro(module, REMEDY_FLAG) ||
        PyModule_AddIntMacro(module, REMEDY_LIBRARY) ||
        PyModule_AddIntMacro(module, REMEDY_INVARIANT) ||
        PyModule_AddIntMacro(module, REMEDY_CONTIGUOUS) ||
        PyModule_AddIntMacro(module, REMEDY_WIDEN) ||
        PyModule_AddIntMacro(module, REMEDY_PORTABLE) ||
        PyModule_AddIntMacro(module, TF32_BY_ALLOW_TF32) ||
        PyModule_AddIntMacro(module, TF32_BY_FP32_PRECISION) ||
        PyModule_AddIntMacro(module, TF32_BY_MATMUL_PRECISION) ||
        PyModule_AddIntMacro(module, SCOPE_MATMUL) ||
        PyModule_AddIntMacro(module, SCOPE_ATTENTION) ||
        PyModule_AddIntMacro(module, SCOPE_CONVOLUTION) ||
        PyModule_AddIntMacro(module, SCOPE_RNN) || PyModule_AddIntMacro(module, SCOPE_BATCH_NORM) ||
        PyModule_AddIntMacro(module, SCOPE_ATOMICS) ||
        PyModule_AddStringMacro(module, NO_REMEDY_HELPS));
}
