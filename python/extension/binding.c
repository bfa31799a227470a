#include "python/extension/binding.h"

#include "python/extension/pytorch.h"

static bool stop_at_foreign(Binding *binding) {
    binding->met |= MET_FOREIGN;
    return false;
}

/* With no deleter the tensor gets no fence, so releasing it never waits for the GPU. */
static tn_tensor *borrow_from_torch(Binding *binding, PyObject *value) {
    DLManagedTensor lent = {0};
    if (!is_torch_tensor(value) || !describe_torch_memory(&lent.dl_tensor, value)) {
        stop_at_foreign(binding);
        return NULL;
    }
    binding->met |= MET_TORCH;
    if (lent.dl_tensor.device_type == DL_CUDA) {
        binding->met |= MET_TORCH_GPU;
        binding->gpu = tn_cuda(lent.dl_tensor.device_id);
    }
    tn_tensor *tensor;
    return succeeded(tn_from_dlpack_legacy(&tensor, &lent)) ? tensor : NULL;
}

/* A new reference. */
static tn_tensor *placed(Binding *binding, PyObject *value) {
    if (is_tensor(value)) binding->met |= MET_OWN;
    tn_tensor *tensor = is_tensor(value) ? operand_of(value) : borrow_from_torch(binding, value);
    if (!tensor || !binding->device) return tensor;
    const tn_device home = tn_tensor_device(tensor), wanted = *binding->device;
    if (home.type == wanted.type && home.index == wanted.index) return tensor;
    tn_tensor *view;
    const bool fine = succeeded(tn_view_on(&view, tensor, wanted));
    tn_tensor_release(tensor);
    return fine ? view : NULL;
}

static bool bind_tensor(Binding *binding, const char *name, PyObject *value, bool takes_number) {
    tn_tensor *tensor =
        takes_number && is_number(value) ? operand_of(value) : placed(binding, value);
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

bool bind(Binding *binding, const tn_param_info *param, const char *name, PyObject *value) {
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

const tn_param_info *param_named(const tn_op_info *op, const char *name) {
    const tn_param_info *param;
    for (int i = 0; (param = tn_op_param(op, i)); i++)
        if (strcmp(param->name, name) == 0) break;
    return param;
}

/* The first `taken` params were given by position. */
static bool bind_keywords(Binding *binding, PyObject *keywords, Py_ssize_t taken) {
    const tn_op_info *op = tn_call_op(binding->call);
    PyObject *key, *value;
    for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, &key, &value);) {
        const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
        if (!name) return false;
        if (strcmp(name, "context") == 0 || strcmp(name, "out") == 0) continue;
        const tn_param_info *param = param_named(op, name);
        for (int i = 0; i < taken; i++)
            if (tn_op_param(op, i) == param)
                return PyErr_Format(PyExc_TypeError, "%s got '%s' twice", op->name, name);
        if (!bind(binding, param, name, value)) return false;
    }
    return true;
}

bool bind_defaults(Binding *binding, const tn_call *defaults) {
    return succeeded(tn_call_clone(&binding->call, defaults)) &&
           (!binding->device || succeeded(tn_call_set_device(binding->call, *binding->device)));
}

bool bind_all(Binding *binding, PyObject *args, PyObject *keywords) {
    const tn_op_info *op = tn_call_op(binding->call);
    const Py_ssize_t count = args ? PyTuple_Size(args) : 0;
    for (int i = 0; i < count; i++) {
        const tn_param_info *param = tn_op_param(op, i);
        if (!param)
            return PyErr_Format(PyExc_TypeError, "%s takes %d arguments, not %zd", op->name, i,
                                count);
        if (!bind(binding, param, param->name, PyTuple_GetItem(args, i))) return false;
    }
    return bind_keywords(binding, keywords, count);
}

bool bind_out(Binding *binding, PyObject *out) {
    if (tn_call_op(binding->call)->result_count > 1)
        return PyErr_Format(PyExc_TypeError, "'out' is for ops with one result");
    binding->outs[0] = placed(binding, out);
    return binding->outs[0];
}

bool bind_outs(Binding *binding, PyObject *outs) {
    if (PyList_Size(outs) > tn_call_op(binding->call)->result_count)
        return PyErr_Format(PyExc_TypeError, "the op has fewer results than that");
    for (Py_ssize_t i = 0; i < PyList_Size(outs); i++) {
        PyObject *out = PyList_GetItem(outs, i);
        if (out != Py_None && !(binding->outs[i] = placed(binding, out))) return false;
    }
    return true;
}

void release_binding(Binding *binding) {
    tn_call_release(binding->call);
    for (int i = 0; i < TN_MAX_RESULTS; i++)
        if (binding->outs[i]) tn_tensor_release(binding->outs[i]);
}

tn_call *make_call(const char *op, PyObject *arguments, tn_device device) {
    Binding binding = {.device = &device};
    const bool fine = succeeded(tn_call_create(&binding.call, op)) &&
                      succeeded(tn_call_set_device(binding.call, device)) &&
                      bind_all(&binding, NULL, arguments);
    /* The call outlives this function, so it cannot hold tensors that are only borrowed. */
    if (fine && !(binding.met & MET_TORCH)) return binding.call;
    if (!PyErr_Occurred())
        PyErr_Format(PyExc_TypeError, "%s needs a tensor where it got something else", op);
    release_binding(&binding);
    return NULL;
}

tn_status run_binding(tn_tensor **results, const tn_context *context, const Binding *binding) {
    memcpy(results, binding->outs, sizeof binding->outs);
    PyThreadState *thread = PyEval_SaveThread();
    const tn_status status = tn_call_run(context, results, binding->call);
    PyEval_RestoreThread(thread);
    for (int i = 0; i < TN_MAX_RESULTS; i++)
        if (binding->outs[i]) results[i] = NULL;
    if (!PyErr_Occurred()) return status;
    for (int i = 0; i < TN_MAX_RESULTS; i++)
        tn_tensor_release(results[i]);
    return TN_ERROR_INTERRUPTED;
}

PyObject *tuple_of_results(tn_tensor **results, int count, Adopter *adopt) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; i < count; i++) {
        PyObject *item = adopt(results[i]);
        if (tuple && item)
            PyTuple_SetItem(tuple, i, item);
        else {
            Py_XDECREF(item);
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

PyObject *adopt_results(tn_tensor **results, int count, Adopter *adopt) {
    return count == 1 ? adopt(results[0]) : tuple_of_results(results, count, adopt);
}
