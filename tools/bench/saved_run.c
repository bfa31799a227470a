#include "tools/bench/saved_run.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT = 1, MOST_BYTES = 16 << 20, MOST_ROWS = 10000 };
/* No measurement lies beyond these, and no ratio of three within them overflows. */
static const double SMALLEST = 1e-30, LARGEST = 1e30;

/* A file's name need not be UTF-8. */
static json_t *text_json(Label text) {
    json_t *json = json_string(text.chars);
    if (json) return json;
    for (char *at = text.chars; *at; at++)
        if (*at & 0x80) *at = '?';
    return json_string(text.chars);
}

static json_t *field_json(const Row *row, const Field *field) {
    if (field->type == TEXT) return text_json(*(const Label *)field_of(row, field));
    if (field->type == FLAG) return json_boolean(*(const bool *)field_of(row, field));
    const double number = *(const double *)field_of(row, field);
    if (!isfinite(number)) return json_null();
    return number == floor(number) && number < 0x1p53 ? json_integer((json_int_t)number)
                                                      : json_real(number);
}

void write_run(FILE *file, const void *run) {
    const Run *own = run;
    json_t *rows = json_array();
    bool failed = false;
    for (int r = 0; r < own->count; r++) {
        json_t *row = json_object();
        const Field *field;
        for (int i = 0; (field = field_at(i)); i++)
            failed |= json_object_set_new(row, field->name, field_json(&own->rows[r], field)) != 0;
        failed |= json_array_append_new(rows, row) != 0;
    }
    json_t *root = json_pack("{si so so so}", "tenon_bench", FORMAT, "version",
                             text_json(own->version), "date", text_json(own->date), "rows", rows);
    if (failed || !root) die("out of memory");
    json_dumpf(root, file, JSON_INDENT(2) | JSON_REAL_PRECISION(9)); /* callers ask ferror */
    fputc('\n', file);
    json_decref(root);
}

static json_t *read_json(const char *path) {
    FILE *file = fopen(path, "rbe");
    if (!file) die("cannot read %s: %s", path, strerror(errno));
    char *text = allocate(MOST_BYTES + 1, 1);
    const size_t length = fread(text, 1, MOST_BYTES + 1, file);
    if (ferror(file)) die("cannot read %s: %s", path, strerror(errno));
    fclose(file);
    if (length > MOST_BYTES)
        die("%s is larger than a saved run may be, %d MiB", path, MOST_BYTES >> 20);
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    const size_t start =
        strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0 ? strlen(byte_order_mark) : 0;
    json_error_t error;
    json_t *root = json_loadb(text + start, length - start, JSON_REJECT_DUPLICATES, &error);
    free(text);
    if (!root) die("%s is not a saved run: at line %d, %s", path, error.line, error.text);
    return root;
}

/* Each of these returns what the value should have been, or NULL if it was that. */
static const char *read_text(Label *text, const json_t *json) {
    if (!json_is_string(json)) return "a string";
    if (json_string_length(json) >= sizeof text->chars) return "a shorter string";
    *text = printable(json_string_value(json));
    return NULL;
}

static const char *read_number(double *number, const json_t *json, FieldType type) {
    *number = json_is_number(json) ? json_number_value(json) : (double)NAN;
    if (type == OPTIONAL_NUMBER && (!json || json_is_null(json))) return NULL;
    if (type == POSITIVE_NUMBER)
        return *number >= SMALLEST && *number <= LARGEST ? NULL : "a number from 1e-30 to 1e30";
    return *number >= 0 && *number <= LARGEST ? NULL : "a number from 0 to 1e30";
}

static const char *read_field(Row *row, const Field *field, const json_t *json) {
    void *place = (char *)row + field->offset;
    switch (field->type) {
    case DERIVED: return NULL;
    case TEXT: return read_text(place, json);
    case FLAG:
        *(bool *)place = json_is_true(json);
        return json_is_boolean(json) ? NULL : "true or false";
    case POSITIVE_NUMBER:
    case NUMBER:
    case OPTIONAL_NUMBER: break;
    }
    return read_number(place, json, field->type);
}

Run load_run(const char *path) {
    json_t *root = read_json(path);
    const json_t *format = json_object_get(root, "tenon_bench"),
                 *rows = json_object_get(root, "rows");
    if (!json_is_integer(format))
        die("%s is not a saved run: it has no number 'tenon_bench'", path);
    if (json_integer_value(format) != FORMAT)
        die("%s is a run of format %" JSON_INTEGER_FORMAT ", and Tenon %s reads format %d", path,
            json_integer_value(format), tn_version(), FORMAT);
    if (json_array_size(rows) == 0 || json_array_size(rows) > MOST_ROWS)
        die("%s: 'rows' must be a list of 1 to %d rows", path, MOST_ROWS);
    Run run = {.count = (int)json_array_size(rows)};
    if (read_text(&run.version, json_object_get(root, "version")) ||
        read_text(&run.date, json_object_get(root, "date")))
        die("%s: 'version' and 'date' must be short strings", path);
    run.rows = allocate(run.count, sizeof *run.rows);
    for (int r = 0; r < run.count; r++) {
        const Field *field;
        for (int i = 0; (field = field_at(i)); i++) {
            const json_t *value = json_object_get(json_array_get(rows, (size_t)r), field->name);
            const char *wanted = read_field(&run.rows[r], field, value);
            if (wanted) die("%s: '%s' of row %d must be %s", path, field->name, r + 1, wanted);
        }
    }
    json_decref(root);
    return run;
}
