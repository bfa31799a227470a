#include "files/machine_writer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static tn_status run_out(tn_machine_writer *writer) {
    writer->ran_out_of_memory = true;
    return OUT_OF_MEMORY();
}

/* The checks that reading shares call a fault one of format. Here it is the caller's. */
static tn_status as_argument(tn_status status) {
    return status == TN_ERROR_FORMAT ? TN_ERROR_ARGUMENT : status;
}

tn_status tn_machine_writer_create(tn_machine_writer **writer, const char *description) {
    TRY(REQUIRE(writer));
    TRY(REQUIRE(description));
    Description checked;
    TRY(blame(as_argument(parse_description(&checked, description)), "the description"));
    tn_machine_writer *created = calloc(1, sizeof *created);
    if (!created) return OUT_OF_MEMORY();
    memcpy(created->text, description, strlen(description) + 1);
    *writer = created;
    return parse_description(&created->description, created->text);
}

static void free_predictor(Predictor *predictor) {
    free(predictor->operations);
    free(predictor->nodes);
}

void tn_machine_writer_release(tn_machine_writer *writer) {
    if (!writer) return;
    for (size_t i = 0; i < writer->tables.size / sizeof(DraftTable); i++) {
        DraftTable *table = draft_table(writer, (int)i);
        for (size_t row = 0; row < table->stretches.size / sizeof(Buffer); row++)
            buffer_free(draft_row(table, (int)row));
        buffer_free(&table->stretches);
        pool_free(&table->rows);
        free_predictor(&table->predictor);
    }
    buffer_free(&writer->tables);
    pool_free(&writer->kinds);
    pool_free(&writer->choices);
    free(writer);
}

tn_status tn_machine_writer_add_choice(tn_machine_writer *writer, int *number,
                                       const tn_choice *choice) {
    TRY(writer_status(writer));
    TRY(REQUIRE(number));
    TRY(REQUIRE(choice));
    TRY(REQUIRE(choice->plan));
    TRY(REQUIRE(choice->kernel));
    if ((unsigned)choice->fit > TN_FIT_EXACT)
        return FAIL(TN_ERROR_ARGUMENT, "%d is not a tn_plan_fit", (int)choice->fit);
    tn_plan plan = {0};
    TRY(parse_plan(&plan, choice->plan));
    TRY(as_argument(check_words("a kernel's words", choice->kernel)));
    char stored[1 + TN_PLAN_TEXT_CAPACITY + MAX_WORDS_BYTES + 1] = {(char)choice->fit};
    const char *end = stpcpy(stpcpy(stored + 1, choice->plan) + 1, choice->kernel) + 1;
    const int added = pool_add(&writer->choices, stored, (size_t)(end - stored));
    if (added < 0) return run_out(writer);
    *number = added;
    return TN_OK;
}

static tn_status check_dim_count(int dim_count) {
    if (dim_count >= 1 && dim_count <= TN_MAX_LIBRARY_DIMS) return TN_OK;
    return FAIL(TN_ERROR_ARGUMENT, "a library call has 1 to %d dims", TN_MAX_LIBRARY_DIMS);
}

static tn_status find_table(DraftTable **table, tn_machine_writer *writer, const char *kind,
                            int dim_count) {
    TRY(REQUIRE(kind));
    TRY(as_argument(check_words("a kind", kind)));
    const int known = writer->kinds.count, number = pool_add(&writer->kinds, kind, strlen(kind));
    if (number == known) {
        DraftTable added = {.dim_count = dim_count};
        memcpy(added.kind, kind, strlen(kind) + 1);
        buffer_append(&writer->tables, &added, sizeof added);
    }
    if (number < 0 || writer->tables.failed) return run_out(writer);
    *table = draft_table(writer, number);
    if ((*table)->dim_count == dim_count) return TN_OK;
    return FAIL(TN_ERROR_ARGUMENT, "calls of the kind '%s' have %d dims, not %d", kind,
                (*table)->dim_count, dim_count);
}

/* What a list of stretches says of some values, up to `last`. The higher rank wins a merge. */
typedef struct Piece {
    enum { ABSENT, UNMEASURED, MEASURED, MEASURED_EXACTLY } rank;
    int choice, last;
} Piece;

typedef struct Sweep {
    const tn_stretch *stretches;
    size_t count, next;
} Sweep;

static Piece piece_at(Sweep *sweep, const tn_machine_writer *writer, int value) {
    while (sweep->next < sweep->count && sweep->stretches[sweep->next].last < value)
        sweep->next++;
    if (sweep->next == sweep->count) return (Piece){ABSENT, .last = INT32_MAX};
    const tn_stretch s = sweep->stretches[sweep->next];
    if (value < s.first) return (Piece){ABSENT, .last = s.first - 1};
    if (s.measured == TN_MEASURED_NONE) return (Piece){UNMEASURED, s.choice, s.last};
    if (s.measured == TN_MEASURED_ENDS && value > s.first && value < s.last)
        return (Piece){UNMEASURED, s.choice, s.last - 1};
    const char *stored = pool_item(&writer->choices, s.choice).bytes;
    return (Piece){stored[0] == TN_FIT_EXACT ? MEASURED_EXACTLY : MEASURED, s.choice,
                   s.measured == TN_MEASURED_ALL ? s.last : value};
}

static bool continues(tn_stretch before, tn_stretch after) {
    return before.last + 1 == after.first && before.choice == after.choice;
}

static bool is_measured_value(tn_stretch stretch) {
    return stretch.first == stretch.last && stretch.measured == TN_MEASURED_ALL;
}

/* Joins the stretch to those before it, where that loses nothing. */
static void append_stretch(Buffer *row, tn_stretch added) {
    tn_stretch *stretches = (tn_stretch *)row->bytes;
    const size_t n = row->size / sizeof added;
    const bool joins = n >= 1 && continues(stretches[n - 1], added);
    if (joins && stretches[n - 1].measured == added.measured) {
        stretches[n - 1].last = added.last;
    } else if (joins && n >= 2 && stretches[n - 1].measured == TN_MEASURED_NONE &&
               continues(stretches[n - 2], stretches[n - 1]) &&
               is_measured_value(stretches[n - 2]) && is_measured_value(added)) {
        stretches[n - 2].last = added.last;
        stretches[n - 2].measured = TN_MEASURED_ENDS;
        row->size -= sizeof added;
    } else {
        buffer_append(row, &added, sizeof added);
    }
}

static tn_status overlay(Buffer *row, tn_machine_writer *writer, Sweep later) {
    Sweep earlier = {(const tn_stretch *)row->bytes, row->size / sizeof(tn_stretch), 0};
    Buffer merged = {0};
    for (int64_t value = 0; value <= INT32_MAX;) {
        const Piece a = piece_at(&earlier, writer, (int)value),
                    b = piece_at(&later, writer, (int)value), winner = a.rank > b.rank ? a : b;
        const int64_t last = min_i64(a.last, b.last);
        const tn_measured measured = winner.rank >= MEASURED ? TN_MEASURED_ALL : TN_MEASURED_NONE;
        if (winner.rank != ABSENT)
            append_stretch(&merged, (tn_stretch){(int)value, (int)last, winner.choice, measured});
        value = last + 1;
    }
    buffer_free(row);
    *row = merged;
    return merged.failed ? run_out(writer) : TN_OK;
}

static tn_status check_stretches(const tn_machine_writer *writer, const tn_stretch *stretches,
                                 int count) {
    if (count < 1) return FAIL(TN_ERROR_ARGUMENT, "a row needs at least one stretch");
    TRY(REQUIRE(stretches));
    for (int i = 0; i < count; i++) {
        const tn_stretch s = stretches[i];
        if (s.first <= (i ? stretches[i - 1].last : -1) || s.last < s.first)
            return FAIL(TN_ERROR_ARGUMENT, "the stretch from %d to %d is out of order", s.first,
                        s.last);
        if (s.choice < 0 || s.choice >= writer->choices.count ||
            (unsigned)s.measured > TN_MEASURED_ALL)
            return FAIL(TN_ERROR_ARGUMENT,
                        "the stretch from %d has an unknown choice or `measured`", s.first);
    }
    return TN_OK;
}

tn_status tn_machine_writer_add_row(tn_machine_writer *writer, const char *kind, tn_ints leading,
                                    const tn_stretch *stretches, int count) {
    TRY(writer_status(writer));
    const int dim_count = (int)min_i64(leading.count, TN_MAX_LIBRARY_DIMS) + 1;
    TRY(check_dim_count(dim_count));
    TRY(check_stretches(writer, stretches, count));
    int key[TN_MAX_LIBRARY_DIMS] = {0};
    for (int d = 0; d < leading.count; d++) {
        TRY(REQUIRE(leading.values));
        if (leading.values[d] < 0 || leading.values[d] > INT32_MAX)
            return FAIL(TN_ERROR_ARGUMENT, "a library call cannot have a dim of %" PRId64,
                        leading.values[d]);
        key[d] = (int)leading.values[d];
    }
    DraftTable *table;
    TRY(find_table(&table, writer, kind, dim_count));
    const int known = table->rows.count, row = pool_add(&table->rows, key, sizeof key);
    if (row == known) buffer_append(&table->stretches, &(Buffer){0}, sizeof(Buffer));
    if (row < 0 || table->stretches.failed) return run_out(writer);
    return overlay(draft_row(table, row), writer, (Sweep){stretches, (size_t)count, 0});
}

static tn_status allocate_predictor(Predictor *predictor, tn_machine_writer *writer) {
    predictor->operations = calloc((size_t)predictor->operation_count + 1, sizeof(Operation));
    predictor->nodes = calloc((size_t)predictor->node_count + 1, sizeof(TreeNode));
    if (predictor->operations && predictor->nodes) return TN_OK;
    free_predictor(predictor);
    return run_out(writer);
}

/* Takes the predictor's memory over. */
static tn_status adopt_predictor(tn_machine_writer *writer, const char *kind, Predictor predictor) {
    int roots[MAX_TREES];
    DraftTable *table;
    predictor.roots = roots;
    tn_status status = as_argument(link_predictor(&predictor, writer->choices.count));
    predictor.roots = NULL;
    if (status == TN_OK) status = find_table(&table, writer, kind, predictor.dim_count);
    free_predictor(status == TN_OK ? &table->predictor : &predictor);
    if (status == TN_OK) table->predictor = predictor;
    return status;
}

tn_status tn_machine_writer_set_predictor(tn_machine_writer *writer, const char *kind,
                                          int dim_count, tn_ints operations, tn_ints nodes) {
    TRY(writer_status(writer));
    TRY(check_dim_count(dim_count));
    if (operations.count < 0 || operations.count % 3 || operations.count / 3 > MAX_OPERATIONS ||
        nodes.count < 2 || nodes.count % 2)
        return FAIL(TN_ERROR_ARGUMENT,
                    "a predictor has up to %d operations of three numbers, and nodes of two",
                    MAX_OPERATIONS);
    if (operations.count) TRY(REQUIRE(operations.values));
    TRY(REQUIRE(nodes.values));
    Predictor predictor = {dim_count, operations.count / 3, .node_count = nodes.count / 2};
    TRY(allocate_predictor(&predictor, writer));
    for (int64_t i = 0; i < predictor.operation_count; i++) {
        const int64_t *numbers = operations.values + 3 * i;
        predictor.operations[i] = (Operation){numbers[0], numbers[1], numbers[2]};
    }
    for (int64_t i = 0; i < predictor.node_count; i++)
        predictor.nodes[i] = (TreeNode){(int)clamp_i64(nodes.values[2 * i], INT32_MIN, INT32_MAX),
                                        .value = nodes.values[2 * i + 1]};
    return adopt_predictor(writer, kind, predictor);
}

/* A file that is being merged in, and the writer's number for each of its choices. */
typedef struct Import {
    tn_machine_writer *writer;
    const tn_machine *machine;
    int *numbers;
    Buffer stretches;
} Import;

static tn_status import_row(Import *import, const Table *table, const int *row) {
    int64_t leading[TN_MAX_LIBRARY_DIMS];
    for (int d = 0; d < table->info.dim_count - 1; d++)
        leading[d] = row[d];
    StretchList rest = row_stretches(import->machine, table, row);
    const int count = rest.count;
    import->stretches.size = 0;
    for (tn_stretch each = BEFORE_STRETCHES; next_stretch(&each, &rest, import->machine);) {
        each.choice = import->numbers[each.choice];
        buffer_append(&import->stretches, &each, sizeof each);
    }
    if (import->stretches.failed) return run_out(import->writer);
    return tn_machine_writer_add_row(import->writer, table->info.kind,
                                     (tn_ints){leading, table->info.dim_count - 1},
                                     (const tn_stretch *)import->stretches.bytes, count);
}

static tn_status import_predictor(const Import *import, const Table *table) {
    const Predictor *original = table->predictor;
    Predictor copy = *original;
    TRY(allocate_predictor(&copy, import->writer));
    memcpy(copy.operations, original->operations, (size_t)copy.operation_count * sizeof(Operation));
    for (int i = 0; i < copy.node_count; i++) {
        TreeNode node = original->nodes[i];
        if (node.feature == LEAF && node.value != NEAREST_ROW)
            node.value = import->numbers[node.value];
        copy.nodes[i] = node;
    }
    return adopt_predictor(import->writer, table->info.kind, copy);
}

static tn_status import_machine(Import *import) {
    const tn_machine *machine = import->machine;
    DraftTable *draft; /* a clash of kinds must show before anything is added */
    for (const Table *t = machine->tables; t < machine->tables + machine->table_count; t++)
        TRY(find_table(&draft, import->writer, t->info.kind, t->info.dim_count));
    for (int i = 0; i < machine->choice_count; i++)
        TRY(tn_machine_writer_add_choice(import->writer, &import->numbers[i],
                                         &machine->choices[i].info));
    for (const Table *t = machine->tables; t < machine->tables + machine->table_count; t++) {
        for (int64_t row = 0; row < t->info.rows; row++)
            TRY(import_row(import, t, table_row(t, row)));
        if (t->predictor) TRY(import_predictor(import, t));
    }
    return TN_OK;
}

tn_status tn_machine_writer_add_machine(tn_machine_writer *writer, const tn_machine *machine) {
    TRY(writer_status(writer));
    TRY(REQUIRE(machine));
    TRY(require_same_machine(&writer->description, &machine->description));
    Import import = {writer, machine,
                     .numbers = calloc((size_t)machine->choice_count + 1, sizeof(int))};
    const tn_status status = import.numbers ? import_machine(&import) : run_out(writer);
    free(import.numbers);
    buffer_free(&import.stretches);
    return status;
}
