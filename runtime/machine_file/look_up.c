/* Finds a library call's choice: in its row if a stretch holds it, and otherwise by prediction. */
#include "runtime/machine_file/contents.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int compare_kind(const void *kind, const void *table) {
    return strcmp(kind, ((const Table *)table)->info.kind);
}

static int compare_leading_dims(const void *call, const void *item) {
    const tn_ints *dims = call;
    const int *row = item;
    for (int d = 0; d < dims->count - 1; d++)
        if (dims->values[d] != row[d]) return dims->values[d] < row[d] ? -1 : 1;
    return 0;
}

static const Table *find_table(const tn_machine *machine, const char *kind, tn_ints dims) {
    for (int d = 0; d < dims.count; d++)
        if (dims.values[d] < 0 || dims.values[d] > INT32_MAX) return NULL;
    const Table *table =
        bsearch(kind, machine->tables, (size_t)machine->table_count, sizeof *table, compare_kind);
    return table && table->info.dim_count == dims.count ? table : NULL;
}

static double ratio(int64_t a, int64_t b) {
    return (double)(max_i64(a, b) + 1) / (double)(min_i64(a, b) + 1);
}

/* Returns the first of the rows whose dims have the least product of ratios to the call's. */
static const int *nearest_row(const Table *table, tn_ints dims) {
    const int *nearest = NULL;
    double least = (double)INFINITY;
    for (int64_t i = 0; i < table->info.rows; i++) {
        const int *row = table_row(table, i);
        double distance = 1;
        for (int d = 0; d < dims.count - 1 && distance < least; d++)
            if (row[d] != dims.values[d]) distance *= ratio(row[d], dims.values[d]);
        if (distance < least) nearest = row, least = distance;
    }
    return nearest;
}

static tn_stretch nearest_stretch(const tn_machine *machine, StretchList list, int64_t value) {
    tn_stretch stretch = BEFORE_STRETCHES, before = stretch;
    while (next_stretch(&stretch, &list, machine) && stretch.last < value)
        before = stretch;
    const bool before_is_nearer = before.last >= 0 && stretch.first > value &&
                                  ratio(before.last, value) <= ratio(stretch.first, value);
    return before_is_nearer ? before : stretch;
}

/* Returns -1 if the trees only point to the nearest row, and there is none. */
static int predict(const tn_machine *machine, const Table *table, const int *row, tn_ints dims) {
    int votes[MAX_TREES];
    cast_votes(votes, table->predictor, dims.values);
    for (int i = 0; i < table->predictor->tree_count && table->info.rows; i++) {
        if (votes[i] != NEAREST_ROW) continue;
        if (!row) row = nearest_row(table, dims);
        const StretchList list = row_stretches(machine, table, row);
        votes[i] = nearest_stretch(machine, list, dims.values[dims.count - 1]).choice;
    }
    return winning_vote(votes, table->predictor->tree_count);
}

static tn_choice_source source_of(tn_plan_fit fit, bool is_measured) {
    switch (fit) {
    case TN_FIT_NONE: break;
    case TN_FIT_RACING: return TN_CHOICE_RACING;
    case TN_FIT_UNCONFIRMED: return TN_CHOICE_PREDICTED;
    case TN_FIT_EXACT: return is_measured ? TN_CHOICE_MEASURED : TN_CHOICE_PREDICTED;
    }
    return TN_CHOICE_UNMODELLED;
}

static Found found_choice(const tn_machine *machine, int number, StretchList row, bool measured) {
    const Choice *choice = &machine->choices[number];
    return (Found){source_of(choice->info.fit, measured), choice, machine, row, measured};
}

static bool was_measured(tn_stretch stretch, int64_t value) {
    const bool is_end = value == stretch.first || value == stretch.last;
    return stretch.measured == TN_MEASURED_ALL || (stretch.measured == TN_MEASURED_ENDS && is_end);
}

Found look_up_call(const tn_machine *machine, const char *kind, tn_ints dims) {
    const Table *table = find_table(machine, kind, dims);
    if (!table) return (Found){0};
    const int *row = bsearch(&dims, table->rows, (size_t)table->info.rows,
                             (size_t)dims.count * sizeof *row, compare_leading_dims);
    if (row) {
        const int64_t value = dims.values[dims.count - 1];
        const StretchList list = row_stretches(machine, table, row);
        const tn_stretch stretch = nearest_stretch(machine, list, value);
        if (stretch.first <= value && value <= stretch.last)
            return found_choice(machine, stretch.choice, list, was_measured(stretch, value));
    }
    const int predicted = table->predictor ? predict(machine, table, row, dims) : -1;
    return predicted < 0 ? (Found){0} : found_choice(machine, predicted, (StretchList){0}, false);
}

tn_status tn_machine_look_up(const tn_machine *machine, const tn_choice **choice,
                             tn_choice_source *source, const char *kind, tn_ints dims) {
    TRY(REQUIRE(machine));
    TRY(REQUIRE(choice));
    TRY(REQUIRE(source));
    TRY(REQUIRE(kind));
    TRY(REQUIRE(dims.values));
    const Found found = look_up_call(machine, kind, dims);
    *choice = found.choice ? &found.choice->info : NULL;
    *source = found.source;
    return TN_OK;
}

const char *tn_choice_source_name(tn_choice_source source) {
    static const char *const names[] = {"unknown", "unmodelled", "racing", "predicted", "measured"};
    return names[(unsigned)source <= TN_CHOICE_MEASURED ? source : TN_CHOICE_UNKNOWN];
}
