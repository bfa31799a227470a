/* How far the tensors of one side lie from those of another. */
#include "python/extension/core.h"

#include "tools/explain/measures.h"
#include "tools/explain/output.h"

typedef struct Totals {
    Difference difference;
    Norms reference;
} Totals;

static tn_status read_chunk(double *values, const tn_tensor *flat, int64_t begin, int64_t count) {
    tn_tensor *chunk = NULL;
    tn_status status = tn_slice(&chunk, flat, 0, begin, begin + count, 1);
    if (status == TN_OK)
        status = tn_to_host(NULL, values, (size_t)count * sizeof *values, chunk, TN_FLOAT64);
    tn_tensor_release(chunk);
    return status;
}

/* The totals go by value so that they stay in registers, and equal pairs skip the long doubles. */
static Totals with_chunk(Totals totals, const double *x, const double *y, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        norms_add(&totals.reference, (long double)x[i], totals.difference.count);
        if (same_value(x[i], y[i]))
            totals.difference.count++;
        else
            difference_add(&totals.difference, (long double)x[i], (long double)y[i]);
    }
    return totals;
}

static tn_status add_tensors(Totals *totals, const tn_tensor *a, const tn_tensor *b) {
    enum { CHUNK = 2048 };
    const int64_t numel = tn_tensor_numel(a);
    if (!equal_shapes(tn_tensor_shape(a), tn_tensor_shape(b))) { /* they lie infinitely far apart */
        totals->difference.count += numel;
        totals->difference.differing += numel;
        totals->difference.non_finite++;
        return TN_OK;
    }
    tn_tensor *flat_a = NULL, *flat_b = NULL;
    tn_status status = tn_reshape(NULL, &flat_a, a, TN_INTS(numel));
    if (status == TN_OK) status = tn_reshape(NULL, &flat_b, b, TN_INTS(numel));
    for (int64_t begin = 0; status == TN_OK && begin < numel; begin += CHUNK) {
        const int64_t count = numel - begin < CHUNK ? numel - begin : CHUNK;
        double x[CHUNK], y[CHUNK];
        status = read_chunk(x, flat_a, begin, count);
        if (status == TN_OK) status = read_chunk(y, flat_b, begin, count);
        if (status == TN_OK) *totals = with_chunk(*totals, x, y, count);
    }
    tn_tensor_release(flat_a);
    tn_tensor_release(flat_b);
    return status;
}

static bool add_pair(Totals *totals, PyObject *pair) {
    PyObject *a, *b;
    if (!PyArg_ParseTuple(pair, "O!O!", tensor_type, &a, tensor_type, &b)) return false;
    PyThreadState *thread = PyEval_SaveThread();
    const tn_status status = add_tensors(totals, handle_of(a), handle_of(b));
    PyEval_RestoreThread(thread);
    return succeeded(status);
}

PyObject *core_compare(PyObject *module, PyObject *pairs) {
    Totals totals = {0};
    PyObject *iterator = PyObject_GetIter(pairs), *pair;
    for (bool fine = iterator; fine && (pair = PyIter_Next(iterator));) {
        fine = add_pair(&totals, pair);
        Py_DECREF(pair);
    }
    Py_XDECREF(iterator);
    if (PyErr_Occurred()) return NULL;
    const RelativeError error = relative_to(&totals.difference, &totals.reference);
    return Py_BuildValue("LLdd", (long long)totals.difference.count,
                         (long long)totals.difference.differing, error.norm, error.largest);
}
