#include "backends/cpu/fold_runs.h"

/* Enough independent chains to hide an addition's latency. The same for every instruction set,
 * and so are the results. */
enum { CHAINS = 128 / sizeof(Value) };

typedef enum Summand { PLAIN, SQUARED, CENTRED_SQUARED, CENTRED_WEIGHTED } Summand;

SPECIALISED Value summand(Summand kind, const Value *x, const Value *weights, Value centre,
                          int64_t i) {
    switch (kind) {
    case SQUARED: return times(x[i], x[i]);
    case CENTRED_SQUARED: return times(x[i] - centre, x[i] - centre);
    case CENTRED_WEIGHTED: return times(x[i] - centre, weights[i]);
    default: return x[i];
    }
}

SPECIALISED Value fold_chains(Fold fold, Summand kind, const Value *x, const Value *weights,
                              Value centre, int64_t count) {
    Value chains[CHAINS];
    for (int c = 0; c < CHAINS; c++)
        chains[c] = fold_identity(fold).value;
    int64_t i = 0;
    for (; i + CHAINS <= count; i += CHAINS) {
#pragma omp simd
        for (int c = 0; c < CHAINS; c++)
            chains[c] = combine(fold, chains[c], summand(kind, x, weights, centre, i + c));
    }
#pragma GCC unroll 8
    for (int half = CHAINS / 2; half > 0; half /= 2) {
#pragma omp simd
        for (int c = 0; c < half; c++)
            chains[c] = combine(fold, chains[c], chains[c + half]);
    }
    Value total = chains[0];
    for (; i < count; i++)
        total = combine(fold, total, summand(kind, x, weights, centre, i));
    return total;
}

static Value sum_of(const Value *x, int64_t count) {
    return fold_chains(FOLD_SUM, PLAIN, x, NULL, 0, count);
}
static Value max_of(const Value *x, int64_t count) {
    return fold_chains(FOLD_MAX, PLAIN, x, NULL, 0, count);
}

SPECIALISED void map_terms(Term term, Value *terms, const Value *x, Value power, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        terms[i] = term_of(term, x[i], power);
}

static const Value *terms_of(Value *buffer, const Formula *formula, const Run *run) {
    switch (formula->term) {
    case TERM_ITSELF: return run->x;
    case TERM_SQUARE: map_terms(TERM_SQUARE, buffer, run->x, 0, run->count); break;
    case TERM_MAGNITUDE: map_terms(TERM_MAGNITUDE, buffer, run->x, 0, run->count); break;
    case TERM_OPPOSITE: map_terms(TERM_OPPOSITE, buffer, run->x, 0, run->count); break;
    default: map_terms(formula->term, buffer, run->x, (Value)formula->power, run->count); break;
    }
    return buffer;
}

/* A run is in cache, so two passes are cheap, and they lose nothing to cancellation. */
static Partial moments_of(const Value *x, int64_t count) {
    const Value mean = sum_of(x, count) / (Value)count;
    return (Partial){mean, fold_chains(FOLD_SUM, CENTRED_SQUARED, x, NULL, mean, count), count};
}

/* Most runs hold no new maximum, and need no search. */
static Partial argmax_after(Partial so_far, const Run *run) {
    const Value best = max_of(run->x, run->count);
    if (so_far.n < run->index && !beats(best, so_far.value)) return so_far;
    int64_t i = 0;
    while (beats(best, run->x[i]))
        i++;
    return (Partial){best, 0, run->index + i};
}

Partial fold_along(const Formula *formula, Partial so_far, const Run *run) {
    if (formula->fold == FOLD_SUM && formula->term == TERM_SQUARE) {
        so_far.value += fold_chains(FOLD_SUM, SQUARED, run->x, NULL, 0, run->count);
        return so_far;
    }
    RunBuffer buffer;
    const Value *x = terms_of(buffer.values, formula, run);
    Partial own = {0};
    switch (formula->fold) {
    case FOLD_SUM: own.value = sum_of(x, run->count); break;
    case FOLD_PRODUCT: own.value = fold_chains(FOLD_PRODUCT, PLAIN, x, NULL, 0, run->count); break;
    case FOLD_MAX: own.value = max_of(x, run->count); break;
    case FOLD_MIN: own.value = fold_chains(FOLD_MIN, PLAIN, x, NULL, 0, run->count); break;
    case FOLD_ARGMAX: return argmax_after(so_far, &(Run){x, run->count, .index = run->index});
    case FOLD_MOMENTS: own = moments_of(x, run->count); break;
    case FOLD_SUM_PAIR:
        own.value = sum_of(run->gradient, run->count);
        own.second =
            fold_chains(FOLD_SUM, CENTRED_WEIGHTED, x, run->gradient, *run->centres, run->count);
        break;
    }
    return fold_merge(formula->fold, so_far, own);
}

void fold_short_rows(Partial *totals, const Formula *formula, const Value *x, int64_t rows,
                     int64_t length) {
    RunBuffer buffer;
    const Formula of_terms = {.fold = formula->fold};
    if (of_terms.fold == FOLD_SUM_PAIR)
        __builtin_unreachable(); /* only backward passes have pairs */
    x = terms_of(buffer.values, formula, &(Run){.x = x, .count = rows * length});
    for (int64_t row = 0; row < rows; row++, x += length) {
        if (formula->fold == FOLD_SUM)
            totals[row].value = fold_chains(FOLD_SUM, PLAIN, x, NULL, 0, length);
        else
            totals[row] = fold_along(&of_terms, totals[row], &(Run){.x = x, .count = length});
    }
}

void lanes_reset(Lanes *lanes, Fold fold, int64_t count) {
    lanes->rows = 0;
    for (int64_t i = 0; i < count; i++) {
        lanes->value.values[i] = fold_identity(fold).value;
        lanes->second.values[i] = 0;
    }
}

SPECIALISED void combine_lanes(Fold fold, Value *restrict lanes, const Value *restrict x,
                               int64_t count) {
    for (int64_t i = 0; i < count; i++)
        lanes[i] = combine(fold, lanes[i], x[i]);
}

void lanes_add(Lanes *restrict lanes, const Formula *formula, const Run *run) {
    RunBuffer buffer;
    const Value *x = terms_of(buffer.values, formula, run);
    Value *value = lanes->value.values, *second = lanes->second.values;
    const int64_t count = run->count, index = run->index;
    const bool first_row = lanes->rows++ == 0;
    switch (formula->fold) {
    case FOLD_SUM: combine_lanes(FOLD_SUM, value, x, count); break;
    case FOLD_PRODUCT: combine_lanes(FOLD_PRODUCT, value, x, count); break;
    case FOLD_MAX: combine_lanes(FOLD_MAX, value, x, count); break;
    case FOLD_MIN: combine_lanes(FOLD_MIN, value, x, count); break;
    case FOLD_ARGMAX:
        for (int64_t i = 0; i < count; i++) {
            const bool wins = first_row | beats(x[i], value[i]);
            lanes->index[i] = wins ? index : lanes->index[i];
            value[i] = wins ? x[i] : value[i];
        }
        break;
    case FOLD_MOMENTS: {
        const Value weight = 1 / (Value)lanes->rows;
        for (int64_t i = 0; i < count; i++)
            moments_add(&value[i], &second[i], x[i], weight);
        break;
    }
    case FOLD_SUM_PAIR:
        combine_lanes(FOLD_SUM, value, run->gradient, count);
        for (int64_t i = 0; i < count; i++)
            second[i] += summand(CENTRED_WEIGHTED, x, run->gradient, run->centres[i], i);
        break;
    }
}

void lanes_merge_into(Partial *totals, const Lanes *lanes, Fold fold, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const Partial lane = {lanes->value.values[i], lanes->second.values[i],
                              fold == FOLD_ARGMAX ? lanes->index[i] : lanes->rows};
        totals[i] = fold_merge(fold, totals[i], lane);
    }
}
