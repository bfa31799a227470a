/* A GPU's random numbers. */
#include "python/extension/core.h"

static void note_label(const tn_trace_event *event, void *user) {
    tn_fidelity *weakest = user;
    if (event->fidelity < *weakest) *weakest = event->fidelity;
}

PyObject *core_draw_as_gpu(PyObject *module, PyObject *args) {
    const Context *context;
    PyObject *tensor;
    unsigned long long seed, offset;
    long long low, high;
    int distribution;
    tn_gpu_draw draw;
    if (!PyArg_ParseTuple(args, "O!O!(KK)(iddLLi)", context_type, &context, tensor_type, &tensor,
                          &seed, &offset, &distribution, &draw.a, &draw.b, &low, &high,
                          &draw.vector_width))
        return NULL;
    draw.distribution = (tn_gpu_distribution)distribution;
    draw.low = low;
    draw.high = high;
    tn_gpu_generator generator = {seed, offset};
    tn_fidelity label = TN_VERIFIED;
    tn_context *traced = NULL;
    tn_tensor *placed = NULL;
    tn_status status = tn_view_on(&placed, handle_of(tensor), context->device);
    if (status == TN_OK) status = tn_context_clone(&traced, context->handle);
    if (status == TN_OK) status = tn_context_set_tracer(traced, note_label, &label);
    PyThreadState *thread = PyEval_SaveThread();
    if (status == TN_OK) status = tn_draw_as_gpu(traced, placed, &generator, &draw);
    PyEval_RestoreThread(thread);
    tn_context_release(traced);
    tn_tensor_release(placed);
    if (PyErr_Occurred() || !succeeded(status)) return NULL;
    return Py_BuildValue("Ks", (unsigned long long)generator.offset, tn_fidelity_name(label));
}
