#include "tools/bench/cells.h"

#include <math.h>
#include <string.h>

/* Runs differ by this much even where each is steady. */
static const double LEAST_CHANGE = 0.03;

const char *const column_names[COLUMN_COUNT] = {
    "call",   "shape", "dtype",   "device", "settings", "computes in", "time",
    "spread", "rate",  "ceiling", "error",  "speed-up", "old error",   "note"};

static bool reads(const Label *label, const char *text) {
    return strcmp(label->chars, text) == 0;
}

static void append_word(Label *text, const char *separator, const char *word) {
    if (*word) label_append(text, "%s%s", *text->chars ? separator : "", word);
}

static Label scaled(double x, const char *const *prefixes, const char *unit) {
    for (; x >= 999.5 && prefixes[1]; prefixes++)
        x /= 1000;
    Label text = {""};
    label_append(&text, "%.*f %s%s", x < 9.995 ? 2 : x < 99.95, x, *prefixes, unit);
    return text;
}

Label with_prefix(double rate, const char *unit) {
    return scaled(rate, (const char *[]){"", "k", "M", "G", "T", "P", NULL}, unit);
}

static Label error_text(double error) {
    Label text = {""};
    if (!isnan(error)) label_append(&text, error == 0 ? "%.0f" : "%.1e", error);
    return text;
}

static Label note_on(const Row *row) {
    Label note = {""};
    if (row->wrong) append_word(&note, ", ", "WRONG");
    if (isnan(row->error)) append_word(&note, ", ", "not checked");
    if (reads(&row->dtype, "tf32") && !reads(&row->math, "tf32"))
        append_word(&note, ", ", "TF32 not used");
    append_word(&note, ", ", row->fidelity.chars);
    const double speed_up = row->baseline_seconds / row->seconds;
    if (fabs(log(speed_up)) > log1p(fmax(row->spread + row->baseline_spread, LEAST_CHANGE)))
        append_word(&note, ", ", speed_up > 1 ? "faster" : "slower");
    return note;
}

Label cell_text(const Row *row, Column column) {
    Label text = {""};
    switch (column) {
    case CALL_COLUMN:
        text = row->subject;
        append_word(&text, " ", row->arguments.chars);
        break;
    case SHAPE_COLUMN:
        text = row->shape;
        if (!reads(&row->layout, "contiguous")) append_word(&text, " ", row->layout.chars);
        break;
    case DTYPE_COLUMN: return row->dtype;
    case DEVICE_COLUMN: return row->device;
    case SETTINGS_COLUMN: return row->settings;
    case ARITHMETIC_COLUMN:
        text = row->accumulator;
        if (!reads(&row->math, "ieee")) append_word(&text, " ", row->math.chars);
        break;
    case TIME_COLUMN:
        return scaled(row->seconds * 1e9, (const char *[]){"n", "u", "m", "", NULL}, "s");
    case SPREAD_COLUMN: label_append(&text, "%.0f%%", 100 * row->spread); break;
    case RATE_COLUMN:
        return is_compute_bound(row) ? with_prefix(row->flops / row->seconds, "FLOP/s")
                                     : with_prefix(row->bytes / row->seconds, "B/s");
    case SHARE_COLUMN: label_append(&text, "%.*f%%", row->share < 0.0995, 100 * row->share); break;
    case ERROR_COLUMN: return error_text(row->error);
    case SPEED_UP_COLUMN:
        if (!isnan(row->baseline_seconds))
            label_append(&text, "%.2fx", row->baseline_seconds / row->seconds);
        break;
    case OLD_ERROR_COLUMN: return error_text(row->baseline_error);
    case NOTE_COLUMN: return note_on(row);
    case COLUMN_COUNT: break;
    }
    return text;
}

int column_width(const Run *run, Column column) {
    const size_t name = strlen(column_names[column]);
    size_t width = 0;
    for (int r = 0; r < run->count; r++) {
        const size_t length = strlen(cell_text(&run->rows[r], column).chars);
        if (length > width) width = length;
    }
    return (int)(width > 0 && name > width ? name : width);
}

/* A GPU's peak goes by what it multiplies, and the CPU's by what it adds in. */
static const char *peak_format(const Row *row) {
    if (strncmp(row->device.chars, "cuda", strlen("cuda")) != 0)
        return reads(&row->accumulator, "float32") || reads(&row->accumulator, "float16")
                   ? "float32"
                   : "float64";
    return reads(&row->math, "tf32") ? "tf32" : row->dtype.chars;
}

void print_preamble(FILE *file, LinePrinter *print, const Run *run) {
    const Row *end = run->rows + run->count;
    Label line = {""};
    label_append(&line, "Tenon %s, %s, with %s caches", run->version.chars, run->date.chars,
                 run->rows->cache.chars);
    print(file, line.chars);
    for (const Row *row = run->rows; row < end; row++) {
        if (!is_first_under(run, row, false)) continue;
        line = row->hardware;
        label_append(&line, ": a copy reaches %s", with_prefix(row->copy_rate, "B/s").chars);
        const char *lead = "; products ";
        for (const Row *product = row; product < end; product++) {
            if (product->copy_rate != row->copy_rate || isnan(product->peak_rate) ||
                !is_first_under(run, product, true))
                continue;
            label_append(&line, "%s%s in %s", lead, with_prefix(product->peak_rate, "FLOP/s").chars,
                         peak_format(product));
            lead = ", ";
        }
        print(file, line.chars);
    }
}

void print_summary(FILE *file, LinePrinter *print, const Run *run) {
    int wrong = 0, matched = 0;
    double logarithms = 0;
    for (const Row *row = run->rows; row < run->rows + run->count; row++) {
        wrong += row->wrong;
        if (isnan(row->baseline_seconds)) continue;
        matched++;
        logarithms += log(row->baseline_seconds / row->seconds);
    }
    if (run->has_baseline) {
        Label line = {""};
        label_append(&line, "Rows with a match in the baseline: %d of %d", matched, run->count);
        if (matched > 0)
            label_append(&line, ", with a geometric mean speed-up of %.2fx",
                         exp(logarithms / matched));
        label_append(&line, ". Rows only in the baseline: %d.", run->unmatched_in_baseline);
        print(file, line.chars);
    }
    if (wrong > 0)
        print(file, "A WRONG result has lost more than half of its digits. tenon explain tells "
                    "rounding from a fault.");
}
