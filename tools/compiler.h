/* Runs a compiler without a shell, and captures its output. */
#pragma once

#include "tools/support.h"

/* A file's raw bytes, followed by a NUL. The caller frees `chars`. */
typedef struct Contents {
    char *chars;
    size_t length;
} Contents;

/* Reads a regular file of text. Otherwise `chars` is NULL, and `*problem` says why. */
Contents read_contents(const char *path, const char **problem);

typedef struct Compilation {
    int start_error; /* the errno of a compiler that could not be started, or 0 */
    bool succeeded;
    Contents output, messages;
} Compilation;

/* $CC or cc, and $CUDACXX or nvcc. */
const char *c_compiler(void);
const char *cuda_compiler(void);

/* `command` ends with NULL. "-o FILE" is added to it. */
Compilation compile(const char *const *command);
/* Like compile, but first writes the source text to a file of this name, and adds that file to the
 * command. */
Compilation compile_text(const char *const *command, const char *name, const char *text);
void compilation_release(Compilation *compilation);
