/* The command `tenon bench`, with a Python function that makes the peer's calls. Like the rest of
 * the command, this ends the process when something fails. */
#include "python/extension/bench.h"

#include "tools/bench/peer.h"

static PyObject *need(PyObject *result) {
    if (result) return result;
    PyErr_Print();
    die("the peer failed");
}

static void put(PyObject *dict, const char *key, PyObject *value) {
    need(PyDict_SetItemString(dict, key, need(value)) == 0 ? dict : NULL);
    Py_DECREF(value);
}

static PyObject *share(const tn_tensor *tensor) {
    return adopt_tensor(TN_OK, tn_tensor_retain(tensor));
}

/* Each is a Tensor, or else text. The entries of a list have names such as "tensors.0". */
static PyObject *arguments_of(const PreparedCall *prepared) {
    PyObject *arguments = need(PyDict_New());
    const tn_param_info *param;
    for (int i = 0; (param = tn_op_param(tn_call_op(prepared->call), i)); i++) {
        const tn_tensor *tensor = tn_call_tensor(prepared->call, param->name);
        const char *text = tn_bundle_metadata(prepared->texts, param->name);
        if (tensor || text)
            put(arguments, param->name, tensor ? share(tensor) : PyUnicode_DecodeFSDefault(text));
    }
    for (Argument argument = {0}; next_tensor(&argument, prepared->call);)
        put(arguments, argument.name.chars, share(argument.tensor));
    return arguments;
}

static PyObject *settings_of(const tn_context *context) {
    PyObject *settings = need(PyDict_New());
    const tn_setting_info *setting;
    for (int i = 0; (setting = tn_setting_at(i)); i++) {
        Label value;
        check(tn_context_get(context, value.chars, sizeof value.chars, setting->name));
        put(settings, setting->name, PyUnicode_FromString(value.chars));
    }
    return settings;
}

/* The results that the peer gave, and then the arguments that both update. */
static Outputs outputs_of(PyObject *results, const tn_call *call) {
    Outputs outputs = {.count = tn_call_op(call)->result_count};
    for (int i = 0; i < outputs.count && i < PyList_Size(results); i++)
        if (is_tensor(PyList_GetItem(results, i)))
            outputs.tensors[i] = tn_tensor_retain(handle_of(PyList_GetItem(results, i)));
    add_updated_arguments(&outputs, call);
    return outputs;
}

static bool run_peer(Harness *harness, const void *function) {
    need(call_python(harness, function) ? Py_None : NULL);
    return true;
}

static bool prepare(const Peer *peer, PeerCall *call, Label *refusal, const Benchmark *benchmark,
                    const PreparedCall *prepared, Hardware hardware) {
    PyObject *answer = need(PyObject_CallFunction(
        peer->user, "sNsNNsi", benchmark->peer, PyUnicode_DecodeFSDefault(benchmark->subject->name),
        tn_call_op(prepared->call)->name, arguments_of(prepared), settings_of(prepared->context),
        prepared->settings.chars, hardware.threads));
    const bool is_refused = PyUnicode_Check(answer);
    if (is_refused) {
        *refusal = printable(PyUnicode_AsUTF8AndSize(answer, NULL));
    } else {
        PyObject *work, *results;
        const char *function, *settings;
        int may_use_tf32;
        if (!PyArg_ParseTuple(answer, "OO!ssp", &work, &PyList_Type, &results, &function, &settings,
                              &may_use_tf32))
            need(NULL);
        *call = (PeerCall){{run_peer, Py_NewRef(work)},
                           outputs_of(results, prepared->call),
                           printable(function),
                           printable(settings),
                           may_use_tf32};
    }
    Py_DECREF(answer);
    return !is_refused;
}

static void release(PeerCall *call) {
    Py_DECREF((PyObject *)call->task.job);
}

PyObject *core_bench_command(PyObject *module, PyObject *args) {
    PyObject *words;
    Peer peer = {.prepare = prepare, .release = release};
    if (!PyArg_ParseTuple(args, "O!sO", &PyList_Type, &words, &peer.note, &peer.user)) return NULL;
    const int count = (int)PyList_Size(words);
    char **arguments = allocate(count, sizeof *arguments);
    for (int i = 0; i < count; i++)
        if (!(arguments[i] = PyBytes_AsString(PyList_GetItem(words, i)))) need(NULL);
    Options options = parse_options(BENCH, count, arguments);
    const int status = bench_beside(&peer, &options);
    free_options(&options);
    free(arguments);
    finish_output();
    return PyLong_FromLong(status);
}
