/* Writing a file so that it appears whole or not at all. */
#pragma once

#include "runtime/base.h"

#include <limits.h>
#include <tenon/tensor.h>

typedef struct OutputFile {
    int descriptor;
    char target[PATH_MAX];
    char draft[PATH_MAX]; /* the temporary file; empty if the target is written directly */
} OutputFile;

/* Returns the length of the directory part of `path`, including the last slash. */
int directory_length(const char *path);

tn_status output_open(OutputFile *output, const char *path);
tn_status output_write(OutputFile *output, const void *data, size_t bytes);
/* Writes a tensor's elements in row-major order. The tensor may be on any device. */
tn_status output_write_tensor(OutputFile *output, const tn_context *context,
                              const tn_tensor *tensor);
/* Puts the file in place if `status` is TN_OK, and discards it otherwise. */
tn_status output_close(OutputFile *output, tn_status status);
