/* tenon.Tensor */
#include "python/extension/core.h"

enum { MOST_INTS = 32 };

PyObject *adopt_tensor(tn_status status, tn_tensor *handle) {
    if (!succeeded(status)) return NULL;
    if (!handle) Py_RETURN_NONE;
    PyObject *tensor = PyType_GenericAlloc(tensor_type, 0);
    if (tensor)
        ((Tensor *)tensor)->handle = handle;
    else
        tn_tensor_release(handle);
    return tensor;
}

tn_tensor *operand_of(PyObject *tensor_or_number) {
    PyObject *value = tensor_or_number;
    if (is_tensor(value)) return tn_tensor_retain(handle_of(value));
    tn_tensor *number = NULL;
    if (PyBool_Check(value))
        return succeeded(tn_number_bool(&number, value == Py_True)) ? number : NULL;
    if (PyFloat_Check(value))
        return succeeded(tn_number_float(&number, PyFloat_AsDouble(value))) ? number : NULL;
    const int64_t integer = PyLong_AsLongLong(value);
    return !PyErr_Occurred() && succeeded(tn_number_int(&number, integer)) ? number : NULL;
}

/* Giving a GPU's memory back can wait for the work on it, and other threads should not. */
static void dealloc(PyObject *self) {
    const bool may_wait = tn_tensor_device(handle_of(self)).type == TN_DEVICE_CUDA;
    PyThreadState *thread = may_wait ? PyEval_SaveThread() : NULL;
    tn_tensor_release(handle_of(self));
    if (may_wait) PyEval_RestoreThread(thread);
    free_instance(self);
}

static PyObject *get_shape(PyObject *self, void *unused) {
    return tuple_of_ints(tn_tensor_shape(handle_of(self)));
}
static PyObject *get_strides(PyObject *self, void *unused) {
    return tuple_of_ints(tn_tensor_strides(handle_of(self)));
}
static PyObject *get_dtype(PyObject *self, void *unused) {
    return PyUnicode_FromString(tn_dtype_name(tn_tensor_dtype(handle_of(self))));
}
static PyObject *get_itemsize(PyObject *self, void *unused) {
    return PyLong_FromLong(tn_dtype_describe(tn_tensor_dtype(handle_of(self)))->size);
}
static PyObject *get_device(PyObject *self, void *unused) {
    return device_name(tn_tensor_device(handle_of(self)));
}
static PyObject *get_address(PyObject *self, void *unused) {
    return PyLong_FromVoidPtr(tn_tensor_data(handle_of(self)));
}

/* Takes the next elements, as lists that are nested from `dim` on. */
// NOLINTNEXTLINE(misc-no-recursion): once for each dim
static PyObject *nest(const char **at, tn_dtype dtype, tn_ints shape, int dim) {
    if (dim == shape.count) {
        const tn_dtype_kind kind = tn_dtype_describe(dtype)->kind;
        union {
            double real;
            int64_t integer;
        } value;
        memcpy(&value, *at, sizeof value);
        *at += sizeof value;
        return kind == TN_KIND_FLOAT  ? PyFloat_FromDouble(value.real)
               : kind == TN_KIND_BOOL ? PyBool_FromLong(value.integer)
               : dtype == TN_UINT64   ? PyLong_FromUnsignedLongLong((uint64_t)value.integer)
                                      : PyLong_FromLongLong(value.integer);
    }
    PyObject *list = PyList_New(shape.values[dim]);
    for (int64_t i = 0; list && i < shape.values[dim]; i++) {
        PyObject *item = nest(at, dtype, shape, dim + 1);
        if (!item || PyList_SetItem(list, i, item) < 0) Py_CLEAR(list);
    }
    return list;
}

static PyObject *tolist(PyObject *self, PyObject *unused) {
    const tn_tensor *tensor = handle_of(self);
    const tn_dtype_kind kind = tn_dtype_describe(tn_tensor_dtype(tensor))->kind;
    const size_t count = (size_t)tn_tensor_numel(tensor);
    void *values = calloc(count + 1, sizeof(double));
    if (!values) return PyErr_NoMemory();
    const char *at = values;
    const tn_status status = tn_to_host(NULL, values, count * sizeof(double), tensor,
                                        kind == TN_KIND_FLOAT ? TN_FLOAT64 : TN_INT64);
    PyObject *list =
        succeeded(status) ? nest(&at, tn_tensor_dtype(tensor), tn_tensor_shape(tensor), 0) : NULL;
    free(values);
    return list;
}

static PyObject *repr(PyObject *self) {
    enum { MOST_SHOWN = 64 };
    const tn_tensor *tensor = handle_of(self);
    const bool is_shown = tn_tensor_numel(tensor) > 0 && tn_tensor_numel(tensor) <= MOST_SHOWN;
    PyObject *content = is_shown ? tolist(self, NULL) : get_shape(self, NULL);
    PyObject *device = content ? get_device(self, NULL) : NULL;
    PyObject *text = device ? PyUnicode_FromFormat("tenon.Tensor(%s%R, dtype='%s', device=%R)",
                                                   is_shown ? "" : "shape=", content,
                                                   tn_dtype_name(tn_tensor_dtype(tensor)), device)
                            : NULL;
    Py_XDECREF(content);
    Py_XDECREF(device);
    return text;
}

static bool read_ints(tn_ints *ints, int64_t values[MOST_INTS], PyObject *sequence) {
    const Py_ssize_t count = PySequence_Size(sequence);
    if (count > MOST_INTS) PyErr_Format(error_type, "%zd dims are too many", count);
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++) {
        PyObject *item = PySequence_GetItem(sequence, i);
        if (item) values[i] = PyLong_AsLongLong(item);
        Py_XDECREF(item);
    }
    *ints = (tn_ints){values, (int)count};
    return !PyErr_Occurred();
}

static PyObject *reshape(PyObject *self, PyObject *args) {
    int64_t values[MOST_INTS];
    tn_ints shape;
    tn_tensor *result = NULL;
    if (!read_ints(&shape, values, args)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const tn_status status = tn_reshape(NULL, &result, handle_of(self), shape);
    PyEval_RestoreThread(thread);
    return adopt_tensor(status, result);
}

static PyObject *permute(PyObject *self, PyObject *args) {
    int64_t values[MOST_INTS];
    tn_ints dims;
    tn_tensor *view = NULL;
    if (!read_ints(&dims, values, args)) return NULL;
    const tn_status status = tn_permute(&view, handle_of(self), dims);
    return adopt_tensor(status, view);
}

static PyObject *on(PyObject *self, PyObject *args) {
    const char *name;
    tn_device device;
    tn_tensor *result = NULL;
    if (!PyArg_ParseTuple(args, "s:on", &name) || !succeeded(tn_device_parse(&device, name)))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    tn_status status = tn_view_on(&result, handle_of(self), device);
    if (status == TN_ERROR_DEVICE) status = tn_to_device(NULL, &result, handle_of(self), device);
    PyEval_RestoreThread(thread);
    return adopt_tensor(status, result);
}

PyObject *core_from_bytes(PyObject *module, PyObject *args) {
    const char *bytes;
    Py_ssize_t length;
    int are_integers;
    tn_tensor *flat = NULL;
    if (!PyArg_ParseTuple(args, "y#p", &bytes, &length, &are_integers)) return NULL;
    const tn_status status = tn_from_host(NULL, &flat, bytes, TN_INTS(length / 8),
                                          are_integers ? TN_INT64 : TN_FLOAT64, tn_cpu());
    return adopt_tensor(status, flat);
}

typedef tn_status Binary(const tn_context *, tn_tensor **, const tn_tensor *, const tn_tensor *);

static PyObject *apply(Binary *op, PyObject *left, PyObject *right) {
    if (!(is_tensor(left) || is_number(left)) || !(is_tensor(right) || is_number(right)))
        Py_RETURN_NOTIMPLEMENTED;
    tn_tensor *a = operand_of(left), *b = a ? operand_of(right) : NULL, *result = NULL;
    PyObject *tensor = NULL;
    if (b) {
        PyThreadState *thread = PyEval_SaveThread();
        const tn_status status = op(default_context, &result, a, b);
        PyEval_RestoreThread(thread);
        tensor = adopt_tensor(status, result);
    }
    tn_tensor_release(a);
    tn_tensor_release(b);
    return tensor;
}

static tn_status plain_add(const tn_context *context, tn_tensor **out, const tn_tensor *a,
                           const tn_tensor *b) {
    return tn_add(context, out, a, b, 1);
}
static tn_status plain_sub(const tn_context *context, tn_tensor **out, const tn_tensor *a,
                           const tn_tensor *b) {
    return tn_sub(context, out, a, b, 1);
}

static PyObject *add(PyObject *left, PyObject *right) {
    return apply(plain_add, left, right);
}
static PyObject *subtract(PyObject *left, PyObject *right) {
    return apply(plain_sub, left, right);
}
static PyObject *multiply(PyObject *left, PyObject *right) {
    return apply(tn_mul, left, right);
}
static PyObject *divide(PyObject *left, PyObject *right) {
    return apply(tn_div, left, right);
}
static PyObject *matmul(PyObject *left, PyObject *right) {
    return apply(tn_matmul, left, right);
}

static PyGetSetDef properties[] = {
    {"shape", .get = get_shape},
    {"strides", .get = get_strides, .doc = "In elements."},
    {"dtype", .get = get_dtype},
    {"itemsize", .get = get_itemsize, .doc = "The bytes in an element."},
    {"device", .get = get_device},
    {"address", .get = get_address, .doc = "Of the first element, on the tensor's device."},
    {0},
};

static PyMethodDef methods[] = {
    {"tolist", tolist, METH_NOARGS, "The elements, as nested lists."},
    {"reshape", reshape, METH_VARARGS, "A view where one will do, and otherwise a copy."},
    {"permute", permute, METH_VARARGS, "A view with the dims in that order."},
    {"on", on, METH_VARARGS, "On another device: a view if it shares the memory, or else a copy."},
    {"__dlpack__", AS_METHOD(tensor_dlpack), METH_VARARGS | METH_KEYWORDS, NULL},
    {"__dlpack_device__", tensor_dlpack_device, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "A strided view of memory on one device. tenon.tensor makes one."},
    {Py_tp_dealloc, dealloc},
    {Py_tp_repr, repr},
    {Py_tp_getset, properties},
    {Py_tp_methods, methods},
    {Py_nb_add, add},
    {Py_nb_subtract, subtract},
    {Py_nb_multiply, multiply},
    {Py_nb_true_divide, divide},
    {Py_nb_matrix_multiply, matmul},
    {0},
};

PyType_Spec tensor_spec = {"tenon.Tensor", sizeof(Tensor), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
