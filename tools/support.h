/* What the commands share. Unlike the library, they end the process when something fails. */
#pragma once

#include "tools/harness/harness.h"

#include <stdio.h>

enum { EXIT_DIFFERENT = 1, EXIT_TROUBLE = 2 };

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
void check(tn_status status);
/* The same for a function of the harness, which has returned `is_done`. */
void insist(const Harness *harness, bool is_done);
void finish_output(void);
void *allocate(int64_t count, size_t size);

/* A tensor's elements, row-major, without loss: as doubles if floating, as integers if not. */
typedef union Element {
    double real;
    int64_t integer;
} Element;

Element *read_elements(const tn_context *context, const tn_tensor *tensor);

bool file_exists(const char *path);
/* Also true for a tensor of a dtype that Tenon lacks. */
bool has_entry(const tn_bundle *bundle, const char *name);
/* Lists the first few tensors' names, for a message. */
Label tensor_names(const tn_bundle *bundle);
/* Opens "FILE", or "FILE:NAME" for one tensor of it. A lone tensor is sure to be readable. */
tn_bundle *open_tensors(const char *reference);

/* Saves what `print` prints, through tn_save_bytes. */
void save_text(const char *path, void (*print)(FILE *file, const void *what), const void *what);
