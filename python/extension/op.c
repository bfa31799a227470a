/* A row of the op table as a callable. Nothing here names an op. */
#include "python/extension/core.h"

typedef struct Op {
    PyObject base;
    const tn_op_info *info;
} Op;

/* Arguments on their way into a call. */
typedef struct Binding {
    tn_call *call;
    const tn_device *device; /* that tensors are seen as, or NULL */
    bool met_foreign;        /* a tensor of another library, which stops the binding */
} Binding;

static bool stop_at_foreign(Binding *binding) {
    binding->met_foreign = true;
    return false;
}

/* A new reference. */
static tn_tensor *placed(const Binding *binding, PyObject *value) {
    tn_tensor *view;
    if (!binding->device || !is_tensor(value)) return operand_of(value);
    return succeeded(tn_view_on(&view, handle_of(value), *binding->device)) ? view : NULL;
}

static bool bind_tensor(Binding *binding, const char *name, PyObject *value, bool takes_number) {
    if (!is_tensor(value) && !(takes_number && is_number(value))) return stop_at_foreign(binding);
    tn_tensor *tensor = placed(binding, value);
    const bool fine = tensor && succeeded(tn_call_set_tensor(binding->call, name, tensor));
    tn_tensor_release(tensor);
    return fine;
}

static bool bind_list(Binding *binding, const char *name, PyObject *values) {
    bool fine = PyList_Check(values) || PyTuple_Check(values) || stop_at_foreign(binding);
    for (Py_ssize_t i = 0; fine && i < PySequence_Size(values); i++) {
        char entry[64];
        snprintf(entry, sizeof entry, "%s.%zd", name, i);
        PyObject *value = PySequence_GetItem(values, i);
        fine = value == Py_None ? succeeded(tn_call_set_tensor(binding->call, entry, NULL))
                                : value && bind_tensor(binding, entry, value, false);
        Py_XDECREF(value);
    }
    return fine;
}

/* With no `param`, the library says what is wrong with the name. */
static bool bind(Binding *binding, const tn_param_info *param, const char *name, PyObject *value) {
    if (param && value != Py_None) {
        if (param->type == TN_PARAM_TENSORS) return bind_list(binding, name, value);
        if (param->type <= TN_PARAM_OPERAND)
            return bind_tensor(binding, name, value, param->type == TN_PARAM_OPERAND);
    }
    PyObject *holder = NULL;
    const char *text = text_of(&holder, value);
    const bool fine = text && succeeded(tn_call_set(binding->call, name, text));
    Py_XDECREF(holder);
    return fine;
}

/* The first `taken` params were given by position. */
static bool bind_keywords(Binding *binding, PyObject *keywords, Py_ssize_t taken) {
    const tn_op_info *op = tn_call_op(binding->call);
    PyObject *key, *value;
    for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, &key, &value);) {
        const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
        if (!name) return false;
        if (strcmp(name, "context") == 0 || strcmp(name, "out") == 0) continue;
        int index = 0;
        while (tn_op_param(op, index) && strcmp(tn_op_param(op, index)->name, name) != 0)
            index++;
        if (index < taken && tn_op_param(op, index))
            return PyErr_Format(PyExc_TypeError, "%s got '%s' twice", op->name, name);
        if (!bind(binding, tn_op_param(op, index), name, value)) return false;
    }
    return true;
}

static bool bind_all(Binding *binding, const char *op, PyObject *args, PyObject *keywords) {
    const Py_ssize_t count = args ? PyTuple_Size(args) : 0;
    if (!succeeded(tn_call_create(&binding->call, op)) ||
        (binding->device && !succeeded(tn_call_set_device(binding->call, *binding->device))))
        return false;
    for (int i = 0; i < count; i++) {
        const tn_param_info *param = tn_op_param(tn_call_op(binding->call), i);
        if (!param)
            return PyErr_Format(PyExc_TypeError, "%s takes %d arguments, not %zd", op, i, count);
        if (!bind(binding, param, param->name, PyTuple_GetItem(args, i))) return false;
    }
    return bind_keywords(binding, keywords, count);
}

tn_call *make_call(const char *op, PyObject *arguments, tn_device device) {
    Binding binding = {.device = &device};
    if (bind_all(&binding, op, NULL, arguments)) return binding.call;
    if (binding.met_foreign)
        PyErr_Format(PyExc_TypeError, "%s needs a tensor where it got something else", op);
    tn_call_release(binding.call);
    return NULL;
}

static PyObject *adopt_results(tn_tensor **results, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; i < count; i++) {
        PyObject *item = adopt_tensor(TN_OK, results[i]);
        if (tuple && item)
            PyTuple_SetItem(tuple, i, item);
        else {
            Py_XDECREF(item);
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

/* After a failure, the results are released. */
static bool run_call(const tn_context *context, tn_tensor **results, const tn_call *call) {
    PyThreadState *thread = PyEval_SaveThread();
    const tn_status status = tn_call_run(context, results, call);
    PyEval_RestoreThread(thread);
    if (!PyErr_Occurred() && succeeded(status)) return true;
    for (int i = 0; i < TN_MAX_RESULTS; i++)
        tn_tensor_release(results[i]);
    return false;
}

/* Gives one tensor, or a tuple of them. */
static PyObject *run(Binding *binding, const Context *context, PyObject *out) {
    const int count = tn_call_op(binding->call)->result_count;
    tn_tensor *results[TN_MAX_RESULTS] = {NULL};
    if (out && count > 1) return PyErr_Format(PyExc_TypeError, "'out' is for ops with one result");
    if (out && !(results[0] = placed(binding, out))) return NULL;
    if (!run_call(context ? context->handle : default_context, results, binding->call)) return NULL;
    if (!out) return count == 1 ? adopt_tensor(TN_OK, results[0]) : adopt_results(results, count);
    tn_tensor_release(results[0]);
    return Py_NewRef(out);
}

enum { NO_KERNEL = TN_VERIFIED + 1 };

static void note_weakest(const tn_trace_event *event, void *user) {
    int *weakest = user;
    if ((int)event->fidelity < *weakest) *weakest = (int)event->fidelity;
}

/* A tracer in Python would take longer than most of a model's ops do. */
static PyObject *run_labelled(PyObject *self, PyObject *args) {
    const tn_op_info *op = ((Op *)self)->info;
    const Context *context;
    PyObject *arguments;
    if (!PyArg_ParseTuple(args, "O!O!", context_type, &context, &PyDict_Type, &arguments))
        return NULL;
    tn_call *bound = make_call(op->name, arguments, context->device);
    tn_context *traced = NULL;
    tn_tensor *results[TN_MAX_RESULTS] = {NULL};
    int weakest = NO_KERNEL;
    const bool fine = bound && succeeded(tn_context_clone(&traced, context->handle)) &&
                      succeeded(tn_context_set_tracer(traced, note_weakest, &weakest)) &&
                      run_call(traced, results, bound);
    tn_context_release(traced);
    tn_call_release(bound);
    if (!fine) return NULL;
    return Py_BuildValue("Nz", adopt_results(results, op->result_count),
                         weakest == NO_KERNEL ? NULL : tn_fidelity_name((tn_fidelity)weakest));
}

static PyObject *option(PyObject *keywords, const char *name) {
    PyObject *value = keywords ? PyDict_GetItemString(keywords, name) : NULL;
    return value == Py_None ? NULL : value;
}

static PyObject *call(PyObject *self, PyObject *args, PyObject *keywords) {
    PyObject *given_context = option(keywords, "context"), *out = option(keywords, "out");
    if (given_context && !PyObject_TypeCheck(given_context, context_type))
        return PyErr_Format(PyExc_TypeError, "'context' is %R, not a tenon.Context", given_context);
    const Context *context = (Context *)given_context;
    Binding binding = {.device = context && context->has_device ? &context->device : NULL,
                       .met_foreign = out && !is_tensor(out)};
    PyObject *result = NULL;
    if (!binding.met_foreign && bind_all(&binding, ((Op *)self)->info->name, args, keywords))
        result = run(&binding, context, out);
    tn_call_release(binding.call);
    return binding.met_foreign ? PyObject_CallMethod(self, "_call_foreign", "OO", args,
                                                     keywords ? keywords : Py_None)
                               : result;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    const char *name;
    tn_call *probe;
    if (!PyArg_ParseTuple(args, "s", &name) || !succeeded(tn_call_create(&probe, name)))
        return NULL;
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self) ((Op *)self)->info = tn_call_op(probe);
    tn_call_release(probe);
    return self;
}

/* Takes `item` over. Where that is NULL, the list is dropped. */
static void append(PyObject **list, PyObject *item) {
    if (!item || PyList_Append(*list, item) < 0) Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *describe(PyObject *self, PyObject *unused) {
    const tn_op_info *op = ((Op *)self)->info;
    const tn_param_info *param;
    PyObject *params = PyList_New(0);
    for (int i = 0; params && (param = tn_op_param(op, i)); i++)
        append(&params, Py_BuildValue("siz", param->name, param->type, param->default_value));
    return Py_BuildValue("siN", op->summary, op->result_count, params);
}

static PyObject *facts(PyObject *self, PyObject *unused) {
    const tn_op_info *op = ((Op *)self)->info;
    return Py_BuildValue("siiiii", op->aten ? op->aten : "", op->autocast_on_cpu,
                         op->autocast_on_cuda, op->rounding, op->is_exact_on_integers, op->noise);
}

PyObject *core_op_names(PyObject *module, PyObject *unused) {
    PyObject *names = PyList_New(0);
    for (int i = 0; names && tn_op_at(i); i++)
        append(&names, PyUnicode_FromString(tn_op_at(i)->name));
    return names;
}

static PyMethodDef methods[] = {{"_run_labelled", run_labelled, METH_VARARGS, NULL},
                                {"_describe", describe, METH_NOARGS, NULL},
                                {"_facts", facts, METH_NOARGS, NULL},
                                {0}};

static PyType_Slot slots[] = {{Py_tp_new, create},
                              {Py_tp_dealloc, free_instance},
                              {Py_tp_call, call},
                              {Py_tp_methods, methods},
                              {0}};

PyType_Spec op_spec = {"tenon._core.Op", sizeof(Op), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                       slots};
