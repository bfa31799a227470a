/* A run as JSON. docs/files.md gives the format, which later versions go on reading. */
#pragma once

#include "tools/bench/row.h"

void write_run(FILE *file, const void *run);

/* Leaves the derived fields to derive_fields. The caller frees the rows. */
Run load_run(const char *path);
