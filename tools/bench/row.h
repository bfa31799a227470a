/* What is known of one timed call, and a run of them. */
#pragma once

#include "tools/support.h"

/* A number that is not known is NaN. */
typedef struct Row {
    Label subject, arguments, shape, layout, dtype, device, settings, cache;
    Label hardware, kernel, accumulator, math, fidelity, reference;
    double seconds, spread, samples;
    double bytes, flops;
    double copy_rate, peak_rate;
    double error;
    bool wrong;
    double share; /* of the ceiling */
    double baseline_seconds, baseline_spread, baseline_error;
} Row;

typedef enum FieldType { TEXT, POSITIVE_NUMBER, NUMBER, OPTIONAL_NUMBER, FLAG, DERIVED } FieldType;

/* A row's fields, as JSON and CSV name them. The derived ones are written and never read. */
typedef struct Field {
    const char *name;
    FieldType type;
    size_t offset;
} Field;

/* NULL past the last. */
const Field *field_at(int index);

static inline const void *field_of(const Row *row, const Field *field) {
    return (const char *)row + field->offset;
}

typedef struct Run {
    Label version, date;
    Row *rows;
    int count;
    bool has_baseline;
    int unmatched_in_baseline;
} Run;

/* Whether the roof over the row is the peak of arithmetic, and not the copy. */
bool is_compute_bound(const Row *row);
/* Whether no earlier row has its copy for a ceiling; or with `peak_too`, its copy and its peak. */
bool is_first_under(const Run *run, const Row *row, bool peak_too);

/* Fills in the derived fields. `baseline` may be NULL. */
void derive_fields(Run *run, const Run *baseline);
