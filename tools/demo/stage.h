/* What the demos share: the GPU that they run on, and what they make, which lasts until the demo
 * ends. */
#pragma once

#include "tools/support.h"

enum { STAGE_CAPACITY = 128 };

typedef struct Stage {
    tn_device gpu; /* a real one if there is any, and otherwise the simulated H100 */
    const tn_device_info *gpu_info;
    tn_fidelity fidelity; /* the weakest since stage_label */
    tn_tensor *tensors[STAGE_CAPACITY];
    tn_context *contexts[STAGE_CAPACITY];
    int tensor_count, context_count;
} Stage;

void stage_open(Stage *stage);
void stage_close(Stage *stage);
bool stage_is_real(const Stage *stage);

/* A NULL pointer for an op to store its result through. */
tn_tensor **stage_slot(Stage *stage);

/* Both take "NAME=VALUE NAME=VALUE". */
tn_context *stage_context(Stage *stage, const char *settings);
void stage_plan(tn_context *context, const char *fields);

/* Random values on the CPU, the same at every run. */
tn_tensor *stage_uniform(Stage *stage, tn_ints shape, double low, double high, tn_dtype dtype);
tn_tensor *stage_copy(Stage *stage, const tn_tensor *tensor, tn_device device);
tn_tensor *stage_cast(Stage *stage, const tn_tensor *tensor, tn_dtype dtype);

/* How far the calls since the last label can be trusted to have PyTorch's bits. */
const char *stage_label(Stage *stage);

double first_value(const tn_tensor *tensor);
/* The norm of the difference over the norm of `truth`. */
double error_norm(const tn_tensor *result, const tn_tensor *truth);
double percent_unequal(const tn_tensor *a, const tn_tensor *b);

/* A row of a table of errors, under print_error_heading. It returns the error. */
void print_error_heading(void);
double print_error_row(Stage *stage, const char *what, const tn_tensor *result,
                       const tn_tensor *truth);

/* After a blank line, and wrapped. */
void print_paragraph(const char *format, ...) __attribute__((format(printf, 1, 2)));
