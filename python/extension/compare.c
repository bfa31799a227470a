/* How far two tensors lie apart. */
#include "python/extension/core.h"

#include <math.h>

typedef struct Difference {
    int64_t differing;
    /* Of the differences, and of the first tensor's finite values. The x87's range holds them. */
    long double squares, reference_squares;
    double largest, reference_largest;
} Difference;

static void note(Difference *total, double x, double y) {
    if (isfinite(x)) {
        total->reference_squares += (long double)x * (long double)x;
        if (fabs(x) > total->reference_largest) total->reference_largest = fabs(x);
    }
    if (x == y ? signbit(x) == signbit(y) : isnan(x) && isnan(y)) return;
    const double apart = isnan(x - y) ? (double)INFINITY : fabs(x - y);
    total->differing++;
    total->squares += (long double)apart * (long double)apart;
    if (apart > total->largest) total->largest = apart;
}

static tn_status read_stretch(double *values, const tn_tensor *flat, int64_t begin, int64_t count) {
    tn_tensor *stretch = NULL;
    tn_status status = tn_slice(&stretch, flat, 0, begin, begin + count, 1);
    if (status == TN_OK)
        status = tn_to_host(NULL, values, (size_t)count * sizeof *values, stretch, TN_FLOAT64);
    tn_tensor_release(stretch);
    return status;
}

static tn_status measure(Difference *total, const tn_tensor *a, const tn_tensor *b) {
    enum { STRETCH = 2048 };
    const int64_t numel = tn_tensor_numel(a);
    tn_tensor *flat_a = NULL, *flat_b = NULL;
    tn_status status = tn_reshape(NULL, &flat_a, a, TN_INTS(numel));
    if (status == TN_OK) status = tn_reshape(NULL, &flat_b, b, TN_INTS(numel));
    for (int64_t begin = 0; status == TN_OK && begin < numel; begin += STRETCH) {
        const int64_t count = numel - begin < STRETCH ? numel - begin : STRETCH;
        double x[STRETCH], y[STRETCH];
        status = read_stretch(x, flat_a, begin, count);
        if (status == TN_OK) status = read_stretch(y, flat_b, begin, count);
        for (int64_t i = 0; status == TN_OK && i < count; i++)
            note(total, x[i], y[i]);
    }
    tn_tensor_release(flat_a);
    tn_tensor_release(flat_b);
    return status;
}

PyObject *core_compare(PyObject *module, PyObject *args) {
    PyObject *a, *b;
    if (!PyArg_ParseTuple(args, "O!O!", tensor_type, &a, tensor_type, &b)) return NULL;
    Difference total = {0};
    PyThreadState *thread = PyEval_SaveThread();
    const tn_status status = measure(&total, handle_of(a), handle_of(b));
    PyEval_RestoreThread(thread);
    if (!succeeded(status)) return NULL;
    return Py_BuildValue("Ldddd", (long long)total.differing, (double)sqrtl(total.squares),
                         total.largest, (double)sqrtl(total.reference_squares),
                         total.reference_largest);
}
