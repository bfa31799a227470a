#include "tools/harness/baseline.h"

#include <math.h>

/* Processes differ by this much even on a steady machine, with where their memory happens to lie.
 */
static const double LEAST_CHANGE = 1.1;
/* On a busy machine, a call differs by this much with the cores that its threads happen to get. */
static const double LEAST_CHANGE_IF_BUSY = 1.4;
/* Threads that share their cores with another program take twice their processor time, or more. */
static const double MOST_WAITING = 1.5;

static bool same(const Label *a, const Label *b) {
    return reads(a, b->chars);
}

static bool same_call(const Row *a, const Row *b) {
    return same(&a->subject, &b->subject) && same(&a->shape, &b->shape) &&
           same(&a->arguments, &b->arguments) && same(&a->layout, &b->layout) &&
           same(&a->dtype, &b->dtype) && same(&a->cache, &b->cache);
}

/* The same call on the same device with the same settings; or else the only row of that call, so
 * that devices and settings can be compared too. */
static const Row *find_match(const Row *row, const Run *baseline) {
    const Row *found = NULL;
    int count = 0;
    for (const Row *old = baseline->rows; old < baseline->rows + baseline->count; old++) {
        if (!same_call(row, old)) continue;
        if (same(&row->device, &old->device) && same(&row->settings, &old->settings)) return old;
        found = old;
        count++;
    }
    return count == 1 ? found : NULL;
}

static bool is_known(Range range) {
    return !isnan(range.low) && !isnan(range.median);
}

/* A run of the first release has no turns, so its spread stands in for them. */
static Range turns_of(const Row *row, Clock clock) {
    const Range turns = row->readings[clock].turns;
    if (is_known(turns) || clock == CPU_CLOCK) return turns;
    return (Range){row->seconds / (1 + row->spread), row->seconds * (1 + row->spread)};
}

/* By how much a gauge may have been slower for `a` than for `b`; NaN if nothing tells. On other
 * hardware the difference is what the user asks about, and only a's unsteadiness counts. */
static double gauge_slowdown(const Row *a, const Row *b, Clock clock, Gauge gauge) {
    const Range own = a->readings[clock].gauges[gauge], other = b->readings[clock].gauges[gauge];
    if (!same(&a->hardware, &b->hardware)) return own.median / own.low;
    if (is_known(own) && is_known(other)) return own.median / other.low;
    /* The ceiling of the same kind stands in. A CPU's peak also depends on the settings. */
    if (gauge == MEMORY_GAUGE) return b->copy_rate / a->copy_rate;
    const bool has_peaks = a->peak_rate > 0 && b->peak_rate > 0 && same(&a->settings, &b->settings);
    return has_peaks ? b->peak_rate / a->peak_rate : (double)NAN;
}

/* Any call may be limited by memory or by arithmetic, so the worse gauge counts. */
static double machine_slowdown(const Row *a, const Row *b, Clock clock) {
    double worst = 1;
    for (Gauge gauge = 0; gauge < GAUGE_COUNT; gauge++)
        worst = fmax(worst, gauge_slowdown(a, b, clock, gauge));
    return worst;
}

/* How much longer even a's quickest turn took than b's usual one, beyond what the machine explains.
 * `fetching` is time for memory that only `a` may have needed, which partly overlaps its work. */
static double proven_slowdown(const Row *a, const Row *b, Clock clock, double fetching) {
    const double expected = hypot(turns_of(b, clock).median, fetching);
    return turns_of(a, clock).low / (machine_slowdown(a, b, clock) * expected);
}

/* Other programs evict what a warm call expects in the caches. This is the processor time that it
 * takes to fetch all of it again. */
static double cost_of_eviction(const Row *row) {
    if (!reads(&row->cache, "warm")) return 0;
    return row->bytes / MEMORY_GAUGE_BYTES * row->readings[CPU_CLOCK].gauges[MEMORY_GAUGE].median;
}

static bool waited_for_cores(const Row *row) {
    return row->readings[WALL_CLOCK].gauges[ARITHMETIC_GAUGE].median >
           MOST_WAITING * row->readings[CPU_CLOCK].gauges[ARITHMETIC_GAUGE].median;
}

/* Waiting for cores can stretch a call by any amount, so then only processor time is evidence. But
 * threads also spend that in spinning, so the quickest turns have to agree. */
static bool is_slower(const Row *a, const Row *b) {
    if (!waited_for_cores(a) && proven_slowdown(a, b, WALL_CLOCK, 0) > LEAST_CHANGE) return true;
    return same(&a->hardware, &b->hardware) &&
           proven_slowdown(a, b, CPU_CLOCK, cost_of_eviction(a)) > LEAST_CHANGE_IF_BUSY &&
           turns_of(a, WALL_CLOCK).low > LEAST_CHANGE_IF_BUSY * turns_of(b, WALL_CLOCK).low;
}

/* That of the gauge which moved most. */
static double machine_speed_up(const Row *row, const Row *old) {
    if (!same(&row->hardware, &old->hardware)) return (double)NAN;
    double most = 1;
    for (Gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
        double ratio = old->readings[WALL_CLOCK].gauges[gauge].median /
                       row->readings[WALL_CLOCK].gauges[gauge].median;
        if (isnan(ratio)) ratio = gauge_slowdown(old, row, WALL_CLOCK, gauge);
        if (fabs(log(ratio)) > fabs(log(most))) most = ratio;
    }
    return most;
}

/* With `--time 0`, a row has turns and no gauges. */
static bool is_too_brief(const Row *row) {
    const Readings *readings = &row->readings[WALL_CLOCK];
    return is_known(readings->turns) && !is_known(readings->gauges[MEMORY_GAUGE]);
}

static bool has_moved(double ratio) {
    return fabs(log(ratio)) > log(LEAST_CHANGE);
}

static const char *change_of(const Row *row, const Row *old) {
    if (is_too_brief(row) || is_too_brief(old)) return INCOMPARABLE;
    if (is_slower(row, old)) return SLOWER;
    if (is_slower(old, row)) return FASTER;
    const bool is_in_doubt = has_moved(old->seconds / row->seconds) ||
                             has_moved(row->machine_speed_up) || waited_for_cores(row) ||
                             waited_for_cores(old);
    return is_in_doubt ? INCOMPARABLE : UNCHANGED;
}

void compare_with_baseline(Run *run, const Run *baseline) {
    bool is_matched[MOST_ROWS] = {false};
    run->has_baseline = true;
    run->unmatched_in_baseline = baseline->count;
    for (Row *row = run->rows; row < run->rows + run->count; row++) {
        const Row *old = find_match(row, baseline);
        if (!old) continue;
        row->baseline_seconds = old->seconds;
        row->baseline_spread = old->spread;
        row->baseline_error = old->error;
        row->cpu_speed_up = turns_of(old, CPU_CLOCK).median / turns_of(row, CPU_CLOCK).median;
        row->machine_speed_up = machine_speed_up(row, old);
        row->change = printable(change_of(row, old));
        run->unmatched_in_baseline -= !is_matched[old - baseline->rows];
        is_matched[old - baseline->rows] = true;
    }
}
