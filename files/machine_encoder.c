/* Turns what a writer has collected into a file. Everything is numbered by its first use in the
 * sorted tables, so the bytes do not depend on the order in which things were added. */
#include "files/machine_writer.h"

#include <stdlib.h>
#include <string.h>
#include <tenon/files.h>

typedef struct Encoder {
    const tn_machine_writer *writer;
    Pool choices;    /* the writer's numbers of those that are used */
    Pool spans;      /* of Span */
    Pool lists;      /* each an array of Span */
    Pool predictors; /* each as the file holds it */
    Buffer tables, scratch, file;
    int table_count;
    bool failed;
} Encoder;

static void write_varint(Buffer *buffer, int64_t number) {
    uint8_t bytes[10];
    size_t size = 0;
    uint64_t rest = (uint64_t)number;
    for (; rest >= 0x80; rest >>= 7)
        bytes[size++] = (uint8_t)(rest | 0x80);
    bytes[size++] = (uint8_t)rest;
    buffer_append(buffer, bytes, size);
}

static void write_signed(Buffer *buffer, int64_t number) {
    write_varint(buffer, (int64_t)((uint64_t)number << 1 ^ -(uint64_t)(number < 0)));
}

static void write_string(Buffer *buffer, const char *text) {
    buffer_append(buffer, text, strlen(text) + 1);
}

static int choice_number(Encoder *encoder, int choice) {
    return pool_add(&encoder->choices, &choice, sizeof choice);
}

static int pool_scratch(Encoder *encoder, Pool *pool) {
    Buffer *scratch = &encoder->scratch;
    const int number = scratch->failed ? -1 : pool_add(pool, scratch->bytes, scratch->size);
    scratch->size = 0;
    return number;
}

static int predictor_number(Encoder *encoder, const Predictor *predictor) {
    Buffer *out = &encoder->scratch;
    write_varint(out, predictor->dim_count - 1);
    write_varint(out, predictor->operation_count);
    write_varint(out, predictor->node_count);
    for (int i = 0; i < predictor->operation_count; i++) {
        write_varint(out, predictor->operations[i].code);
        write_signed(out, predictor->operations[i].a);
        write_varint(out, predictor->operations[i].b);
    }
    for (int i = 0; i < predictor->node_count; i++) {
        const TreeNode node = predictor->nodes[i];
        if (node.feature != LEAF) {
            write_varint(out, INT64_C(2) * node.feature);
            write_signed(out, node.value);
            continue;
        }
        const int64_t vote =
            node.value == NEAREST_ROW ? -1 : choice_number(encoder, (int)node.value);
        write_varint(out, 2 * (vote + 1) + 1);
    }
    return pool_scratch(encoder, &encoder->predictors);
}

static int list_number(Encoder *encoder, const Buffer *row) {
    const tn_stretch *stretches = (const tn_stretch *)row->bytes;
    for (size_t i = 0; i < row->size / sizeof *stretches; i++) {
        const tn_stretch s = stretches[i];
        const Span span = {s.first - (i ? stretches[i - 1].last + 1 : 0), s.last - s.first,
                           choice_number(encoder, s.choice), s.measured};
        buffer_append(&encoder->scratch, &span, sizeof span);
    }
    return pool_scratch(encoder, &encoder->lists);
}

typedef struct Ranked {
    PoolItem item;
    int number;
} Ranked;

static int by_text(const void *a, const void *b) {
    const PoolItem *x = a, *y = b;
    const int order = memcmp(x->bytes, y->bytes, x->size < y->size ? x->size : y->size);
    return order ? order : (x->size > y->size) - (x->size < y->size);
}

static int by_dims(const void *a, const void *b) {
    const int *x = ((const PoolItem *)a)->bytes, *y = ((const PoolItem *)b)->bytes;
    for (int d = 0; d < TN_MAX_LIBRARY_DIMS; d++)
        if (x[d] != y[d]) return x[d] < y[d] ? -1 : 1;
    return 0;
}

static int by_uses(const void *a, const void *b) {
    const Ranked *x = a, *y = b;
    return x->item.uses == y->item.uses ? x->number - y->number
                                        : (x->item.uses < y->item.uses ? 1 : -1);
}

/* The caller frees the result, which is NULL if memory has run out. */
static Ranked *sorted(Encoder *encoder, const Pool *pool,
                      int (*order)(const void *, const void *)) {
    Ranked *items = calloc((size_t)pool->count + 1, sizeof *items);
    encoder->failed = encoder->failed || !items;
    if (!items) return NULL;
    for (int i = 0; i < pool->count; i++)
        items[i] = (Ranked){pool_item(pool, i), i};
    qsort(items, (size_t)pool->count, sizeof *items, order);
    return items;
}

static void write_leading_dims(Buffer *out, const int *row, const int *before, int count) {
    int changed = 0;
    for (int d = 0; d < count; d++)
        changed |= (!before || row[d] != before[d]) << d;
    if (before) write_varint(out, changed);
    for (int d = 0; d < count; d++) {
        const bool rises = before && d == __builtin_ctz((unsigned)changed);
        if (changed >> d & 1) write_varint(out, rises ? row[d] - before[d] - 1 : row[d]);
    }
}

static void encode_table(Encoder *encoder, const DraftTable *table) {
    if (!table->rows.count && !table->predictor.node_count) return;
    Buffer *out = &encoder->tables;
    encoder->table_count++;
    write_string(out, table->kind);
    write_varint(out, table->dim_count - 1);
    write_varint(out, table->predictor.node_count ? predictor_number(encoder, &table->predictor) + 1
                                                  : 0);
    write_varint(out, table->rows.count);
    Ranked *rows = sorted(encoder, &table->rows, by_dims);
    for (int i = 0; rows && i < table->rows.count; i++) {
        write_leading_dims(out, rows[i].item.bytes, i ? rows[i - 1].item.bytes : NULL,
                           table->dim_count - 1);
        const int known = encoder->lists.count;
        const int list = list_number(encoder, draft_row(table, rows[i].number));
        write_varint(out, list == known ? 0 : list + 1);
    }
    free(rows);
}

static void write_item(Buffer *out, PoolItem item) {
    buffer_append(out, item.bytes, item.size);
}

/* Returns each span's number in the file. The commonest come first, and so take one byte. */
static int *write_spans(Encoder *encoder) {
    for (int i = 0; i < encoder->lists.count; i++) {
        const PoolItem list = pool_item(&encoder->lists, i);
        for (size_t j = 0; j < list.size / sizeof(Span); j++)
            pool_add(&encoder->spans, (const Span *)list.bytes + j, sizeof(Span));
    }
    Ranked *spans = encoder->spans.failed ? NULL : sorted(encoder, &encoder->spans, by_uses);
    int *ranks = spans ? calloc((size_t)encoder->spans.count + 1, sizeof *ranks) : NULL;
    encoder->failed = encoder->failed || !ranks;
    write_varint(&encoder->file, encoder->spans.count);
    for (int i = 0; ranks && i < encoder->spans.count; i++) {
        const Span *span = spans[i].item.bytes;
        ranks[spans[i].number] = i;
        write_varint(&encoder->file, span->gap);
        write_varint(&encoder->file, span->extent);
        write_varint(&encoder->file, span->choice);
        write_varint(&encoder->file, span->measured);
    }
    free(spans);
    return ranks;
}

static void write_spans_and_lists(Encoder *encoder) {
    int *ranks = write_spans(encoder);
    write_varint(&encoder->file, encoder->lists.count);
    for (int i = 0; ranks && i < encoder->lists.count; i++) {
        const PoolItem list = pool_item(&encoder->lists, i);
        write_varint(&encoder->file, (int64_t)(list.size / sizeof(Span)));
        for (size_t j = 0; j < list.size / sizeof(Span); j++) {
            const int span = pool_add(&encoder->spans, (const Span *)list.bytes + j, sizeof(Span));
            write_varint(&encoder->file, span < 0 ? 0 : ranks[span]);
        }
    }
    free(ranks);
}

static void encode(Encoder *encoder) {
    const tn_machine_writer *writer = encoder->writer;
    Ranked *kinds = sorted(encoder, &writer->kinds, by_text);
    for (int i = 0; kinds && i < writer->kinds.count; i++)
        encode_table(encoder, draft_table(writer, kinds[i].number));
    free(kinds);

    Buffer *file = &encoder->file;
    buffer_append(file, &(MachineHeader){0}, sizeof(MachineHeader));
    write_string(file, writer->text);
    write_varint(file, encoder->choices.count);
    for (int i = 0; i < encoder->choices.count; i++) {
        const int *choice = pool_item(&encoder->choices, i).bytes;
        write_item(file, pool_item(&writer->choices, *choice));
    }
    write_spans_and_lists(encoder);
    write_varint(file, encoder->predictors.count);
    for (int i = 0; i < encoder->predictors.count; i++)
        write_item(file, pool_item(&encoder->predictors, i));
    write_varint(file, encoder->table_count);
    buffer_append(file, encoder->tables.bytes, encoder->tables.size);
}

static tn_status save(const Encoder *e, const char *path) {
    if (e->failed || e->choices.failed || e->spans.failed || e->lists.failed ||
        e->predictors.failed || e->tables.failed || e->scratch.failed || e->file.failed)
        return OUT_OF_MEMORY();
    if (e->file.size > MAX_MACHINE_BYTES || e->choices.count > MAX_CHOICES)
        return FAIL(TN_ERROR_ARGUMENT, "a machine file has at most %d MiB and %d choices",
                    MAX_MACHINE_BYTES >> 20, MAX_CHOICES);
    MachineHeader header = {.version = MACHINE_FORMAT_VERSION};
    memcpy(header.magic, MACHINE_MAGIC, sizeof header.magic);
    header.body_bytes = (uint32_t)(e->file.size - sizeof header);
    header.checksum = crc32_of(e->file.bytes + sizeof header, header.body_bytes);
    memcpy(e->file.bytes, &header, sizeof header);
    return tn_save_bytes(e->file.bytes, e->file.size, path);
}

tn_status tn_machine_writer_save(const tn_machine_writer *writer, const char *path) {
    TRY(writer_status(writer));
    TRY(REQUIRE(path));
    Encoder encoder = {.writer = writer};
    encode(&encoder);
    const tn_status status = save(&encoder, path);
    pool_free(&encoder.choices);
    pool_free(&encoder.spans);
    pool_free(&encoder.lists);
    pool_free(&encoder.predictors);
    buffer_free(&encoder.tables);
    buffer_free(&encoder.scratch);
    buffer_free(&encoder.file);
    return status;
}
