#include "tools/bench/row.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FIELD(name, type)                                                                          \
    { #name, type, offsetof(Row, name) }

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
    FIELD(share, DERIVED),
    FIELD(reference, TEXT),
    FIELD(error, OPTIONAL_NUMBER),
    FIELD(wrong, FLAG),
    FIELD(baseline_seconds, DERIVED),
    FIELD(baseline_spread, DERIVED),
    FIELD(baseline_error, DERIVED),
};

const Field *field_at(int index) {
    return index < COUNT_OF(fields) ? &fields[index] : NULL;
}

bool is_compute_bound(const Row *row) {
    return row->peak_rate > 0 && row->flops / row->peak_rate > row->bytes / row->copy_rate;
}

/* A ceiling is measured once, so rows that share it have the very same number. */
bool is_first_under(const Run *run, const Row *row, bool peak_too) {
    for (const Row *earlier = run->rows; earlier < row; earlier++)
        if (earlier->copy_rate == row->copy_rate &&
            (!peak_too || earlier->peak_rate == row->peak_rate))
            return false;
    return true;
}

static bool same(const Label *a, const Label *b) {
    return strcmp(a->chars, b->chars) == 0;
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

void derive_fields(Run *run, const Run *baseline) {
    run->has_baseline = baseline != NULL;
    run->unmatched_in_baseline = baseline ? baseline->count : 0;
    bool *matched = allocate(run->unmatched_in_baseline, sizeof *matched);
    for (Row *row = run->rows; row < run->rows + run->count; row++) {
        row->share = is_compute_bound(row) ? row->flops / row->seconds / row->peak_rate
                                           : row->bytes / row->seconds / row->copy_rate;
        row->baseline_seconds = row->baseline_spread = row->baseline_error = (double)NAN;
        const Row *old = baseline ? find_match(row, baseline) : NULL;
        if (!old) continue;
        row->baseline_seconds = old->seconds;
        row->baseline_spread = old->spread;
        row->baseline_error = old->error;
        run->unmatched_in_baseline -= !matched[old - baseline->rows];
        matched[old - baseline->rows] = true;
    }
    free(matched);
}
