/* A row of the op table as a callable. Nothing here names an op. */
#include "python/extension/binding.h"
#include "python/extension/pytorch.h"

enum { NO_KERNEL = TN_VERIFIED + 1 };

static void note_weakest(const tn_trace_event *event, void *user) {
    int *weakest = user;
    if ((int)event->fidelity < *weakest) *weakest = (int)event->fidelity;
}

/* A tracer in Python would take longer than most of a model's ops do. */
static PyObject *run_labelled(PyObject *self, PyObject *args) {
    const Op *op = (Op *)self;
    const Context *context;
    PyObject *arguments, *outs = NULL;
    if (!PyArg_ParseTuple(args, "O!O!|O!", context_type, &context, &PyDict_Type, &arguments,
                          &PyList_Type, &outs))
        return NULL;
    Binding binding = {.device = &context->device};
    const bool is_bound = bind_defaults(&binding, op->defaults) &&
                          bind_all(&binding, NULL, arguments) &&
                          (!outs || bind_outs(&binding, outs));
    if (binding.met & MET_FOREIGN)
        PyErr_Format(PyExc_TypeError, "%s needs tensors that hold their values", op->info->name);
    tn_context *traced = is_bound ? context_for_torch(context->handle, &context->device) : NULL;
    tn_tensor *results[TN_MAX_RESULTS] = {NULL};
    int weakest = NO_KERNEL;
    const bool fine = traced && succeeded(tn_context_set_tracer(traced, note_weakest, &weakest)) &&
                      succeeded(run_binding(results, traced, &binding));
    tn_context_release(traced);
    release_binding(&binding);
    if (!fine) return NULL;
    return Py_BuildValue("Nz", tuple_of_results(results, op->info->result_count, adopt_for_torch),
                         weakest == NO_KERNEL ? NULL : tn_fidelity_name((tn_fidelity)weakest));
}

static PyObject *adopt_own(tn_tensor *result) {
    return adopt_tensor(TN_OK, result);
}

static PyObject *run(const tn_context *context, const Binding *binding, PyObject *out,
                     Adopter *adopt) {
    tn_tensor *results[TN_MAX_RESULTS] = {NULL};
    if (!succeeded(run_binding(results, context, binding))) return NULL;
    return out ? Py_NewRef(out)
               : adopt_results(results, tn_call_op(binding->call)->result_count, adopt);
}

static PyObject *run_for_torch(const tn_context *context, const Binding *binding, PyObject *out) {
    tn_context *shared = context_for_torch(context, &binding->gpu);
    PyObject *result = shared ? run(shared, binding, out, adopt_for_torch) : NULL;
    tn_context_release(shared);
    if (result && out && !note_overwritten(out)) Py_CLEAR(result);
    return result;
}

static PyObject *option(PyObject *keywords, const char *name) {
    PyObject *value = keywords ? PyDict_GetItemString(keywords, name) : NULL;
    return value == Py_None ? NULL : value;
}

/* A call on Tenon's tensors alone runs here, and so does one on PyTorch's alone if it is for a GPU.
 * For any other, Python lends the tensors and orders the two libraries' work. */
static PyObject *call(PyObject *self, PyObject *args, PyObject *keywords) {
    PyObject *given_context = option(keywords, "context"), *out = option(keywords, "out");
    if (given_context && !PyObject_TypeCheck(given_context, context_type))
        return PyErr_Format(PyExc_TypeError, "'context' is %R, not a tenon.Context", given_context);
    const Context *context = (Context *)given_context;
    const tn_context *handle = context ? context->handle : default_context;
    Binding binding = {.device = context && context->has_device ? &context->device : NULL};
    const bool is_bound = bind_defaults(&binding, ((Op *)self)->defaults) &&
                          bind_all(&binding, args, keywords) && (!out || bind_out(&binding, out));
    PyObject *result = NULL;
    if (is_bound && !(binding.met & ~(unsigned)MET_OWN))
        result = run(handle, &binding, out, adopt_own);
    else if (is_bound && binding.met == (MET_TORCH | MET_TORCH_GPU))
        result = run_for_torch(handle, &binding, out);
    else if (!PyErr_Occurred())
        result =
            PyObject_CallMethod(self, "_call_foreign", "OO", args, keywords ? keywords : Py_None);
    release_binding(&binding);
    return result;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    const char *name;
    tn_call *defaults;
    if (!PyArg_ParseTuple(args, "s", &name) || !succeeded(tn_call_create(&defaults, name)))
        return NULL;
    Op *op = (Op *)PyType_GenericAlloc(type, 0);
    if (!op) {
        tn_call_release(defaults);
        return NULL;
    }
    op->info = tn_call_op(defaults);
    op->defaults = defaults;
    return &op->base;
}

static void dealloc(PyObject *self) {
    tn_call_release(((Op *)self)->defaults);
    free_instance(self);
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
                              {Py_tp_dealloc, dealloc},
                              {Py_tp_call, call},
                              {Py_tp_methods, methods},
                              {0}};

PyType_Spec op_spec = {"tenon._core.Op", sizeof(Op), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                       slots};
