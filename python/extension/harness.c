/* The benchmark harness, with Python functions as its contenders. Runs cross as JSON. */
#include "python/extension/bench.h"

#include "tools/harness/ceilings.h"
#include "tools/harness/race.h"

typedef struct HarnessObject {
    PyObject base;
    Harness harness;
} HarnessObject;

static Harness *harness_of(PyObject *self) {
    return &((HarnessObject *)self)->harness;
}

bool harness_did(const Harness *harness, bool is_done) {
    if (!is_done && !PyErr_Occurred()) PyErr_Format(error_type, "%s", harness->error.chars);
    return is_done;
}

bool call_python(Harness *harness, const void *function) {
    PyObject *result = PyErr_CheckSignals() < 0 ? NULL : PyObject_CallNoArgs((PyObject *)function);
    Py_XDECREF(result);
    return result || give_up(harness, "a function raised an exception");
}

static bool ask_for_turn(Harness *harness, Samples *samples, const void *function) {
    PyObject *answer = PyObject_CallNoArgs((PyObject *)function);
    bool fine = answer && PyList_Size(answer) >= 0;
    for (Py_ssize_t i = 0; fine && i < PyList_Size(answer); i++) {
        const double seconds = PyFloat_AsDouble(PyList_GetItem(answer, i));
        fine = !PyErr_Occurred() && add_sample(harness, samples, seconds);
    }
    Py_XDECREF(answer);
    return fine;
}

static bool read_hardware(Harness *harness, Hardware *hardware, const char *name, int threads) {
    tn_device device;
    return succeeded(tn_device_parse(&device, name)) &&
           harness_did(harness, find_hardware(harness, hardware, device, threads));
}

static bool read_contender(Harness *harness, Contender *contender, Row *row, PyObject *entry) {
    PyObject *function;
    const char *device;
    int threads, takes_own_turns;
    if (!PyArg_ParseTuple(entry, "Osip", &function, &device, &threads, &takes_own_turns))
        return false;
    *row = blank_row();
    *contender = (Contender){row, .task = {call_python, function},
                             .take_own_turn = takes_own_turns ? ask_for_turn : NULL};
    return read_hardware(harness, &contender->hardware, device, threads);
}

static PyObject *run_race(PyObject *self, PyObject *entries) {
    Harness *harness = harness_of(self);
    Run run = new_run();
    run.count = (int)PyTuple_Size(entries);
    if (run.count < 0) return NULL;
    run.rows = PyMem_Calloc((size_t)run.count, sizeof *run.rows);
    Contender *contenders = PyMem_Calloc((size_t)run.count, sizeof *contenders);
    bool fine = run.rows && contenders;
    if (!fine) PyErr_NoMemory();
    for (int i = 0; fine && i < run.count; i++)
        fine = read_contender(harness, &contenders[i], &run.rows[i], PyTuple_GetItem(entries, i));
    fine = fine && harness_did(harness, race(harness, contenders, run.count));
    PyObject *json = fine ? render_run(&run, "json") : NULL;
    PyMem_Free(contenders);
    PyMem_Free(run.rows);
    return json;
}

static PyObject *run_turn(PyObject *self, PyObject *args) {
    Harness *harness = harness_of(self);
    PyObject *function;
    const char *device;
    Hardware hardware;
    if (!PyArg_ParseTuple(args, "Os", &function, &device) ||
        !read_hardware(harness, &hardware, device, 0))
        return NULL;
    Samples samples = {0};
    const Task task = {call_python, function};
    double cpu_seconds;
    const bool fine = harness_did(
        harness, take_turn(harness, &samples, &cpu_seconds, turn_on(harness, hardware), task));
    PyObject *list = fine ? PyList_New(samples.count) : NULL;
    for (int i = 0; list && i < samples.count; i++) {
        PyObject *seconds = PyFloat_FromDouble(samples.seconds[i]);
        if (!seconds || PyList_SetItem(list, i, seconds) < 0) Py_CLEAR(list);
    }
    free(samples.seconds);
    return list;
}

static PyObject *find_ceiling(PyObject *self, PyObject *args) {
    Harness *harness = harness_of(self);
    const char *device, *format = NULL;
    int threads;
    Hardware hardware;
    if (!PyArg_ParseTuple(args, "si|s", &device, &threads, &format) ||
        !read_hardware(harness, &hardware, device, threads))
        return NULL;
    double rate;
    if (!format)
        return harness_did(harness, copy_rate(harness, &rate, hardware)) ? PyFloat_FromDouble(rate)
                                                                         : NULL;
    Arithmetic arithmetic = {0};
    if (!succeeded(tn_dtype_parse(&arithmetic.format, format))) return NULL;
    arithmetic.accumulator = arithmetic.format == TN_FLOAT64 ? TN_FLOAT64 : TN_FLOAT32;
    return harness_did(harness, peak_rate(harness, &rate, hardware, arithmetic))
               ? PyFloat_FromDouble(rate)
               : NULL;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    Harness harness = {0};
    int cold;
    if (!PyArg_ParseTuple(args, "dpi", &harness.seconds, &cold, &harness.rounds)) return NULL;
    harness.cold = cold;
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self) *harness_of(self) = harness;
    return self;
}

static void destroy(PyObject *self) {
    release_harness(harness_of(self));
    free_instance(self);
}

static PyMethodDef methods[] = {{"race", run_race, METH_O, NULL},
                                {"take_turn", run_turn, METH_VARARGS, NULL},
                                {"ceiling", find_ceiling, METH_VARARGS, NULL},
                                {0}};

static PyType_Slot slots[] = {
    {Py_tp_new, create}, {Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {0}};

PyType_Spec harness_spec = {"tenon._core.Harness", sizeof(HarnessObject), 0, Py_TPFLAGS_DEFAULT,
                            slots};
