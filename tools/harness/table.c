/* A run as text: in columns for people, and as CSV. */
#include "tools/harness/cells.h"
#include "tools/harness/report.h"
#include "tools/harness/summary.h"

#include <math.h>
#include <string.h>

static void print_line(FILE *file, const char *line) {
    fprintf(file, "%s\n", line);
}

/* The names, if `row` is NULL. Padding waits for what follows it, so no line ends in spaces. */
static void write_columns(FILE *file, const Run *run, const Row *row, const int *widths) {
    int padding = 0;
    for (Column column = 0; column < COLUMN_COUNT; column++) {
        if (widths[column] == 0) continue;
        const Label text = row ? cell_text(row, column) : column_name(run, column);
        const int spare = widths[column] - (int)strlen(text.chars);
        if (holds_numbers(column)) padding += spare;
        if (*text.chars) {
            fprintf(file, "%*s%s", padding, "", text.chars);
            padding = 0;
        }
        padding += 2 + (holds_numbers(column) ? 0 : spare);
    }
    fputc('\n', file);
}

void write_table(FILE *file, const Run *run) {
    int widths[COLUMN_COUNT];
    for (Column column = 0; column < COLUMN_COUNT; column++)
        widths[column] = column_width(run, column);
    print_preamble(file, print_line, run);
    fputc('\n', file);
    write_columns(file, run, NULL, widths);
    for (int r = 0; r < run->count; r++)
        write_columns(file, run, &run->rows[r], widths);
    print_summary(file, print_line, run);
}

static void write_csv_text(FILE *file, const char *text) {
    const bool is_quoted = strpbrk(text, ",\"");
    if (is_quoted) fputc('"', file);
    if (*text && strchr("=+-@", *text)) fputc('\'', file); /* or a spreadsheet would run it */
    for (; *text; text++) {
        if (*text == '"') fputc('"', file);
        fputc(*text, file);
    }
    if (is_quoted) fputc('"', file);
}

static void write_csv_field(FILE *file, const Row *row, const Field *field) {
    const void *value = field_of(row, field);
    if (holds_text(field))
        write_csv_text(file, ((const Label *)value)->chars);
    else if (field->type == BOOLEAN)
        fputs(*(const bool *)value ? "true" : "false", file);
    else if (!isnan(*(const double *)value))
        fprintf(file, "%.9g", *(const double *)value);
}

void write_csv(FILE *file, const Run *run) {
    for (int r = -1; r < run->count; r++) {
        const Field *field;
        for (int i = 0; (field = field_at(i)); i++) {
            if (i > 0) fputc(',', file);
            if (r < 0)
                fputs(field->name, file);
            else
                write_csv_field(file, &run->rows[r], field);
        }
        fputc('\n', file);
    }
}
