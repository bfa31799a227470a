/* Runs a compiler, with no shell between, and keeps what it wrote. */
#pragma once

#include "tools/support.h"

/* A file's bytes, which may be any, with a terminator after them. The caller frees `chars`. */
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
/* The same for source text, which is added to the command as a file of this name. */
Compilation compile_text(const char *const *command, const char *name, const char *text);
void compilation_release(Compilation *compilation);
