/* A run as text: in columns for people, and as CSV. */
#include "tools/bench/cells.h"
#include "tools/bench/report.h"

#include <math.h>
#include <string.h>

static void print_line(FILE *file, const char *line) {
    fprintf(file, "%s\n", line);
}

/* The names, if `row` is NULL. Padding waits for what follows it, so no line ends in spaces. */
static void write_columns(FILE *file, const Row *row, const int *widths) {
    int padding = 0;
    for (Column column = 0; column < COLUMN_COUNT; column++) {
        if (widths[column] == 0) continue;
        const Label text = row ? cell_text(row, column) : printable(column_names[column]);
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

void write_table(FILE *file, const void *run) {
    const Run *own = run;
    int widths[COLUMN_COUNT];
    for (Column column = 0; column < COLUMN_COUNT; column++)
        widths[column] = column_width(own, column);
    print_preamble(file, print_line, own);
    fputc('\n', file);
    write_columns(file, NULL, widths);
    for (int r = 0; r < own->count; r++)
        write_columns(file, &own->rows[r], widths);
    print_summary(file, print_line, own);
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
    if (field->type == TEXT)
        write_csv_text(file, ((const Label *)value)->chars);
    else if (field->type == FLAG)
        fputs(*(const bool *)value ? "true" : "false", file);
    else if (!isnan(*(const double *)value))
        fprintf(file, "%.9g", *(const double *)value);
}

void write_csv(FILE *file, const void *run) {
    const Run *own = run;
    for (int r = -1; r < own->count; r++) {
        const Field *field;
        for (int i = 0; (field = field_at(i)); i++) {
            if (i > 0) fputc(',', file);
            if (r < 0)
                fputs(field->name, file);
            else
                write_csv_field(file, &own->rows[r], field);
        }
        fputc('\n', file);
    }
}
