#include "tools/harness/cells.h"

#include "tools/harness/baseline.h"

#include <math.h>

static const char *const fixed_names[COLUMN_COUNT] = {"call",        "shape",
                                                      "dtype",       "device",
                                                      "settings",    "computes in",
                                                      "time",        "spread",
                                                      "calls",       "total",
                                                      "rate",        "ceiling",
                                                      "error",       [SPEED_UP_COLUMN] = "speed-up",
                                                      "in CPU time", "machine",
                                                      "old error",   "note"};

static bool is_peer_column(Column column) {
    return column >= FIRST_PEER_COLUMN && column < FIRST_TRIAL_COLUMN;
}

static bool is_trial_column(Column column) {
    return column >= FIRST_TRIAL_COLUMN && column < SPEED_UP_COLUMN;
}

Label column_name(const Run *run, Column column) {
    Label name = {""};
    if (is_trial_column(column))
        label_append(&name, "in %s", narrowing_names[column - FIRST_TRIAL_COLUMN]);
    else if (!is_peer_column(column))
        label_append(&name, "%s", fixed_names[column]);
    else if (run->peers[column - FIRST_PEER_COLUMN])
        label_append(&name, "vs %s", run->peers[column - FIRST_PEER_COLUMN]);
    return name;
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

Label duration_text(double seconds) {
    return scaled(seconds * 1e9, (const char *[]){"n", "u", "m", "", NULL}, "s");
}

/* These three are empty for NaN. */
static Label error_text(double error) {
    Label text = {""};
    if (!isnan(error)) label_append(&text, error == 0 ? "%.0f" : "%.1e", error);
    return text;
}

static Label ratio_text(double ratio) {
    Label text = {""};
    if (!isnan(ratio)) label_append(&text, ratio < 0.0095 ? "%.1gx" : "%.2fx", ratio);
    return text;
}

static Label percentage(double share) {
    Label text = {""};
    if (!isnan(share)) label_append(&text, "%.*f%%", share < 0.0995, 100 * share);
    return text;
}

/* A GPU's peak goes by what it multiplies, and the CPU's by what it adds in. */
const char *peak_format(const Row *row) {
    const bool on_gpu = strncmp(row->device.chars, "sim:", strlen("sim:")) != 0 &&
                        strstr(row->device.chars, "cuda");
    if (on_gpu) return reads(&row->math, "tf32") ? "tf32" : row->dtype.chars;
    const Label *sums = *row->accumulator.chars ? &row->accumulator : &row->dtype;
    return strstr(sums->chars, "float") && !reads(sums, "float64") && !reads(sums, "float80")
               ? "float32"
               : "float64";
}

bool is_imitation(const Row *row) {
    if (strncmp(row->device.chars, "sim:", strlen("sim:")) == 0)
        return !strstr(row->settings.chars, "profile=portable") &&
               !strstr(row->settings.chars, "profile=invariant");
    return strstr(row->settings.chars, "profile=torch");
}

static Label note_on(const Row *row) {
    Label note = {""};
    if (row->wrong) append_word(&note, ", ", "WRONG");
    if (isnan(row->error) && *row->reference.chars) append_word(&note, ", ", "not checked");
    if (reads(&row->dtype, "tf32") && !reads(&row->math, "tf32"))
        append_word(&note, ", ", "TF32 not used");
    if (is_imitation(row)) append_word(&note, ", ", "Tenon's imitation of PyTorch");
    append_word(&note, ", ", row->fidelity.chars);
    append_word(&note, ", ", row->note.chars);
    if (!reads(&row->change, UNCHANGED)) append_word(&note, ", ", row->change.chars);
    return note;
}

static Label trial_text(const Row *row, Trial trial) {
    Label text = ratio_text(row->seconds / trial.seconds);
    append_word(&text, " ", error_text(trial.error).chars);
    return text;
}

static Label rate_text(const Row *row) {
    if (is_compute_bound(row)) return with_prefix(row->flops / row->seconds, "FLOP/s");
    return row->bytes > 0 ? with_prefix(row->bytes / row->seconds, "B/s") : (Label){""};
}

Label cell_text(const Row *row, Column column) {
    if (is_peer_column(column))
        return ratio_text(row->peer_seconds[column - FIRST_PEER_COLUMN] / row->seconds);
    if (is_trial_column(column)) return trial_text(row, row->trials[column - FIRST_TRIAL_COLUMN]);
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
    case TIME_COLUMN: return duration_text(row->seconds);
    case SPREAD_COLUMN: label_append(&text, "%.0f%%", 100 * row->spread); break;
    case CALLS_COLUMN:
        if (!isnan(row->calls)) label_append(&text, "%.0f", row->calls);
        break;
    case TOTAL_COLUMN:
        if (!isnan(row->calls))
            label_append(&text, "%s %4s", duration_text(row->calls * row->seconds).chars,
                         percentage(row->time_share).chars);
        break;
    case RATE_COLUMN: return rate_text(row);
    case SHARE_COLUMN: return row->share > 0 ? percentage(row->share) : text;
    case ERROR_COLUMN: return error_text(row->error);
    case SPEED_UP_COLUMN: return ratio_text(row->baseline_seconds / row->seconds);
    case CPU_SPEED_UP_COLUMN: return ratio_text(row->cpu_speed_up);
    case MACHINE_COLUMN: return ratio_text(row->machine_speed_up);
    case OLD_ERROR_COLUMN: return error_text(row->baseline_error);
    case NOTE_COLUMN: return note_on(row);
    case FIRST_PEER_COLUMN:
    case FIRST_TRIAL_COLUMN:
    case COLUMN_COUNT: break;
    }
    return text;
}

int column_width(const Run *run, Column column) {
    const size_t name = strlen(column_name(run, column).chars);
    size_t width = 0;
    for (int r = 0; r < run->count; r++) {
        const size_t length = strlen(cell_text(&run->rows[r], column).chars);
        if (length > width) width = length;
    }
    return (int)(width > 0 && name > width ? name : width);
}
