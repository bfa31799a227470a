#include "tools/harness/summary.h"

#include "tools/harness/baseline.h"
#include "tools/harness/cells.h"

#include <math.h>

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

/* Of the ratios that are known. */
typedef struct Ratios {
    int count;
    double logarithms, lowest;
    const Row *row_of_lowest;
} Ratios;

static void add_ratio(Ratios *ratios, const Row *row, double ratio) {
    if (!(ratio > 0)) return;
    if (ratios->count++ == 0 || ratio < ratios->lowest) {
        ratios->lowest = ratio;
        ratios->row_of_lowest = row;
    }
    ratios->logarithms += log(ratio);
}

static double geometric_mean(const Ratios *ratios) {
    return exp(ratios->logarithms / ratios->count);
}

static bool is_first_on_its_device(const Run *run, const Row *row) {
    for (const Row *earlier = run->rows; earlier < row; earlier++)
        if (!*earlier->peer.chars && reads(&earlier->device, row->device.chars)) return false;
    return true;
}

/* Of the rows on the device of `first`, where those span several heats. */
static void print_against_peers(FILE *file, LinePrinter *print, const Run *run, const Row *first) {
    Ratios against[MOST_PEERS] = {{0}}, shares = {0};
    bool has_several_heats = false;
    for (const Row *row = first; row < run->rows + run->count; row++) {
        if (*row->peer.chars || !reads(&row->device, first->device.chars)) continue;
        has_several_heats |= row->heat != first->heat;
        add_ratio(&shares, row, row->share);
        for (int i = 0; i < MOST_PEERS; i++)
            add_ratio(&against[i], row, row->peer_seconds[i] / row->seconds);
    }
    for (int i = 0; has_several_heats && i < MOST_PEERS; i++) {
        if (against[i].count < 2) continue;
        const Row *worst = against[i].row_of_lowest;
        Label line = {""};
        label_append(&line, "%s vs %s, in %d rows: geometric mean %.2fx; lowest %.2fx, %s",
                     first->device.chars, run->peers[i], against[i].count,
                     geometric_mean(&against[i]), against[i].lowest,
                     cell_text(worst, CALL_COLUMN).chars);
        if (*worst->shape.chars) label_append(&line, " %s", worst->shape.chars);
        print(file, line.chars);
    }
    if (!has_several_heats || shares.count < 2) return;
    Label line = {""};
    label_append(&line, "%s vs the ceiling, in %d rows: geometric mean %.0f%%", first->device.chars,
                 shares.count, 100 * geometric_mean(&shares));
    print(file, line.chars);
}

/* The calls that were not timed in the format count at their own time. */
static void print_trial(FILE *file, LinePrinter *print, const Run *run, Narrowing format) {
    double before = 0, after = 0;
    int timed = 0;
    for (const Row *row = run->rows; row < run->rows + run->count; row++) {
        if (isnan(row->calls)) continue;
        const double seconds = row->trials[format].seconds;
        timed += !isnan(seconds);
        before += row->calls * row->seconds;
        after += row->calls * (isnan(seconds) ? row->seconds : seconds);
    }
    if (timed == 0) return;
    Label line = {""};
    label_append(&line, "With %s in the %d row%s timed so, the totals add up to %s for %s: %.2fx.",
                 narrowing_names[format], timed, timed == 1 ? "" : "s", duration_text(after).chars,
                 duration_text(before).chars, before / after);
    print(file, line.chars);
}

static void print_baseline(FILE *file, LinePrinter *print, const Run *run) {
    Ratios calls = {0}, machine = {0};
    int incomparable = 0;
    for (const Row *row = run->rows; row < run->rows + run->count; row++) {
        add_ratio(&calls, row, row->baseline_seconds / row->seconds);
        add_ratio(&machine, row, row->machine_speed_up);
        incomparable += reads(&row->change, INCOMPARABLE);
    }
    Label line = {""};
    label_append(&line, "Rows with a match in the baseline: %d of %d", calls.count, run->count);
    if (calls.count > 0)
        label_append(&line, ", with a geometric mean speed-up of %.2fx", geometric_mean(&calls));
    if (machine.count > 0)
        label_append(&line, "; the machine's own is %.2fx", geometric_mean(&machine));
    label_append(&line, ". Rows only in the baseline: %d.", run->unmatched_in_baseline);
    print(file, line.chars);
    if (incomparable == 0) return;
    line = (Label){""};
    label_append(&line,
                 "In %d of them the runs cannot be compared: the machine was busy or its speed "
                 "moved, or the "
                 "times were unsteady. Repeat both on a quieter machine, or with a longer --time.",
                 incomparable);
    print(file, line.chars);
}

void print_summary(FILE *file, LinePrinter *print, const Run *run) {
    bool any_wrong = false, any_imitation = false;
    for (const Row *row = run->rows; row < run->rows + run->count; row++) {
        any_wrong |= row->wrong;
        any_imitation |= is_imitation(row);
        if (run->peers[0] && !*row->peer.chars && is_first_on_its_device(run, row))
            print_against_peers(file, print, run, row);
    }
    for (Narrowing format = 0; format < NARROWING_COUNT; format++)
        print_trial(file, print, run, format);
    for (int i = 0; i < run->note_count; i++)
        print(file, run->notes[i].chars);
    if (any_imitation)
        print(file, "An imitation gives PyTorch's bits, and says nothing of PyTorch's speed. "
                    "--device torch:cpu or torch:cuda times PyTorch itself.");
    if (run->has_baseline) print_baseline(file, print, run);
    if (any_wrong)
        print(file, "A WRONG result has lost more than half of its digits. tenon explain tells "
                    "rounding from a fault.");
}
