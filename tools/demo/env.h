/* The environment that a demo runs in: its GPU, and the tensors and contexts that it creates, which
 * are released when the demo ends. */
#pragma once

#include "tools/support.h"

enum { ENV_CAPACITY = 128 };

typedef struct DemoEnv {
    tn_device gpu; /* a real one if there is any, and otherwise the simulated H100 */
    const tn_device_info *gpu_info;
    tn_fidelity fidelity; /* the weakest label since the last env_label */
    tn_tensor *tensors[ENV_CAPACITY];
    tn_context *contexts[ENV_CAPACITY];
    int tensor_count, context_count;
} DemoEnv;

void env_open(DemoEnv *env);
void env_close(DemoEnv *env);
bool env_has_real_gpu(const DemoEnv *env);

/* Returns a pointer to a NULL handle, for an op to store its result in. */
tn_tensor **env_slot(DemoEnv *env);

/* Both functions take their text in the form "NAME=VALUE NAME=VALUE". */
tn_context *env_context(DemoEnv *env, const char *settings);
void env_plan(tn_context *context, const char *fields);

/* Random values on the CPU, the same at every run. */
tn_tensor *env_uniform(DemoEnv *env, tn_ints shape, double low, double high, tn_dtype dtype);
tn_tensor *env_copy(DemoEnv *env, const tn_tensor *tensor, tn_device device);
tn_tensor *env_cast(DemoEnv *env, const tn_tensor *tensor, tn_dtype dtype);

/* How far the calls since the last label can be trusted to have PyTorch's bits. */
const char *env_label(DemoEnv *env);

double first_value(const tn_tensor *tensor);
/* The norm of the difference over the norm of `truth`. */
double error_norm(const tn_tensor *result, const tn_tensor *truth);
double percent_unequal(const tn_tensor *a, const tn_tensor *b);

/* print_error_row prints one row under print_error_heading's heading, and returns its error. */
void print_error_heading(void);
double print_error_row(DemoEnv *env, const char *what, const tn_tensor *result,
                       const tn_tensor *truth);

/* Prints a blank line, and then the text wrapped to lines. */
void print_paragraph(const char *format, ...) __attribute__((format(printf, 1, 2)));
