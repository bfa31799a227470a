/* Decodes the body of a machine file, and checks every number in it, so that lookups need not. */
#include "runtime/machine_file/contents.h"

#include <string.h>

/* After a bad number the reader gives zeros, and stays at the end. So a loop need not check each
 * read, but must call `intact` before it uses a number as an index. */
typedef struct Reader {
    const uint8_t *at, *end;
    bool is_bad;
    tn_machine *machine;
} Reader;

static uint64_t give_up(Reader *reader) {
    reader->at = reader->end;
    reader->is_bad = true;
    return 0;
}

static tn_status intact(const Reader *reader) {
    return reader->is_bad ? FAIL(TN_ERROR_FORMAT, "a value is missing or out of range") : TN_OK;
}

static inline uint64_t read_varint(Reader *reader) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
        const uint64_t byte = *reader->at++;
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80) return value;
    }
    return give_up(reader);
}

static inline int read_up_to(Reader *reader, int64_t most) {
    const uint64_t value = read_varint(reader);
    return (int)(most >= 0 && value <= (uint64_t)most ? value : give_up(reader));
}

static int64_t read_signed(Reader *reader) {
    const uint64_t zigzag = read_varint(reader);
    return (int64_t)(zigzag >> 1 ^ -(zigzag & 1));
}

static const char *read_text(Reader *reader) {
    const uint8_t *text = reader->at, *nul = memchr(text, 0, (size_t)(reader->end - text));
    if (!nul) {
        give_up(reader);
        return "";
    }
    reader->at = nul + 1;
    return (const char *)text;
}

/* Each item takes some bytes, so a count cannot ask for much more memory than the file's size. */
static int read_count(Reader *reader, int least_item_bytes) {
    return read_up_to(reader, (reader->end - reader->at) / least_item_bytes);
}

static int read_dim_count(Reader *reader) {
    return read_up_to(reader, TN_MAX_LIBRARY_DIMS - 1) + 1;
}

tn_status check_words(const char *what, const char *text) {
    for (int i = 0; text[i]; i++)
        if (i == MAX_WORDS_BYTES || text[i] < ' ' || text[i] > '~')
            return FAIL(TN_ERROR_FORMAT, "%s must be at most %d characters of printable ASCII",
                        what, MAX_WORDS_BYTES);
    return text[0] ? TN_OK : FAIL(TN_ERROR_FORMAT, "%s must not be empty", what);
}

static tn_status read_choices(Reader *reader, tn_machine *machine) {
    machine->choice_count = read_count(reader, 4);
    if (machine->choice_count > MAX_CHOICES)
        return FAIL(TN_ERROR_FORMAT, "there are more than %d", MAX_CHOICES);
    machine->choices = machine_allocate(machine, (size_t)machine->choice_count, sizeof(Choice));
    if (!machine->choices) return OUT_OF_MEMORY();
    for (int i = 0; i < machine->choice_count; i++) {
        Choice *choice = &machine->choices[i];
        choice->info.fit = (tn_plan_fit)read_up_to(reader, TN_FIT_EXACT);
        choice->info.plan = read_text(reader);
        choice->info.kernel = read_text(reader);
        TRY(intact(reader));
        TRY(check_words("a kernel's words", choice->info.kernel));
        if (parse_plan(&choice->plan, choice->info.plan) != TN_OK)
            return blame(TN_ERROR_FORMAT, "a plan is damaged, or needs a newer Tenon");
    }
    return intact(reader);
}

static tn_status read_spans(Reader *reader, tn_machine *machine) {
    machine->span_count = read_count(reader, 4);
    machine->spans = machine_allocate(machine, (size_t)machine->span_count, sizeof(Span));
    if (!machine->spans) return OUT_OF_MEMORY();
    for (int i = 0; i < machine->span_count; i++) {
        Span *span = &machine->spans[i];
        span->gap = read_up_to(reader, INT32_MAX);
        span->extent = read_up_to(reader, INT32_MAX);
        span->choice = read_up_to(reader, machine->choice_count - 1);
        span->measured = (tn_measured)read_up_to(reader, TN_MEASURED_ALL);
    }
    return intact(reader);
}

static tn_status read_lists(Reader *reader, tn_machine *machine) {
    machine->list_count = read_count(reader, 2);
    machine->lists = machine_allocate(machine, (size_t)machine->list_count, sizeof(StretchList));
    if (!machine->lists) return OUT_OF_MEMORY();
    for (int i = 0; i < machine->list_count; i++) {
        StretchList *list = &machine->lists[i];
        list->count = read_count(reader, 1);
        list->spans = reader->at;
        int64_t last = -1;
        for (int j = 0; j < list->count; j++) {
            const int number = read_up_to(reader, machine->span_count - 1);
            TRY(intact(reader));
            last += INT64_C(1) + machine->spans[number].gap + machine->spans[number].extent;
        }
        if (last < 0 || last > INT32_MAX) give_up(reader);
        TRY(intact(reader));
    }
    return intact(reader);
}

static tn_status read_predictor(Reader *reader, Predictor *predictor) {
    tn_machine *machine = reader->machine;
    predictor->dim_count = read_dim_count(reader);
    const int operations = predictor->operation_count = read_count(reader, 3);
    if (operations > MAX_OPERATIONS) give_up(reader);
    const int nodes = predictor->node_count = read_count(reader, 1);
    TRY(intact(reader));
    predictor->operations = machine_allocate(machine, (size_t)operations, sizeof(Operation));
    predictor->nodes = machine_allocate(machine, (size_t)nodes, sizeof(TreeNode));
    predictor->roots = machine_allocate(machine, (size_t)min_i64(nodes, MAX_TREES), sizeof(int));
    if (!predictor->operations || !predictor->nodes || !predictor->roots) return OUT_OF_MEMORY();
    for (int i = 0; i < operations; i++) {
        predictor->operations[i].code = read_up_to(reader, INT32_MAX);
        predictor->operations[i].a = read_signed(reader);
        predictor->operations[i].b = read_up_to(reader, INT32_MAX);
    }
    for (int i = 0; i < nodes; i++) {
        const int tag = read_up_to(reader, INT32_MAX);
        predictor->nodes[i] = tag % 2 ? (TreeNode){LEAF, .value = tag / 2 - 1}
                                      : (TreeNode){tag / 2, .value = read_signed(reader)};
    }
    TRY(intact(reader));
    return link_predictor(predictor, machine->choice_count);
}

static tn_status read_predictors(Reader *reader, tn_machine *machine) {
    const int count = machine->predictor_count = read_count(reader, 4);
    machine->predictors = machine_allocate(machine, (size_t)count, sizeof(Predictor));
    if (!machine->predictors) return OUT_OF_MEMORY();
    for (int i = 0; i < count; i++)
        TRY(read_predictor(reader, &machine->predictors[i]));
    return intact(reader);
}

/* The first dim that differs from the row before is stored as its rise, so rows can only ascend. */
static void read_leading_dims(Reader *reader, int *row, const int *before, int count) {
    const int all = (1 << count) - 1, changed = before ? read_up_to(reader, all) : all;
    if (before && !changed) give_up(reader);
    for (int d = 0; d < count; d++) {
        if (before && !(changed >> d & 1))
            row[d] = before[d];
        else if (before && d == __builtin_ctz((unsigned)changed))
            row[d] = (int)(before[d] + INT64_C(1) + read_up_to(reader, INT32_MAX - before[d] - 1));
        else
            row[d] = read_up_to(reader, INT32_MAX);
    }
}

/* Lists are numbered in the order of their first use, which a 0 marks. */
static tn_status read_rows(Reader *reader, Table *table, int *used_lists) {
    tn_machine *machine = reader->machine;
    const int width = table->info.dim_count;
    table->info.rows = read_count(reader, 1);
    int *row = machine_allocate(machine, (size_t)table->info.rows, (size_t)width * sizeof *row);
    if (!row) return OUT_OF_MEMORY();
    table->rows = row;
    for (int64_t i = 0; i < table->info.rows; i++, row += width) {
        read_leading_dims(reader, row, i ? row - width : NULL, width - 1);
        const int known = read_up_to(reader, *used_lists);
        const int list = row[width - 1] = known ? known - 1 : (*used_lists)++;
        if (list >= machine->list_count) give_up(reader);
        TRY(intact(reader));
        table->info.stretches += machine->lists[list].count;
    }
    return TN_OK;
}

static tn_status read_tables(Reader *reader, tn_machine *machine) {
    machine->table_count = read_count(reader, 5);
    machine->tables = machine_allocate(machine, (size_t)machine->table_count, sizeof(Table));
    if (!machine->tables) return OUT_OF_MEMORY();
    for (int i = 0, used_lists = 0; i < machine->table_count; i++) {
        Table *table = &machine->tables[i];
        table->info.kind = read_text(reader);
        table->info.dim_count = read_dim_count(reader);
        const int predictor = read_up_to(reader, machine->predictor_count);
        TRY(intact(reader));
        TRY(check_words("a kind", table->info.kind));
        if (i > 0 && strcmp(table[-1].info.kind, table->info.kind) >= 0)
            return FAIL(TN_ERROR_FORMAT, "'%s' is out of order", table->info.kind);
        if (predictor) {
            table->predictor = &machine->predictors[predictor - 1];
            table->info.tree_nodes = table->predictor->node_count;
            if (table->predictor->dim_count != table->info.dim_count) give_up(reader);
        }
        TRY(read_rows(reader, table, &used_lists));
    }
    return intact(reader);
}

tn_status decode_machine(tn_machine *machine, const uint8_t *body) {
    Reader reader = {body, body + machine->header.body_bytes, false, machine};
    TRY(blame(parse_description(&machine->description, read_text(&reader)), "its description"));
    TRY(blame(read_choices(&reader, machine), "its choices"));
    TRY(blame(read_spans(&reader, machine), "its spans"));
    TRY(blame(read_lists(&reader, machine), "its stretches"));
    TRY(blame(read_predictors(&reader, machine), "its predictors"));
    TRY(blame(read_tables(&reader, machine), "its tables"));
    return reader.at == reader.end ? TN_OK : FAIL(TN_ERROR_FORMAT, "bytes follow its last table");
}

bool next_stretch(tn_stretch *stretch, StretchList *rest, const tn_machine *machine) {
    if (rest->count == 0) return false;
    uint64_t number = 0;
    for (int shift = 0, more = 1; more; shift += 7) {
        number |= (uint64_t)(*rest->spans & 0x7f) << shift;
        more = *rest->spans++ & 0x80;
    }
    rest->count--;
    const Span *span = &machine->spans[number];
    const int first = stretch->last + 1 + span->gap;
    *stretch = (tn_stretch){first, first + span->extent, span->choice, span->measured};
    return true;
}
