/* What the parts of the blocks' quick route share. */
#pragma once

#include "python/extension/core.h"

/* Whether a function got an object, a tuple and a dict, as those that take an ATen call do. */
static inline bool check_aten_call(PyObject *const *args, Py_ssize_t count) {
    return (count == 3 && PyTuple_Check(args[1]) && PyDict_Check(args[2])) ||
           PyErr_Format(PyExc_TypeError, "expected an object, a tuple and a dict");
}

/* Bytes, or None for a call that has no signature. */
PyObject *signature_of(PyObject *function, PyObject *args, PyObject *keywords);

/* Returns NotImplemented if the op refuses the call, and then nothing has changed. */
PyObject *follow_recipe(PyObject *recipe, PyObject *context, PyObject *args, PyObject *keywords);
