/* What the libFuzzer targets share. scripts/fuzz runs them. */
#pragma once

#include <tenon/tenon.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Ends the run as a finding unless `holds`. */
void expect(bool holds, const char *what);

/* The input as a string, which lasts until the next call. */
char *as_text(const uint8_t *data, size_t size);

/* The path of a file in memory that holds these bytes until the next call. */
const char *file_holding(const void *data, size_t size);

/* A failure must leave a message, and one that is safe to print. */
void check_message(tn_status status);

/* Loads the file, and reads every element of it if that succeeds. */
void load_and_read(const char *path);
