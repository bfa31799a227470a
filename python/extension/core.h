/* tenon._core: what its files share. A function that returns NULL or false has set an exception. */
#pragma once

#include <Python.h>

#include <tenon/tenon.h>

/* Python's tables hold every kind of function as this one. */
#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

typedef struct Tensor {
    PyObject base;
    tn_tensor *handle;
} Tensor;

typedef struct Context {
    PyObject base;
    tn_context *handle;
    bool has_device; /* if not, ops run where their tensors are */
    tn_device device;
    PyObject *tracer;
} Context;

extern PyType_Spec tensor_spec, context_spec, op_spec, recipe_spec, quick_route_spec;
extern PyTypeObject *tensor_type, *context_type, *recipe_type;
extern PyObject *error_type;
/* For calls that are given no context: the defaults, under which Ctrl-C works too. */
extern tn_context *default_context;

/* Raises the library's last error unless `status` is TN_OK. */
bool succeeded(tn_status status);
/* Ends the life of an instance of one of our types. */
void free_instance(PyObject *self);

/* A value as the library reads it, and its bytes, which last as long as `*holder`. */
const char *text_of(PyObject **holder, PyObject *value);
PyObject *device_name(tn_device device);
PyObject *tuple_of_ints(tn_ints ints);

static inline bool is_tensor(PyObject *object) {
    return Py_IS_TYPE(object, tensor_type);
}
static inline tn_tensor *handle_of(PyObject *tensor) {
    return ((Tensor *)tensor)->handle;
}
/* Takes the handle over, if `status` says that there is one. NULL gives None. */
PyObject *adopt_tensor(tn_status status, tn_tensor *handle);

static inline bool is_number(PyObject *object) {
    return PyFloat_Check(object) || PyLong_Check(object);
}
/* A new reference to a Tensor's handle, or a new handle for a number. */
tn_tensor *operand_of(PyObject *tensor_or_number);

/* The interrupt check that runs Python's signal handlers. It leaves their exception set. */
bool handle_signals(void *unused);
/* Sets the settings of a dict, and lets Ctrl-C stop the context's calls. */
bool apply_settings(tn_context *context, PyObject *settings);

/* A call of `op` with a dict of arguments, whose tensors are seen as `device`'s. */
tn_call *make_call(const char *op, PyObject *arguments, tn_device device);

PyObject *tensor_dlpack(PyObject *self, PyObject *args, PyObject *keywords);
PyObject *tensor_dlpack_device(PyObject *self, PyObject *unused);

/* Adds the noise model and the Envelope type to the module. */
bool add_judging(PyObject *module);
/* Adds the table of remedies and its constants. */
bool add_remedies(PyObject *module);

/* Adds the functions that read and write machine files. */
bool add_machines(PyObject *module);

/* Adds the benchmark harness and its functions. */
bool add_benchmarks(PyObject *module);

/* The module's functions. */
PyObject *core_attach_torch(PyObject *module, PyObject *args);
PyObject *core_signature(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *core_from_capsule(PyObject *module, PyObject *capsule);
PyObject *core_from_bytes(PyObject *module, PyObject *args);
PyObject *core_op_names(PyObject *module, PyObject *unused);
PyObject *core_load(PyObject *module, PyObject *args);
PyObject *core_save(PyObject *module, PyObject *args);
PyObject *core_save_bytes(PyObject *module, PyObject *args);
PyObject *core_load_case(PyObject *module, PyObject *args);
PyObject *core_draw_as_gpu(PyObject *module, PyObject *args);
PyObject *core_explain(PyObject *module, PyObject *args);
PyObject *core_compare(PyObject *module, PyObject *pairs);
