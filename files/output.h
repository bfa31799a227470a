/* Writing a file so that it appears whole or not at all. */
#pragma once

#include "runtime/base.h"

#include <limits.h>
#include <tenon/tensor.h>

typedef struct Output {
    int descriptor;
    char target[PATH_MAX];
    char draft[PATH_MAX]; /* empty where the target is a pipe or device, and is written directly */
} Output;

/* How much of `path` names its directory, with the last slash. */
int directory_length(const char *path);

tn_status output_open(Output *output, const char *path);
tn_status output_write(Output *output, const void *data, size_t bytes);
/* Row-major, from any device. */
tn_status output_write_tensor(Output *output, const tn_context *context, const tn_tensor *tensor);
/* Puts the file in place if `status` is TN_OK, and discards it otherwise. */
tn_status output_close(Output *output, tn_status status);
