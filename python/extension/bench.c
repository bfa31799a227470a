/* The parts of a benchmark that need no harness: a call's cost, its error, and showing a run. */
#include "python/extension/bench.h"

#include "tools/harness/errors.h"
#include "tools/harness/report.h"
#include "tools/harness/saved_run.h"
#include "tools/harness/stopwatch.h"

static bool write_form(FILE *file, const Run *run, const char *form) {
    if (strcmp(form, "json") == 0) return write_run(file, run);
    if (strcmp(form, "html") == 0)
        write_run_page(file, run);
    else
        (strcmp(form, "csv") == 0 ? write_csv : write_table)(file, run);
    return true;
}

PyObject *render_run(const Run *run, const char *form) {
    char *chars = NULL;
    size_t length;
    FILE *file = open_memstream(&chars, &length);
    bool fine = file && write_form(file, run, form) && !ferror(file);
    if (file && fclose(file) != 0) fine = false;
    PyObject *text =
        fine ? PyUnicode_DecodeUTF8(chars, (Py_ssize_t)length, "replace") : PyErr_NoMemory();
    free(chars);
    return text;
}

static PyObject *render(PyObject *module, PyObject *args) {
    const char *form, *json, *old_json;
    if (!PyArg_ParseTuple(args, "ssz", &form, &json, &old_json)) return NULL;
    Run run, baseline = {0};
    Label error;
    const bool fine =
        parse_run(&run, &error, "the run", json, strlen(json)) &&
        (!old_json || parse_run(&baseline, &error, "the baseline", old_json, strlen(old_json)));
    if (fine) derive_fields(&run, old_json ? &baseline : NULL);
    PyObject *text = fine ? render_run(&run, form) : PyErr_Format(error_type, "%s", error.chars);
    free(run.rows);
    free(baseline.rows);
    return text;
}

static PyObject *load(PyObject *module, PyObject *args) {
    const char *path;
    if (!PyArg_ParseTuple(args, "y", &path)) return NULL;
    Run run;
    Label error;
    PyObject *json = load_run(&run, &error, path) ? render_run(&run, "json")
                                                  : PyErr_Format(error_type, "%s", error.chars);
    free(run.rows);
    return json;
}

static PyObject *find_cost(PyObject *module, PyObject *args) {
    const char *op, *name;
    PyObject *arguments;
    tn_device device;
    if (!PyArg_ParseTuple(args, "sO!s", &op, &PyDict_Type, &arguments, &name) ||
        !succeeded(tn_device_parse(&device, name)))
        return NULL;
    tn_call *call = make_call(op, arguments, device);
    tn_tensor *results[TN_MAX_RESULTS] = {NULL};
    tn_cost cost;
    const bool fine = call && succeeded(tn_call_run(NULL, results, call)) &&
                      succeeded(tn_call_cost(&cost, call, results));
    for (int i = 0; i < TN_MAX_RESULTS; i++)
        tn_tensor_release(results[i]);
    tn_call_release(call);
    return fine ? Py_BuildValue("ddd", cost.bytes, cost.flops, cost.elements) : NULL;
}

static PyObject *pick_reference(PyObject *module, PyObject *args) {
    tn_cost cost;
    int is_float64, is_patient;
    if (!PyArg_ParseTuple(args, "(ddd)pp", &cost.bytes, &cost.flops, &cost.elements, &is_float64,
                          &is_patient))
        return NULL;
    const Reference reference = choose_reference(&cost, is_float64 ? TN_FLOAT64 : TN_FLOAT32,
                                                 is_patient ? LONG_WAIT : SHORT_WAIT);
    return PyUnicode_FromString(reference_names[reference]);
}

static PyObject *find_error(PyObject *module, PyObject *args) {
    PyObject *pairs, *output, *truth;
    const char *name;
    tn_dtype format = TN_NO_DTYPE;
    if (!PyArg_ParseTuple(args, "O!z", &PyList_Type, &pairs, &name) ||
        (name && !succeeded(tn_dtype_parse(&format, name))))
        return NULL;
    Harness harness = {0};
    Row row = blank_row();
    for (Py_ssize_t i = 0; i < PyList_Size(pairs); i++)
        if (!PyArg_ParseTuple(PyList_GetItem(pairs, i), "O!O!", tensor_type, &output, tensor_type,
                              &truth) ||
            !harness_did(&harness, check_output(&harness, &row, handle_of(output), handle_of(truth),
                                                epsilon_of(format))))
            return NULL;
    return Py_BuildValue("dN", row.error, PyBool_FromLong(row.wrong));
}

static PyObject *await_idle(PyObject *module, PyObject *unused) {
    wait_until_idle();
    return Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    {"bench_render", render, METH_VARARGS, NULL},
    {"bench_load", load, METH_VARARGS, NULL},
    {"bench_cost", find_cost, METH_VARARGS, NULL},
    {"bench_reference", pick_reference, METH_VARARGS, NULL},
    {"bench_error", find_error, METH_VARARGS, NULL},
    {"bench_wait_until_idle", await_idle, METH_NOARGS, NULL},
    {"bench_command", core_bench_command, METH_VARARGS, NULL},
    {0},
};

bool add_benchmarks(PyObject *module) {
    PyObject *type = PyType_FromSpec(&harness_spec);
    const bool fine = type && PyModule_AddType(module, (PyTypeObject *)type) == 0;
    Py_XDECREF(type);
    return fine && PyModule_AddFunctions(module, functions) == 0;
}
