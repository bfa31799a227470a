/* What the commands share. Unlike the library, they end the process when something fails. */
#pragma once

#include <tenon/tenon.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum { EXIT_DIFFERENT = 1, EXIT_TROUBLE = 2 };

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
void check(tn_status status);
void *allocate(int64_t count, size_t size);

typedef struct Label {
    char chars[256];
} Label;

void label_append(Label *label, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* "[2, 3]" */
Label list_label(tn_ints list);
/* "float32[2, 3]" */
Label tensor_label(const tn_tensor *tensor);
/* A name from a file, with what could steer a terminal replaced. */
Label printable(const char *name);

bool is_floating(tn_dtype dtype);

/* A tensor's elements, row-major, without loss: as doubles if floating, as integers if not. */
typedef union Element {
    double real;
    int64_t integer;
} Element;

Element *read_elements(const tn_context *context, const tn_tensor *tensor);

/* Opens "FILE", or "FILE:NAME" for one tensor of it. */
tn_bundle *open_tensors(const char *reference);
