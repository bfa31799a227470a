/* A context holds what a call runs under: settings, a plan, a stream, a tracer and an interrupt
 * check.
 *
 * Wherever a function takes a `const tn_context *`, NULL means the defaults. Threads may share a
 * context while none of them changes it. */
#ifndef TENON_CONTEXT_H
#define TENON_CONTEXT_H

#include <tenon/dtype.h>
#include <tenon/machine.h>
#include <tenon/plan.h>

TN_BEGIN_DECLS

typedef struct tn_context tn_context;

TN_CHECKED tn_status tn_context_create(tn_context **context);
/* Creates a copy of `original`. */
TN_CHECKED tn_status tn_context_clone(tn_context **context, const tn_context *original);
TN_API tn_context *tn_context_retain(tn_context *context);
TN_API void tn_context_release(tn_context *context);

/* Owned by the library. Later versions may add fields at the end. */
typedef struct tn_setting_info {
    const char *name;
    const char *values; /* the choices between bars, or NULL for a number; NAME is a kernel's */
    const char *summary;
    bool describes_pytorch; /* it stands for one of PyTorch's flags, and a case file may hold it */
} tn_setting_info;

/* Returns NULL for an index past the last setting. */
TN_API const tn_setting_info *tn_setting_at(int index);

/* Settings are named and given as text: tn_context_set(context, "accumulator", "float32"). */
TN_CHECKED tn_status tn_context_set(tn_context *context, const char *name, const char *value);
TN_CHECKED tn_status tn_context_get(const tn_context *context, char *value, size_t capacity,
                                    const char *name);

/* Makes kernels on `cpu` and on simulated GPUs follow a copy of `plan`'s fields. NULL removes the
 * plan. */
TN_CHECKED tn_status tn_context_set_plan(tn_context *context, const tn_plan *plan);

/* Makes the context queue its work for the stream's device on `stream`. Other devices use their
 * default stream, and NULL restores the default on all. The caller must order work between
 * streams. */
TN_CHECKED tn_status tn_context_set_stream(tn_context *context, tn_stream *stream);

/* Waits for the work that the context has queued on `device`. */
TN_CHECKED tn_status tn_synchronize(const tn_context *context, tn_device device);

/* A kernel that the setting `kernel` can ask for. Owned by the library. Later versions may add
 * fields at the end. */
typedef struct tn_kernel_info {
    const char *name;
    const char *summary; /* the calls that it is for */
} tn_kernel_info;

/* Lists a device's kernels: its own, and then those that follow plans. Kernels that do the same
 * work come in order of preference. `*kernel` is NULL past the last. */
TN_CHECKED tn_status tn_kernel_at(const tn_context *context, const tn_kernel_info **kernel,
                                  tn_device device, int index);

/* One kernel that ran. The strings are static. Later versions may add fields at the end. */
typedef struct tn_trace_event {
    const char *op;
    const char *kernel;
    const char *target; /* "scalar", "avx2", "avx512", "neon", "cuda" or "mpfr" */
    const char *math;   /* "ieee", "tf32", "tf32x3", "tensor_core" or "tensor_core_reduced" */
    tn_device device;
    tn_dtype accumulator;
    tn_fidelity fidelity;
    const tn_claim *claim; /* the fidelity rule; NULL if nothing is imitated */
    const tn_plan *plan;   /* NULL if it followed none. To keep it, clone it. */
    const char *caveat;    /* why the fidelity is lower than the claim's, or NULL */
    const tn_library_call
        *library_call; /* the call of cuBLAS or cuDNN that it stands for, or NULL */
} tn_trace_event;

typedef void tn_tracer(const tn_trace_event *event, void *user);

/* Calls `tracer` on the calling thread after each kernel is run or queued. NULL removes it. */
TN_CHECKED tn_status tn_context_set_tracer(tn_context *context, tn_tracer *tracer, void *user);

/* Returns true to stop the call that is running. */
typedef bool tn_interrupt_check(void *user);

/* Calls `check` on the calling thread about ten times a second while an op computes on the host.
 * Once it returns true, the op fails with TN_ERROR_INTERRUPTED. NULL removes it. Work on a GPU is
 * not stopped, and nor is an op that writes into the caller's own tensors on `cpu`. */
TN_CHECKED tn_status tn_context_set_interrupt_check(tn_context *context, tn_interrupt_check *check,
                                                    void *user);

/* A stopwatch on the device's own clock: it times the work queued between start and stop. */
typedef struct tn_timer tn_timer;

TN_CHECKED tn_status tn_timer_create(tn_timer **timer, tn_device device);
TN_CHECKED tn_status tn_timer_start(const tn_context *context, tn_timer *timer);
TN_CHECKED tn_status tn_timer_stop(const tn_context *context, double *seconds, tn_timer *timer);
TN_API void tn_timer_release(tn_timer *timer);

TN_END_DECLS

#endif
