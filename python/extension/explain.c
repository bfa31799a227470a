/* The explainer, with a Python function as the source of its calls. */
#include "python/extension/files.h"

#include "tools/explain/explain.h"

/* Returning to Python for every run also lets an interrupt through. */
static tn_status ask_for_call(const void *source, tn_context *context, tn_call **call,
                              tn_device device) {
    const PyGILState_STATE state = PyGILState_Ensure();
    const char *op;
    PyObject *arguments, *settings;
    int is_trusted;
    PyObject *answer = PyErr_Occurred()
                           ? NULL
                           : PyObject_CallFunction((PyObject *)source, "N", device_name(device));
    const bool fine = answer &&
                      PyArg_ParseTuple(answer, "sO!O!p", &op, &PyDict_Type, &arguments,
                                       &PyDict_Type, &settings, &is_trusted) &&
                      apply_settings(context, settings) &&
                      (*call = make_call(op, arguments, device)) &&
                      succeeded(tn_call_set_trusted(*call, is_trusted));
    Py_XDECREF(answer);
    PyGILState_Release(state);
    return fine ? TN_OK : TN_ERROR_ARGUMENT;
}

static bool write_words(FILE *file, const Explanation *explanation) {
    write_text(file, explanation);
    return true;
}
static bool write_page(FILE *file, const Explanation *explanation) {
    write_html(file, explanation);
    return true;
}

static PyObject *written_by(bool (*write)(FILE *, const Explanation *),
                            const Explanation *explanation) {
    char *chars = NULL;
    size_t length;
    FILE *file = open_memstream(&chars, &length);
    bool fine = file && write(file, explanation) && !ferror(file);
    if (file && fclose(file) != 0) fine = false;
    PyObject *text =
        fine ? PyUnicode_DecodeUTF8(chars, (Py_ssize_t)length, "replace") : PyErr_NoMemory();
    free(chars);
    return text;
}

static PyObject *answer(const Question *question) {
    Explanation *explanation = malloc(sizeof *explanation);
    if (!explanation) return PyErr_NoMemory();
    Label error;
    PyThreadState *thread = PyEval_SaveThread();
    const bool fine = explain(explanation, &error, question);
    PyEval_RestoreThread(thread);
    PyObject *forms = NULL;
    if (fine)
        forms = Py_BuildValue("NNN", written_by(write_json, explanation),
                              written_by(write_words, explanation),
                              written_by(write_page, explanation));
    else if (!PyErr_Occurred())
        PyErr_Format(error_type, "%s", error.chars);
    free(explanation);
    return forms;
}

PyObject *core_explain(PyObject *module, PyObject *args) {
    PyObject *source, *results[2], *forms = NULL;
    Question question = {.source = ask_for_call};
    if (!PyArg_ParseTuple(args, "O(zO!)(zO!)", &source, &question.sides[0], &PyDict_Type,
                          &results[0], &question.sides[1], &PyDict_Type, &results[1]))
        return NULL;
    question.user = source;
    tn_bundle *observed[2] = {NULL};
    for (int s = 0; s < 2 && !PyErr_Occurred(); s++)
        if (PyDict_Size(results[s]) > 0) question.observed[s] = observed[s] = bundle_of(results[s]);
    if (!PyErr_Occurred()) forms = answer(&question);
    tn_bundle_release(observed[0]);
    tn_bundle_release(observed[1]);
    return forms;
}
