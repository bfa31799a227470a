/* A machine file in memory. docs/machines.md defines the format. */
#pragma once

#include "runtime/machine_file/description.h"
#include "runtime/machine_file/predictor.h"
#include "runtime/plan_handle.h"

#include <tenon/machine.h>

#define MACHINE_MAGIC "TENONGPU"

enum {
    MACHINE_FORMAT_VERSION = 1,
    MAX_MACHINE_BYTES = 32 << 20,
    MAX_CHOICES = 1 << 16,
    MAX_WORDS_BYTES = 200, /* of a kind, or of the words for a kernel */
};

typedef struct MachineHeader {
    char magic[8];
    uint32_t version;
    uint32_t body_bytes;
    uint32_t checksum; /* the body's CRC-32 */
} MachineHeader;

typedef struct Choice {
    tn_choice info;
    tn_plan plan;
} Choice;

/* A stretch without its position. Few are distinct, so the file lists them once. */
typedef struct Span {
    int gap;    /* the values that it skips after the stretch before */
    int extent; /* its last value less its first */
    int choice;
    tn_measured measured;
} Span;

/* The stretches of one or more rows, left in the file's bytes as the numbers of their spans. */
typedef struct StretchList {
    const uint8_t *spans;
    int count;
} StretchList;

typedef struct Table {
    tn_table_info info;
    const int *rows; /* in ascending order; each has the leading dims and then its list's number */
    const Predictor *predictor; /* or NULL */
} Table;

struct tn_machine {
    RefCount references;
    struct Allocation *allocations;
    MachineHeader header;
    Description description;
    int choice_count, span_count, list_count, predictor_count, table_count;
    Choice *choices;
    Span *spans;
    StretchList *lists;
    Predictor *predictors;
    Table *tables; /* in ascending order of kind */
};

uint32_t crc32_of(const uint8_t *bytes, size_t count);

/* Fails unless the text is printable ASCII, and short enough to be a kind or a kernel's words. */
tn_status check_words(const char *what, const char *text);

/* Checks the whole body, and fills in the machine, which keeps pointers into it. */
tn_status decode_machine(tn_machine *machine, const uint8_t *body);
/* Gives zeroed memory that lasts as long as the machine, or NULL. */
void *machine_allocate(tn_machine *machine, size_t count, size_t size);

tn_status read_machine_header(MachineHeader *header, const char *path);
tn_status machine_from_memory(tn_machine **machine, const uint8_t *bytes, size_t count);

/* The H100's file. It is read at first use, and stays until the process ends. */
tn_status shipped_machine(const tn_machine **machine);

static inline const int *table_row(const Table *table, int64_t row) {
    return table->rows + row * table->info.dim_count;
}

static inline StretchList row_stretches(const tn_machine *machine, const Table *table,
                                        const int *row) {
    return machine->lists[row[table->info.dim_count - 1]];
}

/* Replaces a stretch with the next, which it takes off the list. Start with BEFORE_STRETCHES. */
bool next_stretch(tn_stretch *stretch, StretchList *rest, const tn_machine *machine);
#define BEFORE_STRETCHES ((tn_stretch){.last = -1})

typedef struct Found {
    tn_choice_source source;
    const Choice *choice;      /* NULL if the source is unknown */
    const tn_machine *machine; /* the file that it is from */
    StretchList row;           /* empty unless a stretch holds the call */
    bool is_measured;          /* the library was seen to take this kernel for this very call */
} Found;

Found look_up_call(const tn_machine *machine, const char *kind, tn_ints dims);
