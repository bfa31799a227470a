/* tenon._core.QuickRoute: runs each ATen call in the way that was decided for its signature. */
#include "python/extension/quick_route.h"

typedef struct QuickRoute {
    PyObject base;
    PyObject *ways;
    long long rounding_calls;
} QuickRoute;

/* A way that is a tuple has these fields. */
enum { RECIPE, CONTEXT, IS_COMPOSITE, ROUNDS, FIELD_COUNT };

static PyObject *find_way(QuickRoute *route, PyObject *const *call) {
    PyObject *key = signature_of(call[0], call[1], call[2]);
    if (!key || key == Py_None) return key;
    PyObject *way = Py_XNewRef(PyDict_GetItem(route->ways, key));
    if (!way)
        way = PyObject_CallMethod(&route->base, "_learn", "OOOO", key, call[0], call[1], call[2]);
    Py_DECREF(key);
    return way;
}

static PyObject *follow(QuickRoute *route, PyObject *way, PyObject *args, PyObject *keywords) {
    PyObject *context = PyTuple_GetItem(way, CONTEXT);
    context = PyCallable_Check(context) ? PyObject_CallNoArgs(context) : Py_NewRef(context);
    if (!context) return NULL;
    PyObject *results = follow_recipe(PyTuple_GetItem(way, RECIPE), context, args, keywords);
    Py_DECREF(context);
    if (results && results != Py_NotImplemented)
        route->rounding_calls += PyTuple_GetItem(way, ROUNDS) == Py_True;
    return results;
}

static PyObject *take(PyObject *self, PyObject *const *call, Py_ssize_t count,
                      bool is_above_autograd) {
    PyObject *way = check_aten_call(call, count) ? find_way((QuickRoute *)self, call) : NULL;
    if (!way) return NULL;
    const bool has_recipe = PyTuple_Check(way) && PyTuple_Size(way) == FIELD_COUNT;
    PyObject *results;
    if (has_recipe && (is_above_autograd || PyTuple_GetItem(way, IS_COMPOSITE) == Py_False))
        results = follow((QuickRoute *)self, way, call[1], call[2]);
    else if (PyCallable_Check(way) && !is_above_autograd)
        results = PyObject_Call(way, call[1], call[2]);
    else
        results = Py_NewRef(Py_NotImplemented);
    Py_DECREF(way);
    return results;
}

static PyObject *run(PyObject *self, PyObject *const *call, Py_ssize_t count) {
    return take(self, call, count, false);
}
static PyObject *compute(PyObject *self, PyObject *const *call, Py_ssize_t count) {
    return take(self, call, count, true);
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !(((QuickRoute *)self)->ways = PyDict_New())) Py_CLEAR(self);
    return self;
}

static void dealloc(PyObject *self) {
    Py_XDECREF(((QuickRoute *)self)->ways);
    free_instance(self);
}

static PyObject *get_ways(PyObject *self, void *unused) {
    return Py_NewRef(((QuickRoute *)self)->ways);
}
static PyObject *get_rounding_calls(PyObject *self, void *unused) {
    return PyLong_FromLongLong(((QuickRoute *)self)->rounding_calls);
}

static PyGetSetDef properties[] = {
    {"_ways", .get = get_ways}, {"rounding_calls", .get = get_rounding_calls}, {0}};

static PyMethodDef methods[] = {{"run", AS_METHOD(run), METH_FASTCALL, NULL},
                                {"compute", AS_METHOD(compute), METH_FASTCALL, NULL},
                                {0}};

static PyType_Slot slots[] = {{Py_tp_new, create},
                              {Py_tp_dealloc, dealloc},
                              {Py_tp_getset, properties},
                              {Py_tp_methods, methods},
                              {0}};

PyType_Spec quick_route_spec = {"tenon._core.QuickRoute", sizeof(QuickRoute), 0,
                                Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
