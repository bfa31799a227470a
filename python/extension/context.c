/* tenon.Context. It never changes once it is made, so threads can share it. */
#include "python/extension/core.h"

typedef tn_status Setter(void *target, const char *name, const char *value);

static tn_status set_setting(void *context, const char *name, const char *value) {
    return tn_context_set(context, name, value);
}
static tn_status set_field(void *plan, const char *name, const char *value) {
    return tn_plan_set(plan, name, value);
}

static bool set_each(Setter *set, void *target, PyObject *dict) {
    PyObject *key, *value;
    bool fine = true;
    for (Py_ssize_t at = 0; fine && PyDict_Next(dict, &at, &key, &value);) {
        PyObject *holder = NULL;
        const char *name = PyUnicode_AsUTF8AndSize(key, NULL),
                   *text = name ? text_of(&holder, value) : NULL;
        fine = text && succeeded(set(target, name, text));
        Py_XDECREF(holder);
    }
    return fine;
}

bool apply_settings(tn_context *context, PyObject *settings) {
    return succeeded(tn_context_set_interrupt_check(context, handle_signals, NULL)) &&
           set_each(set_setting, context, settings);
}

static bool apply_plan(tn_context *context, PyObject *fields) {
    tn_plan *plan = NULL;
    const bool fine = PyDict_Size(fields) == 0 ||
                      (succeeded(tn_plan_create(&plan)) && set_each(set_field, plan, fields) &&
                       succeeded(tn_context_set_plan(context, plan)));
    tn_plan_release(plan);
    return fine;
}

static PyObject *dict_of_plan(const tn_plan *plan) {
    PyObject *dict = PyDict_New();
    const tn_plan_field_info *field;
    for (int i = 0; dict && (field = tn_plan_field_at(i)); i++) {
        char text[512];
        if (!tn_plan_has(plan, field->name)) continue;
        PyObject *value = succeeded(tn_plan_get(plan, text, sizeof text, field->name))
                              ? PyUnicode_FromString(text)
                              : NULL;
        if (!value || PyDict_SetItemString(dict, field->name, value) < 0) Py_CLEAR(dict);
        Py_XDECREF(value);
    }
    return dict;
}

static PyObject *tuple_of_library_call(const tn_library_call *call) {
    if (!call) return Py_NewRef(Py_None);
    return Py_BuildValue("ssNszz", call->library, call->kind, tuple_of_ints(call->dims),
                         tn_choice_source_name(call->source), call->kernel, call->summary);
}

/* An exception stays set until the op has ended, and is raised then. */
static void forward_event(const tn_trace_event *event, void *tracer) {
    const PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred())
        Py_XDECREF(PyObject_CallFunction(
            tracer, "sssszsNN", event->op, event->kernel, event->target, event->math,
            event->accumulator ? tn_dtype_name(event->accumulator) : NULL,
            tn_fidelity_name(event->fidelity), dict_of_plan(event->plan),
            tuple_of_library_call(event->library_call)));
    PyGILState_Release(state);
}

static bool configure(Context *context, const char *device, PyObject *settings, PyObject *plan,
                      PyObject *tracer) {
    const tn_device_info *present;
    context->has_device = device;
    context->tracer = Py_NewRef(tracer);
    return (!device || (succeeded(tn_device_parse(&context->device, device)) &&
                        succeeded(tn_device_describe(&present, context->device)))) &&
           succeeded(tn_context_create(&context->handle)) &&
           apply_settings(context->handle, settings) && apply_plan(context->handle, plan) &&
           (tracer == Py_None ||
            succeeded(tn_context_set_tracer(context->handle, forward_event, tracer)));
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    const char *device;
    PyObject *settings, *plan, *tracer;
    if (!PyArg_ParseTuple(args, "zO!O!O", &device, &PyDict_Type, &settings, &PyDict_Type, &plan,
                          &tracer))
        return NULL;
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !configure((Context *)self, device, settings, plan, tracer)) Py_CLEAR(self);
    return self;
}

static int traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((Context *)self)->tracer);
    return 0;
}

static void dealloc(PyObject *self) {
    PyObject_GC_UnTrack(self);
    tn_context_release(((Context *)self)->handle);
    Py_XDECREF(((Context *)self)->tracer);
    free_instance(self);
}

static PyObject *get_device(PyObject *self, void *unused) {
    const Context *context = (Context *)self;
    return context->has_device ? device_name(context->device) : Py_NewRef(Py_None);
}

static PyObject *get_settings(PyObject *self, void *unused) {
    PyObject *dict = PyDict_New();
    const tn_setting_info *setting;
    for (int i = 0; dict && (setting = tn_setting_at(i)); i++) {
        char text[64];
        const tn_status status =
            tn_context_get(((Context *)self)->handle, text, sizeof text, setting->name);
        PyObject *value = succeeded(status) ? PyUnicode_FromString(text) : NULL;
        if (!value || PyDict_SetItemString(dict, setting->name, value) < 0) Py_CLEAR(dict);
        Py_XDECREF(value);
    }
    return dict;
}

static PyGetSetDef properties[] = {
    {"device", .get = get_device},
    {"settings", .get = get_settings, .doc = "All of them, as text."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, create},
    {Py_tp_dealloc, dealloc},
    {Py_tp_traverse, traverse},
    {Py_tp_getset, properties},
    {0},
};

PyType_Spec context_spec = {"tenon._core.Context", sizeof(Context), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
