/* Runs the tenon command through a shell, as its users run it. */
#pragma once

#include <stdbool.h>

/* Runs `script`, which must exit with `status`, and returns all that it printed. */
const char *shell(int status, const char *script);
/* The same, and `words` must be among that. */
void says(int status, const char *script, const char *words);

bool has_nvcc(void);
