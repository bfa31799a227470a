/* The ways of showing a run, besides JSON. */
#pragma once

#include "tools/harness/row.h"

void write_table(FILE *file, const Run *run);
void write_csv(FILE *file, const Run *run);
/* One page, which loads nothing and runs nothing. */
void write_run_page(FILE *file, const Run *run);
