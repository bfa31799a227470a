/* The sentences round a run's table. */
#pragma once

#include "tools/harness/row.h"

typedef void LinePrinter(FILE *file, const char *line);

/* The hardware and its ceilings, which go before the rows; and what goes after them. */
void print_preamble(FILE *file, LinePrinter *print, const Run *run);
void print_summary(FILE *file, LinePrinter *print, const Run *run);
