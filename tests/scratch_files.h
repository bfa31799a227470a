/* Each test's own working directory, made on demand and removed when the test ends. */
#pragma once

#include <stddef.h>

void enter_scratch_directory(void);
void remove_scratch_files(void);

int count_scratch_files(void);
void write_file(const char *path, const void *bytes, size_t length);
/* With a terminator after it. */
char *read_file(const char *path, size_t *length);

void write_safetensors(const char *path, const char *header, const void *data, size_t length);
void write_npy(const char *path, int version, const char *header, const void *data, size_t length);
