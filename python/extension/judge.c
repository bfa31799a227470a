/* The explainer's noise model and envelope, for results that Python computes in float64. */
#include "python/extension/core.h"

#include "tools/explain/envelope.h"
#include "tools/explain/noise.h"

/* The converters for PyArg_ParseTuple's "O&". */

static int as_output(PyObject *object, void *output) {
    const tn_tensor *tensor = is_tensor(object) ? handle_of(object) : NULL;
    if (!tensor || tn_tensor_dtype(tensor) != TN_FLOAT64 ||
        tn_tensor_device(tensor).type != TN_DEVICE_CPU ||
        !tn_tensor_is_contiguous(tensor, TN_CONTIGUOUS)) {
        PyErr_SetString(PyExc_TypeError, "expected a contiguous float64 Tensor on the CPU");
        return false;
    }
    *(Output *)output = (Output){.dtype = TN_FLOAT64,
                                 .shape = tn_tensor_shape(tensor),
                                 .count = tn_tensor_numel(tensor),
                                 .doubles = tn_tensor_data(tensor)};
    return true;
}

static int as_format(PyObject *object, void *format) {
    const char *name = PyUnicode_AsUTF8AndSize(object, NULL);
    tn_dtype dtype;
    if (!name || !succeeded(tn_dtype_parse(&dtype, name))) return false;
    *(const tn_dtype_info **)format = tn_dtype_describe(dtype);
    return true;
}

static int as_noisy_call(PyObject *object, void *address) {
    NoisyCall *call = address;
    long long terms;
    int allows_tf32;
    if (!PyArg_ParseTuple(object, "sLp", &call->op, &terms, &allows_tf32)) return false;
    call->terms = terms;
    call->allows_tf32 = allows_tf32;
    return true;
}

static WideValues writable(const Output *output, const tn_dtype_info *format) {
    const tn_ints shape = output->shape;
    return (WideValues){(double *)output->doubles, output->count,
                        shape.count ? shape.values[shape.count - 1] : 1, format};
}

static PyObject *core_perturb_operand(PyObject *module, PyObject *args) {
    NoisyCall call;
    Output operand;
    const tn_dtype_info *format;
    const char *name;
    unsigned long long seed;
    if (!PyArg_ParseTuple(args, "O&O&O&sK", as_noisy_call, &call, as_output, &operand, as_format,
                          &format, &name, &seed))
        return NULL;
    NoiseSource source = {.state = seed};
    perturb_operand(&source, &call, name, writable(&operand, format));
    return PyFloat_FromDouble(source.roundoff);
}

static PyObject *core_perturb_result(PyObject *module, PyObject *args) {
    NoisyCall call;
    Output result, input = {0};
    const tn_dtype_info *format;
    unsigned long long seed;
    if (!PyArg_ParseTuple(args, "O&O&O&K|O&", as_noisy_call, &call, as_output, &result, as_format,
                          &format, &seed, as_output, &input))
        return NULL;
    NoiseSource source = {.state = seed};
    perturb_result(&source, &call, writable(&result, format),
                   input.count == result.count ? input.doubles : NULL);
    return PyFloat_FromDouble(source.roundoff);
}

typedef struct EnvelopeObject {
    PyObject base;
    PyObject *truth_owner;
    Output truth;
    Envelope *envelope;
} EnvelopeObject;

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *owner;
    Output truth;
    const tn_dtype_info *format;
    if (!PyArg_ParseTuple(args, "OO&", &owner, as_format, &format) || !as_output(owner, &truth))
        return NULL;
    void *memory = calloc(1, envelope_size(truth.count));
    EnvelopeObject *self = memory ? (EnvelopeObject *)PyType_GenericAlloc(type, 0) : NULL;
    if (!self) {
        free(memory);
        return PyErr_NoMemory();
    }
    self->truth_owner = Py_NewRef(owner);
    self->truth = truth;
    self->envelope = envelope_create(memory, &self->truth, format);
    return &self->base;
}

static void dealloc(EnvelopeObject *self) {
    free(self->envelope);
    Py_DECREF(self->truth_owner);
    free_instance(&self->base);
}

static bool matches_truth(const EnvelopeObject *self, const Output *output) {
    if (output->count == self->truth.count) return true;
    PyErr_SetString(PyExc_ValueError, "expected as many elements as the truth has");
    return false;
}

static PyObject *add_sample(EnvelopeObject *self, PyObject *args) {
    Output sample;
    double roundoff;
    if (!PyArg_ParseTuple(args, "O&d", as_output, &sample, &roundoff) ||
        !matches_truth(self, &sample))
        return NULL;
    envelope_add_sample(self->envelope, &sample, roundoff);
    Py_RETURN_NONE;
}

static PyObject *add_sound(EnvelopeObject *self, PyObject *tensor) {
    Output sound;
    if (!as_output(tensor, &sound) || !matches_truth(self, &sound)) return NULL;
    envelope_add_sound(self->envelope, &sound);
    Py_RETURN_NONE;
}

static PyObject *fault_of(EnvelopeObject *self, PyObject *args) {
    Output output;
    const char *name;
    if (!PyArg_ParseTuple(args, "O&s", as_output, &output, &name) || !matches_truth(self, &output))
        return NULL;
    label_append(&output.name, "%.100s", name);
    const Label fault = describe_fault(self->envelope, &output);
    return PyUnicode_DecodeUTF8(fault.chars, (Py_ssize_t)strlen(fault.chars), "replace");
}

static PyMethodDef methods[] = {
    {"add_sample", AS_METHOD(add_sample), METH_VARARGS, NULL},
    {"add_sound", AS_METHOD(add_sound), METH_O, NULL},
    {"fault_of", AS_METHOD(fault_of), METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, create},
    {Py_tp_dealloc, dealloc},
    {Py_tp_methods, methods},
    {0},
};

static PyType_Spec envelope_spec = {"tenon._core.Envelope", sizeof(EnvelopeObject), 0,
                                    Py_TPFLAGS_DEFAULT, slots};

static PyMethodDef functions[] = {
    {"perturb_operand", core_perturb_operand, METH_VARARGS, NULL},
    {"perturb_result", core_perturb_result, METH_VARARGS, NULL},
    {0},
};

bool add_judging(PyObject *module) {
    PyObject *type = PyType_FromSpec(&envelope_spec);
    const bool fine = type && PyModule_AddType(module, (PyTypeObject *)type) == 0 &&
                      PyModule_AddFunctions(module, functions) == 0 &&
                      PyModule_AddIntMacro(module, NOISE_SAMPLES) == 0;
    Py_XDECREF(type);
    return fine;
}
