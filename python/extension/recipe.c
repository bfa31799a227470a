/* tenon._core.Recipe: how the ATen calls of one signature become a call of an op. */
#include "python/extension/binding.h"
#include "python/extension/pytorch.h"
#include "python/extension/quick_route.h"

enum { MOST_ARGUMENTS = 24 };

typedef struct Recipe {
    PyObject base;
    tn_call *constants;
    bool is_in_place;
    Py_ssize_t count;
    const tn_param_info *params[MOST_ARGUMENTS]; /* for each argument; NULL leaves it out */
} Recipe;

static bool find_params(Recipe *recipe, PyObject *names) {
    const tn_op_info *op = tn_call_op(recipe->constants);
    recipe->count = PyList_Size(names);
    if (recipe->count > MOST_ARGUMENTS) return PyErr_Format(PyExc_TypeError, "too many arguments");
    for (Py_ssize_t i = 0; i < recipe->count; i++) {
        if (PyList_GetItem(names, i) == Py_None) continue;
        const char *name = PyUnicode_AsUTF8AndSize(PyList_GetItem(names, i), NULL);
        if (!name) return false;
        recipe->params[i] = param_named(op, name);
        if (!recipe->params[i])
            return PyErr_Format(PyExc_TypeError, "%s has no '%s'", op->name, name);
    }
    return true;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    const char *op;
    PyObject *names, *constants;
    int is_in_place;
    if (!PyArg_ParseTuple(args, "sO!O!p", &op, &PyList_Type, &names, &PyDict_Type, &constants,
                          &is_in_place))
        return NULL;
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    Recipe *recipe = (Recipe *)self;
    recipe->is_in_place = is_in_place;
    recipe->constants = make_call(op, constants, tn_cpu());
    if (!recipe->constants || !find_params(recipe, names)) Py_CLEAR(self);
    return self;
}

static void dealloc(PyObject *self) {
    tn_call_release(((Recipe *)self)->constants);
    free_instance(self);
}

static bool bind_at(Binding *binding, const Recipe *recipe, Py_ssize_t index, PyObject *value) {
    const tn_param_info *param = recipe->params[index];
    return !param || bind(binding, param, param->name, value);
}

static bool bind_call(Binding *binding, const Recipe *recipe, PyObject *args, PyObject *keywords) {
    const Py_ssize_t positional = PyTuple_Size(args);
    if (positional == 0 || positional + PyDict_Size(keywords) != recipe->count)
        return PyErr_Format(PyExc_TypeError, "the recipe is for another signature");
    bool fine = bind_defaults(binding, recipe->constants);
    Py_ssize_t index = 0;
    for (; fine && index < positional; index++)
        fine = bind_at(binding, recipe, index, PyTuple_GetItem(args, index));
    PyObject *value;
    for (Py_ssize_t at = 0; fine && PyDict_Next(keywords, &at, NULL, &value); index++)
        fine = bind_at(binding, recipe, index, value);
    return fine && (!recipe->is_in_place || bind_out(binding, PyTuple_GetItem(args, 0)));
}

static PyObject *run_bound(const Binding *binding, const Context *context, PyObject *target) {
    tn_context *shared = context_for_torch(context->handle, &context->device);
    if (!shared) return NULL;
    tn_tensor *results[TN_MAX_RESULTS] = {NULL};
    const tn_status status = run_binding(results, shared, binding);
    tn_context_release(shared);
    /* The general way tells a refusal from any other failure. */
    if (status != TN_OK && status != TN_ERROR_MEMORY && status != TN_ERROR_INTERRUPTED)
        Py_RETURN_NOTIMPLEMENTED;
    if (!succeeded(status)) return NULL;
    return target
               ? Py_NewRef(target)
               : adopt_results(results, tn_call_op(binding->call)->result_count, adopt_for_torch);
}

PyObject *follow_recipe(PyObject *recipe, PyObject *context, PyObject *args, PyObject *keywords) {
    if (!Py_IS_TYPE(recipe, recipe_type) || !PyObject_TypeCheck(context, context_type))
        return PyErr_Format(PyExc_TypeError, "expected a recipe and a context");
    Binding binding = {.device = &((Context *)context)->device};
    PyObject *results = NULL;
    if (bind_call(&binding, (Recipe *)recipe, args, keywords))
        results = run_bound(&binding, (Context *)context,
                            binding.outs[0] ? PyTuple_GetItem(args, 0) : NULL);
    else if (!PyErr_Occurred() || PyErr_ExceptionMatches(error_type)) {
        PyErr_Clear();
        results = Py_NewRef(Py_NotImplemented);
    }
    release_binding(&binding);
    return results;
}

static PyObject *run(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    return check_aten_call(args, count) ? follow_recipe(self, args[0], args[1], args[2]) : NULL;
}

static PyMethodDef methods[] = {{"run", AS_METHOD(run), METH_FASTCALL, NULL}, {0}};

static PyType_Slot slots[] = {
    {Py_tp_new, create}, {Py_tp_dealloc, dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec recipe_spec = {"tenon._core.Recipe", sizeof(Recipe), 0, Py_TPFLAGS_DEFAULT, slots};
