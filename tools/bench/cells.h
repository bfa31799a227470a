/* A run in words, for the table and the page alike. */
#pragma once

#include "tools/bench/row.h"

typedef enum Column {
    CALL_COLUMN,
    SHAPE_COLUMN,
    DTYPE_COLUMN,
    DEVICE_COLUMN,
    SETTINGS_COLUMN,
    ARITHMETIC_COLUMN,
    TIME_COLUMN,
    SPREAD_COLUMN,
    RATE_COLUMN,
    SHARE_COLUMN,
    ERROR_COLUMN,
    SPEED_UP_COLUMN,
    OLD_ERROR_COLUMN,
    NOTE_COLUMN,
    COLUMN_COUNT
} Column;

extern const char *const column_names[COLUMN_COUNT];

static inline bool holds_numbers(Column column) {
    return column >= TIME_COLUMN && column < NOTE_COLUMN;
}

Label cell_text(const Row *row, Column column);
/* Of the widest cell or the name; 0 if all cells are empty. */
int column_width(const Run *run, Column column);

/* "32.1 GB/s" */
Label with_prefix(double rate, const char *unit);

typedef void LinePrinter(FILE *file, const char *line);

/* The hardware and its ceilings, which go before the rows; and what goes after them. */
void print_preamble(FILE *file, LinePrinter *print, const Run *run);
void print_summary(FILE *file, LinePrinter *print, const Run *run);
