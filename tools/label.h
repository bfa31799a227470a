/* Short strings that are passed by value. */
#pragma once

#include <stdio.h>
#include <tenon/tenon.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

typedef struct Label {
    char chars[384];
} Label;

void label_append(Label *label, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* "[2, 3]" */
Label list_label(tn_ints list);
/* "float32[2, 3]" */
Label tensor_label(const tn_tensor *tensor);
/* These replace terminal control characters, either in place or in a copy of a name from a file. */
void mask_controls(char *text);
Label printable(const char *name);
/* Writes `text` with HTML's special characters escaped. */
void write_escaped(FILE *file, const char *text);

bool is_floating(tn_dtype dtype);
