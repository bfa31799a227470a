#include "tools/harness/saved_run.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT = 1, MOST_BYTES = 32 << 20 };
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
    if (holds_text(field)) return text_json(*(const Label *)field_of(row, field));
    if (field->type == BOOLEAN) return json_boolean(*(const bool *)field_of(row, field));
    const double number = *(const double *)field_of(row, field);
    if (!isfinite(number)) return json_null();
    return number == floor(number) && number < 0x1p53 ? json_integer((json_int_t)number)
                                                      : json_real(number);
}

bool write_run(FILE *file, const Run *run) {
    json_t *rows = json_array(), *notes = json_array();
    bool failed = false;
    for (int r = 0; r < run->count; r++) {
        json_t *row = json_object();
        const Field *field;
        for (int i = 0; (field = field_at(i)); i++)
            failed |= json_object_set_new(row, field->name, field_json(&run->rows[r], field)) != 0;
        failed |= json_array_append_new(rows, row) != 0;
    }
    for (int i = 0; i < run->note_count; i++)
        failed |= json_array_append_new(notes, text_json(run->notes[i])) != 0;
    json_t *root =
        json_pack("{si so so so so}", "tenon_bench", FORMAT, "version", text_json(run->version),
                  "date", text_json(run->date), "notes", notes, "rows", rows);
    failed |= !root;
    if (!failed) {
        json_dumpf(root, file, JSON_INDENT(2) | JSON_REAL_PRECISION(9)); /* callers ask ferror */
        fputc('\n', file);
    }
    json_decref(root);
    return !failed;
}

__attribute__((format(printf, 2, 3))) static bool refuse(Label *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->chars, sizeof error->chars, format, arguments);
    va_end(arguments);
    return false;
}

/* Each of these returns what the value should have been, or NULL if it was that. */
static const char *read_text(Label *text, const json_t *json) {
    if (!json_is_string(json)) return "a string";
    if (json_string_length(json) >= sizeof text->chars) return "a shorter string";
    *text = printable(json_string_value(json));
    return NULL;
}

static const char *read_number(double *number, const json_t *json, bool is_positive) {
    *number = json_is_number(json) ? json_number_value(json) : (double)NAN;
    if (is_positive)
        return *number >= SMALLEST && *number <= LARGEST ? NULL : "a number from 1e-30 to 1e30";
    return *number >= 0 && *number <= LARGEST ? NULL : "a number from 0 to 1e30";
}

static const char *read_field(Row *row, const Field *field, const json_t *json) {
    void *place = (char *)row + field->offset;
    const bool is_absent = !json || json_is_null(json);
    switch (field->type) {
    case TEXT: return read_text(place, json);
    case OPTIONAL_TEXT: return is_absent ? NULL : read_text(place, json);
    case NUMBER: return read_number(place, json, false);
    case POSITIVE_NUMBER: return read_number(place, json, true);
    case OPTIONAL_NUMBER: return is_absent ? NULL : read_number(place, json, false);
    case OPTIONAL_POSITIVE_NUMBER: return is_absent ? NULL : read_number(place, json, true);
    case BOOLEAN:
        *(bool *)place = json_is_true(json);
        return json_is_boolean(json) ? NULL : "true or false";
    case DERIVED_TEXT:
    case DERIVED_NUMBER: break;
    }
    return NULL;
}

static bool read_rows(Run *run, Label *error, const char *name, const json_t *rows) {
    if (json_array_size(rows) == 0 || json_array_size(rows) > MOST_ROWS)
        return refuse(error, "%s: 'rows' must be a list of 1 to %d rows", name, MOST_ROWS);
    run->count = (int)json_array_size(rows);
    run->rows = calloc((size_t)run->count, sizeof *run->rows);
    if (!run->rows) return refuse(error, "out of memory");
    for (int r = 0; r < run->count; r++) {
        run->rows[r] = blank_row();
        const Field *field;
        for (int i = 0; (field = field_at(i)); i++) {
            const json_t *value = json_object_get(json_array_get(rows, (size_t)r), field->name);
            const char *wanted = read_field(&run->rows[r], field, value);
            if (wanted)
                return refuse(error, "%s: '%s' of row %d must be %s", name, field->name, r + 1,
                              wanted);
        }
    }
    return true;
}

static bool read_notes(Run *run, const json_t *notes) {
    if (notes && (!json_is_array(notes) || json_array_size(notes) > MOST_NOTES)) return false;
    run->note_count = (int)json_array_size(notes);
    for (int i = 0; i < run->note_count; i++)
        if (read_text(&run->notes[i], json_array_get(notes, (size_t)i))) return false;
    return true;
}

static bool read_run(Run *run, Label *error, const char *name, const json_t *root) {
    const json_t *format = json_object_get(root, "tenon_bench");
    if (!json_is_integer(format))
        return refuse(error, "%s is not a saved run: it has no number 'tenon_bench'", name);
    if (json_integer_value(format) != FORMAT)
        return refuse(
            error, "%s is a run of format %" JSON_INTEGER_FORMAT ", and Tenon %s reads format %d",
            name, json_integer_value(format), tn_version(), FORMAT);
    if (!read_rows(run, error, name, json_object_get(root, "rows"))) return false;
    if (read_text(&run->version, json_object_get(root, "version")) ||
        read_text(&run->date, json_object_get(root, "date")))
        return refuse(error, "%s: 'version' and 'date' must be short strings", name);
    return read_notes(run, json_object_get(root, "notes")) ||
           refuse(error, "%s: 'notes' must be a list of up to %d short strings", name, MOST_NOTES);
}

bool parse_run(Run *run, Label *error, const char *name, const char *text, size_t length) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    const size_t mark = strlen(byte_order_mark);
    const size_t start = length >= mark && memcmp(text, byte_order_mark, mark) == 0 ? mark : 0;
    *run = (Run){0};
    json_error_t syntax;
    json_t *root = json_loadb(text + start, length - start, JSON_REJECT_DUPLICATES, &syntax);
    if (!root)
        return refuse(error, "%s is not a saved run: at line %d, %s", name, syntax.line,
                      syntax.text);
    const bool fine = read_run(run, error, name, root);
    json_decref(root);
    return fine;
}

bool load_run(Run *run, Label *error, const char *path) {
    *run = (Run){0};
    FILE *file = fopen(path, "rbe");
    char *text = file ? malloc(MOST_BYTES + 1) : NULL;
    const size_t length = text ? fread(text, 1, MOST_BYTES + 1, file) : 0;
    bool fine = false;
    if (!text || ferror(file))
        refuse(error, "cannot read %s: %s", path, strerror(errno));
    else if (length > MOST_BYTES)
        refuse(error, "%s is larger than a saved run may be, %d MiB", path, MOST_BYTES >> 20);
    else
        fine = parse_run(run, error, path, text, length);
    free(text);
    if (file) fclose(file);
    return fine;
}
