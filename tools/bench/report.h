/* The ways of showing a run, besides JSON. Each takes a Run, as save_text passes it. */
#pragma once

#include "tools/bench/row.h"

void write_table(FILE *file, const void *run);
void write_csv(FILE *file, const void *run);
/* One page, which loads nothing and runs nothing. */
void write_page(FILE *file, const void *run);
