/* A run's rows in words, for the table and the page alike. */
#pragma once

#include "tools/harness/row.h"

typedef enum Column {
    CALL_COLUMN,
    SHAPE_COLUMN,
    DTYPE_COLUMN,
    DEVICE_COLUMN,
    SETTINGS_COLUMN,
    ARITHMETIC_COLUMN,
    TIME_COLUMN,
    SPREAD_COLUMN,
    CALLS_COLUMN,
    TOTAL_COLUMN,
    RATE_COLUMN,
    SHARE_COLUMN,
    ERROR_COLUMN,
    FIRST_PEER_COLUMN,
    FIRST_TRIAL_COLUMN = FIRST_PEER_COLUMN + MOST_PEERS,
    SPEED_UP_COLUMN = FIRST_TRIAL_COLUMN + NARROWING_COUNT,
    CPU_SPEED_UP_COLUMN,
    MACHINE_COLUMN,
    OLD_ERROR_COLUMN,
    NOTE_COLUMN,
    COLUMN_COUNT
} Column;

static inline bool holds_numbers(Column column) {
    return column >= TIME_COLUMN && column < NOTE_COLUMN;
}

Label column_name(const Run *run, Column column);
Label cell_text(const Row *row, Column column);
/* Of the widest cell or the name; 0 if all cells are empty. */
int column_width(const Run *run, Column column);

/* "32.1 GB/s" */
Label with_prefix(double rate, const char *unit);
/* "1.25 ms" */
Label duration_text(double seconds);
/* The format that the row's peak of arithmetic was measured in. */
const char *peak_format(const Row *row);
/* Whether the row times Tenon's imitation of PyTorch, on its own device or a simulated one. */
bool is_imitation(const Row *row);
