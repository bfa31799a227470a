/* A run as JSON. docs/files.md gives the format, which later versions go on reading. */
#pragma once

#include "tools/harness/row.h"

/* False if memory runs out. */
bool write_run(FILE *file, const Run *run);

/* Leaves the derived fields to derive_fields. The caller frees the rows, also after a failure.
 * `name` says in messages where the text came from. */
bool parse_run(Run *run, Label *error, const char *name, const char *text, size_t length);
bool load_run(Run *run, Label *error, const char *path);
