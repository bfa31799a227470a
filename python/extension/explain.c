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

static bool write_words(FILE *file, const Explanation *explanation, Advice advice) {
    write_text(file, explanation, advice);
    return true;
}
static bool write_page(FILE *file, const Explanation *explanation, Advice advice) {
    write_html(file, explanation, advice);
    return true;
}

static PyObject *written_by(bool (*write)(FILE *, const Explanation *, Advice),
                            const Explanation *explanation, Advice advice) {
    char *chars = NULL;
    size_t length;
    FILE *file = open_memstream(&chars, &length);
    bool fine = file && write(file, explanation, advice) && !ferror(file);
    if (file && fclose(file) != 0) fine = false;
    PyObject *text =
        fine ? PyUnicode_DecodeUTF8(chars, (Py_ssize_t)length, "replace") : PyErr_NoMemory();
    free(chars);
    return text;
}

/* The JSON, the text and the page. `advise` may replace advice that converts the op's inputs. */
static PyObject *render(const Explanation *explanation, PyObject *advise) {
    Advice advice = advice_of(explanation);
    PyObject *given = advise != Py_None && explanation->converted.chars[0]
                          ? PyObject_CallFunction(advise, "s", explanation->converted.chars)
                          : Py_NewRef(Py_None);
    PyObject *forms = NULL;
    if (given == Py_None || (given && PyArg_ParseTuple(given, "ss", &advice.line, &advice.effect)))
        forms = Py_BuildValue("NNN", written_by(write_json, explanation, advice),
                              written_by(write_words, explanation, advice),
                              written_by(write_page, explanation, advice));
    Py_XDECREF(given);
    return forms;
}

static PyObject *answer(const Question *question, PyObject *advise) {
    Explanation *explanation = malloc(sizeof *explanation);
    if (!explanation) return PyErr_NoMemory();
    Label error;
    PyThreadState *thread = PyEval_SaveThread();
    const bool fine = explain(explanation, &error, question);
    PyEval_RestoreThread(thread);
    if (!fine && !PyErr_Occurred()) PyErr_Format(error_type, "%s", error.chars);
    /* The explainer tolerates some failed runs, so it can succeed after Ctrl-C has stopped one. */
    PyObject *forms = PyErr_Occurred() ? NULL : render(explanation, advise);
    free(explanation);
    return forms;
}

PyObject *core_explain(PyObject *module, PyObject *args) {
    PyObject *source, *advise, *results[2], *forms = NULL;
    Question question = {.source = ask_for_call};
    if (!PyArg_ParseTuple(args, "O(zO!)(zO!)O", &source, &question.sides[0], &PyDict_Type,
                          &results[0], &question.sides[1], &PyDict_Type, &results[1], &advise))
        return NULL;
    question.user = source;
    tn_bundle *observed[2] = {NULL};
    for (int s = 0; s < 2 && !PyErr_Occurred(); s++)
        if (PyDict_Size(results[s]) > 0) question.observed[s] = observed[s] = bundle_of(results[s]);
    if (!PyErr_Occurred()) forms = answer(&question, advise);
    tn_bundle_release(observed[0]);
    tn_bundle_release(observed[1]);
    return forms;
}
