/* What is known of one timed call, and a run of them. */
#pragma once

#include "tools/label.h"

#include <string.h>

/* Fixed work that is timed before each of a row's turns, to tell how fast the machine then was. */
typedef enum Gauge { MEMORY_GAUGE, ARITHMETIC_GAUGE, GAUGE_COUNT } Gauge;
enum { MEMORY_GAUGE_BYTES = 32 << 20 }; /* read and written */

/* Other programs stretch the time that passes far more than the processor time that is used. */
typedef enum Clock { WALL_CLOCK, CPU_CLOCK, CLOCK_COUNT } Clock;

/* In seconds. The low end is the quickest of the turns, or the lowest decile of a gauge's times. */
typedef struct Range {
    double low, median;
} Range;

/* What one clock showed for a row's turns, and for the gauges between them. */
typedef struct Readings {
    Range turns, gauges[GAUGE_COUNT];
} Readings;

/* The narrower formats that a model's call is tried in. */
typedef enum Narrowing { IN_TF32, IN_BFLOAT16, IN_FP8, NARROWING_COUNT } Narrowing;

extern const char *const narrowing_names[NARROWING_COUNT];

typedef struct Trial {
    double seconds, error;
} Trial;

enum { MOST_ROWS = 10000, MOST_PEERS = 6, MOST_NOTES = 12 };

/* A number that is not known is NaN. docs/files.md describes the fields. */
typedef struct Row {
    Label subject, arguments, shape, layout, dtype, device, settings, cache;
    Label hardware, kernel, accumulator, math, fidelity, reference, note;
    double seconds, spread, samples;
    double bytes, flops;
    double copy_rate, peak_rate;
    double error;
    bool wrong;
    Readings readings[CLOCK_COUNT];
    double heat; /* rows that took turns have the same number, and lie together */
    Label peer;  /* its name, if the others of its heat are measured against it */
    double calls;
    Trial trials[NARROWING_COUNT];

    /* The rest is derived. */
    double share;      /* of the ceiling */
    double time_share; /* of all the calls of a model */
    double peer_seconds[MOST_PEERS];
    double baseline_seconds, baseline_spread, baseline_error;
    double cpu_speed_up, machine_speed_up;
    Label change;
} Row;

/* Nothing is known of it. */
Row blank_row(void);

/* Runs of the first release lack the optional fields. The derived ones are written, never read. */
typedef enum FieldType {
    TEXT,
    OPTIONAL_TEXT,
    DERIVED_TEXT,
    POSITIVE_NUMBER,
    NUMBER,
    OPTIONAL_NUMBER,
    OPTIONAL_POSITIVE_NUMBER,
    DERIVED_NUMBER,
    BOOLEAN,
} FieldType;

/* A row's fields, as JSON, CSV and Python name them. */
typedef struct Field {
    const char *name;
    FieldType type;
    size_t offset;
} Field;

/* NULL past the last. */
const Field *field_at(int index);

static inline bool holds_text(const Field *field) {
    return field->type <= DERIVED_TEXT;
}

static inline const void *field_of(const Row *row, const Field *field) {
    return (const char *)row + field->offset;
}

typedef struct Run {
    Label version, date;
    Row *rows;
    int count;
    Label notes[MOST_NOTES];
    int note_count;

    /* The rest is derived. */
    const char *peers[MOST_PEERS]; /* NULL past the last */
    bool has_baseline;
    int unmatched_in_baseline;
} Run;

/* With this library's version and today's date, and no rows. */
Run new_run(void);
/* A note is kept once. */
void add_note(Run *run, const char *note);

static inline bool reads(const Label *label, const char *text) {
    return strcmp(label->chars, text) == 0;
}

/* Whether the roof over the row is the peak of arithmetic, and not the copy. */
bool is_compute_bound(const Row *row);
/* Whether no earlier row has its copy for a ceiling; or with `peak_too`, its copy and its peak. */
bool is_first_under(const Run *run, const Row *row, bool peak_too);

/* Fills in the derived fields. `baseline` may be NULL. */
void derive_fields(Run *run, const Run *baseline);
