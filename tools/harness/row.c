#include "tools/harness/row.h"

#include "tools/harness/baseline.h"

#include <math.h>
#include <time.h>

#define NAMED_FIELD(name, member, type)                                                            \
    { name, type, offsetof(Row, member) }
#define FIELD(member, type) NAMED_FIELD(#member, member, type)
#define RANGE_END(name, range, end)                                                                \
    { name "_" #end, OPTIONAL_POSITIVE_NUMBER, offsetof(Row, range) + offsetof(Range, end) }
#define RANGE(name, range) RANGE_END(name, range, low), RANGE_END(name, range, median)

/* New fields go at the end, where they move no column of the CSV. */
static const Field fields[] = {
    FIELD(subject, TEXT),
    FIELD(arguments, TEXT),
    FIELD(shape, TEXT),
    FIELD(layout, TEXT),
    FIELD(dtype, TEXT),
    FIELD(device, TEXT),
    FIELD(settings, TEXT),
    FIELD(cache, TEXT),
    FIELD(hardware, TEXT),
    FIELD(kernel, TEXT),
    FIELD(accumulator, TEXT),
    FIELD(math, TEXT),
    FIELD(fidelity, TEXT),
    FIELD(seconds, POSITIVE_NUMBER),
    FIELD(spread, NUMBER),
    FIELD(samples, POSITIVE_NUMBER),
    FIELD(bytes, NUMBER),
    FIELD(flops, NUMBER),
    FIELD(copy_rate, POSITIVE_NUMBER),
    FIELD(peak_rate, OPTIONAL_NUMBER),
    FIELD(share, DERIVED_NUMBER),
    FIELD(reference, TEXT),
    FIELD(error, OPTIONAL_NUMBER),
    FIELD(wrong, BOOLEAN),
    FIELD(baseline_seconds, DERIVED_NUMBER),
    FIELD(baseline_spread, DERIVED_NUMBER),
    FIELD(baseline_error, DERIVED_NUMBER),
    FIELD(cpu_speed_up, DERIVED_NUMBER),
    FIELD(machine_speed_up, DERIVED_NUMBER),
    FIELD(change, DERIVED_TEXT),
    RANGE("turn", readings[WALL_CLOCK].turns),
    RANGE("memory_gauge", readings[WALL_CLOCK].gauges[MEMORY_GAUGE]),
    RANGE("arithmetic_gauge", readings[WALL_CLOCK].gauges[ARITHMETIC_GAUGE]),
    RANGE("cpu_turn", readings[CPU_CLOCK].turns),
    RANGE("cpu_memory_gauge", readings[CPU_CLOCK].gauges[MEMORY_GAUGE]),
    RANGE("cpu_arithmetic_gauge", readings[CPU_CLOCK].gauges[ARITHMETIC_GAUGE]),
    FIELD(heat, OPTIONAL_NUMBER),
    FIELD(peer, OPTIONAL_TEXT),
    FIELD(note, OPTIONAL_TEXT),
    FIELD(calls, OPTIONAL_POSITIVE_NUMBER),
    NAMED_FIELD("tf32_seconds", trials[IN_TF32].seconds, OPTIONAL_POSITIVE_NUMBER),
    NAMED_FIELD("tf32_error", trials[IN_TF32].error, OPTIONAL_NUMBER),
    NAMED_FIELD("bfloat16_seconds", trials[IN_BFLOAT16].seconds, OPTIONAL_POSITIVE_NUMBER),
    NAMED_FIELD("bfloat16_error", trials[IN_BFLOAT16].error, OPTIONAL_NUMBER),
    NAMED_FIELD("fp8_seconds", trials[IN_FP8].seconds, OPTIONAL_POSITIVE_NUMBER),
    NAMED_FIELD("fp8_error", trials[IN_FP8].error, OPTIONAL_NUMBER),
};

const char *const narrowing_names[NARROWING_COUNT] = {"tf32", "bfloat16", "fp8"};

const Field *field_at(int index) {
    return index < COUNT_OF(fields) ? &fields[index] : NULL;
}

Row blank_row(void) {
    Row row = {0};
    for (const Field *field = fields; field < fields + COUNT_OF(fields); field++)
        if (!holds_text(field) && field->type != BOOLEAN)
            *(double *)((char *)&row + field->offset) = (double)NAN;
    return row;
}

Run new_run(void) {
    Run run = {.version = printable(tn_version())};
    struct tm now;
    strftime(run.date.chars, sizeof run.date.chars, "%Y-%m-%dT%H:%M:%SZ",
             gmtime_r(&(time_t){time(NULL)}, &now));
    return run;
}

void add_note(Run *run, const char *note) {
    const Label text = printable(note);
    for (int i = 0; i < run->note_count; i++)
        if (reads(&run->notes[i], text.chars)) return;
    if (run->note_count < MOST_NOTES) run->notes[run->note_count++] = text;
}

/* Where a row has no peak, its rate is of whichever kind of work was counted. */
bool is_compute_bound(const Row *row) {
    if (!(row->peak_rate > 0)) return row->bytes == 0 && row->flops > 0;
    return row->flops / row->peak_rate > row->bytes / row->copy_rate;
}

/* A ceiling is measured once, so rows that share it have the very same number. */
bool is_first_under(const Run *run, const Row *row, bool peak_too) {
    for (const Row *earlier = run->rows; earlier < row; earlier++)
        if (earlier->copy_rate == row->copy_rate &&
            (!peak_too || earlier->peak_rate == row->peak_rate))
            return false;
    return true;
}

static double share_of_ceiling(const Row *row) {
    if (!is_compute_bound(row)) return row->bytes / row->seconds / row->copy_rate;
    return row->peak_rate > 0 ? row->flops / row->seconds / row->peak_rate : (double)NAN;
}

/* Gives a peer's time to the rows of its heat. Devices can differ in their default shapes. */
static void share_time_of_peer(Run *run, const Row *peer) {
    int column = 0;
    while (column < MOST_PEERS && run->peers[column] && !reads(&peer->peer, run->peers[column]))
        column++;
    if (column == MOST_PEERS) return;
    run->peers[column] = peer->peer.chars;
    Row *row = run->rows + (peer - run->rows);
    while (row > run->rows && row[-1].heat == peer->heat)
        row--;
    for (; row < run->rows + run->count && row->heat == peer->heat; row++)
        if (!*row->peer.chars && reads(&row->shape, peer->shape.chars))
            row->peer_seconds[column] = peer->seconds;
}

void derive_fields(Run *run, const Run *baseline) {
    Row *const end = run->rows + run->count;
    double total = 0;
    for (const Row *row = run->rows; row < end; row++)
        if (!isnan(row->calls)) total += row->calls * row->seconds;
    for (Row *row = run->rows; row < end; row++) {
        row->share = share_of_ceiling(row);
        row->time_share = row->calls * row->seconds / total;
        for (int column = 0; column < MOST_PEERS; column++)
            row->peer_seconds[column] = (double)NAN;
    }
    for (const Row *row = run->rows; row < end; row++)
        if (*row->peer.chars) share_time_of_peer(run, row);
    if (baseline) compare_with_baseline(run, baseline);
}
